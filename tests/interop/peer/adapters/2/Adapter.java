package peer;

import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.atomic.AtomicBoolean;
import org.apache.storm.daemon.GrouperFactory;
import org.apache.storm.daemon.StormCommon;
import org.apache.storm.generated.Grouping;
import org.apache.storm.generated.StormTopology;
import org.apache.storm.messaging.IConnection;
import org.apache.storm.messaging.IContext;
import org.apache.storm.messaging.netty.BackPressureStatus;
import org.apache.storm.task.GeneralTopologyContext;
import org.apache.storm.task.IBolt;
import org.apache.storm.tuple.Fields;
import org.apache.storm.tuple.MessageId;
import org.apache.storm.tuple.Tuple;
import org.apache.storm.tuple.TupleImpl;

/** Storm 2. */
final class Adapter {
    static IConnection bind(IContext context, int port, ServerEnd end) {
        return context.bind("interop", port, end.inbox::addAll, () -> status(end));
    }

    static IConnection connect(IContext context, String host, int port, AtomicBoolean[] flags) {
        return context.connect("interop", host, port, flags);
    }

    static void reportBackpressure(IConnection server, ServerEnd end) {
        server.sendBackPressureStatus(status(end));
    }

    static void reportLoad(IConnection server, Map<Integer, Double> loads) {
        server.sendLoadMetrics(loads);
    }

    static Map<Integer, Double> loads(IConnection client, List<Integer> tasks) {
        Map<Integer, Double> loads = new HashMap<>();
        client.getLoad(tasks).forEach((task, load) -> loads.put(task, load.getBoltLoad()));
        return loads;
    }

    static Tuple tuple(
        GeneralTopologyContext context, List<Object> values, int task, String stream, MessageId id
    ) {
        return new TupleImpl(context, values, context.getComponentId(task), task, stream, id);
    }

    static StormTopology withSystemComponents(StormTopology topology, Map<String, Object> conf)
        throws Exception {
        return StormCommon.systemTopology(conf, topology);
    }

    static Map<Integer, String> numberTasks(StormTopology topology, Map<String, Object> conf)
        throws Exception {
        return StormCommon.stormTaskInfo(topology, conf);
    }

    static int groupByFields(Fields fields, List<Object> key, List<Integer> tasks) {
        var grouper = new GrouperFactory.FieldsGrouper(fields, Grouping.fields(fields.toList()));
        grouper.prepare(null, null, tasks);
        return grouper.chooseTasks(0, key).get(0);
    }

    static IBolt acker() {
        return StormCommon.makeAckerBolt();
    }

    private static BackPressureStatus status(ServerEnd end) {
        return new BackPressureStatus("peer", new ArrayList<>(end.full), new ArrayList<>(end.free));
    }
}
