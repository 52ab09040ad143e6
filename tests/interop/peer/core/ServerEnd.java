package peer;

import java.net.NetworkInterface;
import java.net.SocketException;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.concurrent.TimeUnit;
import org.apache.storm.messaging.IConnection;
import org.apache.storm.messaging.IContext;
import org.apache.storm.messaging.TaskMessage;

/** Storm's server, and the messages that it has received. */
public final class ServerEnd {
    final Map<String, Object> conf;
    final BlockingQueue<TaskMessage> inbox = new LinkedBlockingQueue<>();
    volatile List<Integer> full = List.of();
    volatile List<Integer> free = List.of();
    private final IContext context;
    private final IConnection server;

    ServerEnd(Request request) throws SocketException {
        for (NetworkInterface each : NetworkInterface.networkInterfaces().toList()) {
            if (!each.isLoopback()) {
                throw new IllegalStateException("Storm would also listen on " + each.getName());
            }
        }
        conf = request.conf();
        context = Contexts.open(conf);
        server = Adapter.bind(context, request.integer("port"), this);
    }

    /** Up to `limit` messages, or none if none comes within `millis`. */
    public Object poll(Request request) throws InterruptedException {
        List<TaskMessage> messages = new ArrayList<>();
        TaskMessage first = inbox.poll(request.integer("millis"), TimeUnit.MILLISECONDS);
        if (first != null) {
            messages.add(first);
            inbox.drainTo(messages, request.integer("limit") - 1);
        }
        return Messages.format(messages);
    }

    public void reportBackpressure(Request request) {
        full = request.integers("full");
        free = request.integers("free");
        Adapter.reportBackpressure(server, this);
    }

    public void reportLoad(Request request) {
        Map<Integer, Double> loads = new HashMap<>();
        request.<Map<String, Double>>get("loads")
            .forEach((task, load) -> loads.put(Integer.valueOf(task), load));
        Adapter.reportLoad(server, loads);
    }

    public void close(Request request) {
        Contexts.closeInBackground(context, server);
    }
}
