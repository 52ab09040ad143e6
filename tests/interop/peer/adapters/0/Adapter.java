package peer;

import backtype.storm.messaging.IConnection;
import backtype.storm.messaging.IContext;
import backtype.storm.tuple.Fields;
import backtype.storm.utils.Utils;
import java.util.List;
import java.util.Map;
import java.util.stream.IntStream;

/** Storm 0.10. */
final class Adapter extends ClojureAdapter {
    static IConnection bind(IContext context, int port, ServerEnd end) {
        IConnection server = context.bind("interop", port);
        int receivers = Utils.getInt(end.conf.get("topology.worker.receiver.thread.count"));
        // Closing the server does not wake a waiting `recv`, so these last as long as the JVM.
        IntStream.range(0, receivers).forEach(receiver -> new Thread(() -> {
            while (true) {
                server.recv(0, receiver).forEachRemaining(end.inbox::add);
            }
        }).start());
        return server;
    }

    static void reportLoad(IConnection server, Map<Integer, Double> loads) {
        throw new UnsupportedOperationException("load reports came with Storm 1");
    }

    static Map<Integer, Double> loads(IConnection client, List<Integer> tasks) {
        throw new UnsupportedOperationException("load reports came with Storm 1");
    }

    static int groupByFields(Fields fields, List<Object> key, List<Integer> tasks) {
        return (Integer) fieldsGrouper(fields, tasks).invoke(0, key);
    }
}
