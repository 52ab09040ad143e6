import java.util.List;
import org.apache.storm.messaging.TaskMessage;

/** The items that a sender walks, and that its receiver expects. */
abstract class Ring {
    final int[] tasks;

    Ring(List<String[]> lines) {
        tasks = lines.stream().mapToInt(line -> Integer.parseInt(line[0])).toArray();
    }

    final int size() {
        return tasks.length;
    }

    final int after(int index) {
        return index + 1 == tasks.length ? 0 : index + 1;
    }

    abstract TaskMessage make(int index);

    abstract boolean matches(int index, TaskMessage message);
}
