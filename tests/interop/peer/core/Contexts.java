package peer;

import java.util.Map;
import org.apache.storm.messaging.IConnection;
import org.apache.storm.messaging.IContext;
import org.apache.storm.messaging.netty.Context;

/** Each connection has a context of its own, since a context has one configuration. */
final class Contexts {
    static IContext open(Map<String, Object> conf) {
        IContext context = new Context();
        context.prepare(conf);
        return context;
    }

    /** Netty takes seconds to stop its threads, long after the sockets have closed. */
    static void closeInBackground(IContext context, IConnection connection) {
        new Thread(() -> {
            connection.close();
            context.term();
        }).start();
    }
}
