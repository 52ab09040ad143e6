package peer;

import clojure.java.api.Clojure;
import clojure.lang.IFn;
import clojure.lang.PersistentHashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.atomic.AtomicBoolean;
import org.apache.storm.generated.StormTopology;
import org.apache.storm.messaging.IConnection;
import org.apache.storm.messaging.IContext;
import org.apache.storm.task.GeneralTopologyContext;
import org.apache.storm.task.IBolt;
import org.apache.storm.tuple.Fields;
import org.apache.storm.tuple.MessageId;
import org.apache.storm.tuple.Tuple;
import org.apache.storm.tuple.TupleImpl;

/** What Storm 0.10 and 1 have in common. Their workers are written in Clojure. */
class ClojureAdapter {
    static IConnection connect(IContext context, String host, int port, AtomicBoolean[] flags) {
        return context.connect("interop", host, port);
    }

    static void reportBackpressure(IConnection server, ServerEnd end) {
        throw new UnsupportedOperationException("backpressure frames came with Storm 2");
    }

    static Tuple tuple(
        GeneralTopologyContext context, List<Object> values, int task, String stream, MessageId id
    ) {
        return new TupleImpl(context, values, task, stream, id);
    }

    static StormTopology withSystemComponents(StormTopology topology, Map<String, Object> conf) {
        IFn complete = daemon("common", "system-topology!");
        return (StormTopology) complete.invoke(PersistentHashMap.create(conf), topology);
    }

    static Map<Integer, String> numberTasks(StormTopology topology, Map<String, Object> conf) {
        IFn number = daemon("common", "storm-task-info");
        return (Map<Integer, String>) number.invoke(topology, PersistentHashMap.create(conf));
    }

    static IBolt acker() {
        return (IBolt) daemon("acker", "mk-acker-bolt").invoke();
    }

    static IFn fieldsGrouper(Fields fields, List<Integer> tasks) {
        return (IFn) daemon("executor", "mk-fields-grouper").invoke(fields, fields, tasks);
    }

    private static IFn daemon(String module, String function) {
        String namespace = "org.apache.storm.daemon." + module;
        Clojure.var("clojure.core", "require").invoke(Clojure.read(namespace));
        return Clojure.var(namespace, function);
    }
}
