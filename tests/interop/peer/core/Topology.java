package peer;

import java.lang.reflect.InvocationHandler;
import java.lang.reflect.Proxy;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.TreeMap;
import org.apache.storm.generated.StormTopology;
import org.apache.storm.grouping.PartialKeyGrouping;
import org.apache.storm.messaging.TaskMessage;
import org.apache.storm.serialization.KryoTupleDeserializer;
import org.apache.storm.serialization.KryoTupleSerializer;
import org.apache.storm.serialization.SerializationFactory;
import org.apache.storm.task.GeneralTopologyContext;
import org.apache.storm.task.IBolt;
import org.apache.storm.task.IOutputCollector;
import org.apache.storm.task.OutputCollector;
import org.apache.storm.tuple.Fields;
import org.apache.storm.tuple.MessageId;
import org.apache.storm.tuple.Tuple;
import org.apache.storm.utils.ThriftTopologyUtils;

/** A topology as Storm numbers it, with Storm's tuple serializers, fields grouping and acker. */
public final class Topology {
    private final Map<String, Object> conf;
    private final Map<String, List<Integer>> tasks = new HashMap<>();
    private final Map<String, Map<String, Integer>> streamIds = new HashMap<>();
    private final Map<String, Map<String, List<String>>> fieldNames = new HashMap<>();
    private final GeneralTopologyContext context;
    private final KryoTupleSerializer serializer;
    private final KryoTupleDeserializer deserializer;
    private final List<TaskMessage> verdicts = new ArrayList<>();
    private IBolt acker;

    Topology(Request request) throws Exception {
        conf = request.conf();
        StormTopology submitted = Blueprint.build(request);
        StormTopology whole = Adapter.withSystemComponents(submitted, conf);
        Map<Integer, String> components = new TreeMap<>(Adapter.numberTasks(submitted, conf));
        components.forEach(
            (task, name) -> tasks.computeIfAbsent(name, key -> new ArrayList<>()).add(task));

        var dictionary = new SerializationFactory.IdDictionary(whole);
        Map<String, Map<String, Fields>> fields = new HashMap<>();
        for (String name : tasks.keySet()) {
            fields.put(name, new HashMap<>());
            fieldNames.put(name, new HashMap<>());
            streamIds.put(name, new HashMap<>());
            var streams = ThriftTopologyUtils.getComponentCommon(whole, name).get_streams();
            streams.forEach((stream, info) -> {
                fields.get(name).put(stream, new Fields(info.get_output_fields()));
                fieldNames.get(name).put(stream, info.get_output_fields());
                streamIds.get(name).put(stream, dictionary.getStreamId(name, stream));
            });
        }
        context = new GeneralTopologyContext(whole, conf, components, tasks, fields, "interop");
        serializer = new KryoTupleSerializer(conf, context);
        deserializer = new KryoTupleDeserializer(conf, context);
    }

    public Object numbering(Request request) {
        return Map.of("tasks", tasks, "streams", streamIds, "fields", fieldNames);
    }

    public Object registrationId(Request request) throws ClassNotFoundException {
        Class<?> type = Class.forName(request.get("type"));
        return SerializationFactory.getKryo(conf).getRegistration(type).getId();
    }

    /** Each tuple is a task, a stream name, pairs of root and edge, and typed values. */
    public Object serialize(Request request) {
        List<String> payloads = new ArrayList<>();
        for (List<Object> row : request.<List<List<Object>>>get("tuples")) {
            Map<Long, Long> anchors = new LinkedHashMap<>();
            ((List<List<Long>>) row.get(2)).forEach(pair -> anchors.put(pair.get(0), pair.get(1)));
            Tuple tuple = Adapter.tuple(context, Typed.parseAll(row.get(3)),
                Request.toInt(row.get(0)), (String) row.get(1), MessageId.makeId(anchors));
            payloads.add(Messages.HEX.formatHex(serializer.serialize(tuple)));
        }
        return payloads;
    }

    public Object deserialize(Request request) {
        return tuples(request).stream()
            .map(tuple -> new Object[] {
                tuple.getSourceTask(),
                tuple.getSourceStreamId(),
                tuple.getMessageId().getAnchorsToIds(),
                Typed.describeAll(tuple.getValues()),
            })
            .toList();
    }

    /** The task of `tasks` that a grouping on all of each key's fields picks. */
    public Object route(Request request) {
        List<Integer> targets = request.integers("tasks");
        List<Integer> chosen = new ArrayList<>();
        for (Object description : request.<List<Object>>get("keys")) {
            List<Object> key = Typed.parseAll(description);
            List<String> names = new ArrayList<>();
            key.forEach(field -> names.add("field" + names.size()));
            chosen.add(Adapter.groupByFields(new Fields(names), key, targets));
        }
        return chosen;
    }

    /** The task that a partial key grouping with no fields picks for each key in turn. */
    public Object routePartially(Request request) {
        var grouping = new PartialKeyGrouping();
        grouping.prepare(null, null, request.integers("tasks"));
        List<Integer> chosen = new ArrayList<>();
        for (Object key : Typed.parseAll(request.get("keys"))) {
            chosen.addAll(grouping.chooseTasks(0, List.of(key)));
        }
        return chosen;
    }

    /** Gives tuples to Storm's acker, and returns the messages that it sends to spouts. */
    public Object acker(Request request) {
        if (acker == null) {
            acker = Adapter.acker();
            acker.prepare(conf, null, new OutputCollector(verdictCollector()));
        }
        verdicts.clear();
        tuples(request).forEach(acker::execute);
        return Messages.format(verdicts);
    }

    private List<Tuple> tuples(Request request) {
        return request.<List<String>>get("payloads").stream()
            .<Tuple>map(hex -> deserializer.deserialize(Messages.HEX.parseHex(hex)))
            .toList();
    }

    /** A proxy, because the interface has other methods in each version. */
    private IOutputCollector verdictCollector() {
        InvocationHandler handler = (proxy, method, arguments) -> {
            if (method.getName().equals("emitDirect")) {
                Tuple verdict = Adapter.tuple(context, (List<Object>) arguments[3],
                    tasks.get("__acker").get(0), (String) arguments[1], MessageId.makeUnanchored());
                int spout = (Integer) arguments[0];
                verdicts.add(new TaskMessage(spout, serializer.serialize(verdict)));
            }
            return null;
        };
        return (IOutputCollector) Proxy.newProxyInstance(
            getClass().getClassLoader(), new Class<?>[] {IOutputCollector.class}, handler);
    }
}
