package peer;

import java.util.HashMap;
import java.util.List;
import java.util.Map;
import org.apache.storm.messaging.IConnection;
import org.apache.storm.messaging.IConnectionCallback;
import org.apache.storm.messaging.IContext;
import org.apache.storm.tuple.Fields;

/** Storm 1. */
final class Adapter extends ClojureAdapter {
    static IConnection bind(IContext context, int port, ServerEnd end) {
        // Made first, because the server drops what arrives before it has a callback.
        IConnectionCallback receiver = end.inbox::addAll;
        IConnection server = context.bind("interop", port);
        server.registerRecv(receiver);
        return server;
    }

    static void reportLoad(IConnection server, Map<Integer, Double> loads) {
        server.sendLoadMetrics(loads);
    }

    static Map<Integer, Double> loads(IConnection client, List<Integer> tasks) {
        Map<Integer, Double> loads = new HashMap<>();
        client.getLoad(tasks).forEach((task, load) -> loads.put(task, load.getBoltLoad()));
        return loads;
    }

    static int groupByFields(Fields fields, List<Object> key, List<Integer> tasks) {
        return (Integer) fieldsGrouper(fields, tasks).invoke(0, key, null);
    }
}
