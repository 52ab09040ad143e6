import java.util.Arrays;
import java.util.List;
import org.apache.storm.messaging.TaskMessage;

final class Messages extends Ring {
    private final byte[][] payloads;

    Messages(List<String[]> lines) {
        super(lines);
        payloads = lines.stream().map(line -> line[1].getBytes()).toArray(byte[][]::new);
    }

    @Override
    TaskMessage make(int index) {
        return new TaskMessage(tasks[index], payloads[index]);
    }

    @Override
    boolean matches(int index, TaskMessage message) {
        return message.task() == tasks[index] && Arrays.equals(message.message(), payloads[index]);
    }
}
