import java.util.Arrays;
import java.util.List;
import org.apache.storm.messaging.TaskMessage;

final class Messages extends Ring {
    private final TaskMessage[] messages;

    Messages(List<String[]> lines) {
        super(lines);
        messages = new TaskMessage[size()];
        Arrays.setAll(messages, at -> new TaskMessage(tasks[at], lines.get(at)[1].getBytes()));
    }

    @Override
    TaskMessage make(int index) {
        return messages[index];
    }

    @Override
    boolean matches(int index, TaskMessage message) {
        TaskMessage wanted = messages[index];
        return message.task() == wanted.task()
            && Arrays.equals(message.message(), wanted.message());
    }
}
