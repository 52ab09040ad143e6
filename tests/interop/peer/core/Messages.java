package peer;

import java.util.Arrays;
import java.util.HexFormat;
import java.util.List;
import java.util.stream.Collectors;
import org.apache.storm.messaging.TaskMessage;

/** Task messages as words such as `7:00ff`, which is much quicker than JSON for a million. */
final class Messages {
    static final HexFormat HEX = HexFormat.of();

    static List<TaskMessage> parse(String words) {
        return Arrays.stream(words.split(" ")).filter(word -> !word.isEmpty()).map(word -> {
            int colon = word.indexOf(':');
            int task = Integer.parseInt(word, 0, colon, 10);
            return new TaskMessage(task, HEX.parseHex(word.substring(colon + 1)));
        }).toList();
    }

    static String format(List<TaskMessage> messages) {
        return messages.stream().map(message -> {
            byte[] payload = message.message(); // Storm's decoder gives null for an empty one.
            return message.task() + ":" + (payload == null ? "" : HEX.formatHex(payload));
        }).collect(Collectors.joining(" "));
    }
}
