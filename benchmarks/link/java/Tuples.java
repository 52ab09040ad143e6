import java.util.HashMap;
import java.util.List;
import java.util.Map;
import org.apache.storm.generated.StormTopology;
import org.apache.storm.messaging.TaskMessage;
import org.apache.storm.serialization.KryoTupleDeserializer;
import org.apache.storm.serialization.KryoTupleSerializer;
import org.apache.storm.task.GeneralTopologyContext;
import org.apache.storm.testing.TestWordSpout;
import org.apache.storm.topology.TopologyBuilder;
import org.apache.storm.tuple.Fields;
import org.apache.storm.tuple.MessageId;
import org.apache.storm.tuple.Tuple;
import org.apache.storm.tuple.TupleImpl;
import org.apache.storm.tuple.Values;

final class Tuples extends Ring {
    private static final int SOURCE = 17;
    private static final String COMPONENT = "words";
    private static final String STREAM = "default";

    private final Tuple[] tuples;
    private final KryoTupleSerializer serializer;
    private final KryoTupleDeserializer deserializer;

    Tuples(List<String[]> lines, Map<String, Object> conf) {
        super(lines);
        GeneralTopologyContext context = makeContext(conf);
        serializer = new KryoTupleSerializer(conf, context);
        deserializer = new KryoTupleDeserializer(conf, context);
        tuples = lines.stream().map(line -> parse(line, context)).toArray(Tuple[]::new);
    }

    @Override
    TaskMessage make(int index) {
        return new TaskMessage(tasks[index], serializer.serialize(tuples[index]));
    }

    @Override
    boolean matches(int index, TaskMessage message) {
        Tuple found = deserializer.deserialize(message.message());
        return message.task() == tasks[index]
            && found.getSourceTask() == SOURCE
            && found.getSourceStreamId().equals(STREAM)
            && found.getMessageId().equals(tuples[index].getMessageId())
            && found.getValues().equals(tuples[index].getValues());
    }

    private static Tuple parse(String[] line, GeneralTopologyContext context) {
        MessageId id = MessageId.makeRootId(Long.parseLong(line[1]), Long.parseLong(line[2]));
        Values values = new Values(line[3], Long.parseLong(line[4]));
        return new TupleImpl(context, values, COMPONENT, SOURCE, STREAM, id);
    }

    private static GeneralTopologyContext makeContext(Map<String, Object> conf) {
        var builder = new TopologyBuilder();
        builder.setSpout(COMPONENT, new TestWordSpout()); // Only its stream's name matters.
        StormTopology topology = builder.createTopology();
        return new GeneralTopologyContext(
            topology,
            conf,
            new HashMap<>(Map.of(SOURCE, COMPONENT)),
            Map.of(COMPONENT, List.of(SOURCE)),
            Map.of(COMPONENT, Map.of(STREAM, new Fields("word", "count"))),
            "link");
    }
}
