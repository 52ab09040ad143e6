import java.util.HashMap;
import java.util.HexFormat;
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
import org.apache.storm.tuple.Tuple;

final class Tuples extends Ring {
    private static final int SOURCE = 17;
    private static final String COMPONENT = "words";
    private static final String STREAM = "default";
    private static final Fields FIELDS =
        new Fields("word", "time", "count", "score", "flag", "text", "list", "map");

    private final Tuple[] tuples;
    private final KryoTupleSerializer serializer;
    private final KryoTupleDeserializer deserializer;

    Tuples(List<String[]> lines, Map<String, Object> conf) {
        super(lines);
        GeneralTopologyContext context = makeContext(conf);
        serializer = new KryoTupleSerializer(conf, context);
        deserializer = new KryoTupleDeserializer(conf, context);
        tuples = lines.stream()
            .map(line -> deserializer.deserialize(HexFormat.of().parseHex(line[1])))
            .toArray(Tuple[]::new);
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

    private static GeneralTopologyContext makeContext(Map<String, Object> conf) {
        var builder = new TopologyBuilder();
        builder.setSpout(COMPONENT, new TestWordSpout()); // Only its stream's name matters.
        StormTopology topology = builder.createTopology();
        return new GeneralTopologyContext(
            topology,
            conf,
            new HashMap<>(Map.of(SOURCE, COMPONENT)),
            Map.of(COMPONENT, List.of(SOURCE)),
            Map.of(COMPONENT, Map.of(STREAM, FIELDS)),
            "link");
    }
}
