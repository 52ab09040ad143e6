package peer;

import java.util.List;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.stream.IntStream;
import java.util.stream.Stream;
import org.apache.storm.messaging.ConnectionWithStatus;
import org.apache.storm.messaging.IConnection;
import org.apache.storm.messaging.IContext;
import org.apache.storm.messaging.TaskMessage;

/** Storm's client, and what its server has reported. */
public final class ClientEnd {
    private static final int TASKS = 1024;

    private final AtomicBoolean[] backpressure =
        Stream.generate(AtomicBoolean::new).limit(TASKS).toArray(AtomicBoolean[]::new);
    private final IContext context;
    private final IConnection client;

    ClientEnd(Request request) {
        context = Contexts.open(request.conf());
        client = Adapter.connect(context, "127.0.0.1", request.integer("port"), backpressure);
    }

    public Object ready(Request request) {
        return ((ConnectionWithStatus) client).status() == ConnectionWithStatus.Status.Ready;
    }

    /** Calls Storm's `send` with `step` messages at a time. */
    public void send(Request request) {
        List<TaskMessage> messages = Messages.parse(request.get("messages"));
        int step = request.integer("step");
        for (int start = 0; start < messages.size(); start += step) {
            int end = Math.min(start + step, messages.size());
            client.send(messages.subList(start, end).iterator());
        }
    }

    public Object backpressured(Request request) {
        return IntStream.range(0, TASKS).filter(task -> backpressure[task].get()).toArray();
    }

    public Object loads(Request request) {
        return Adapter.loads(client, IntStream.range(-1, TASKS).boxed().toList());
    }

    public void close(Request request) {
        Contexts.closeInBackground(context, client);
    }
}
