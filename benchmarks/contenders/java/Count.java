import java.nio.file.Path;
import java.util.HashMap;
import java.util.Map;
import org.apache.storm.task.OutputCollector;
import org.apache.storm.task.TopologyContext;
import org.apache.storm.topology.OutputFieldsDeclarer;
import org.apache.storm.topology.base.BaseRichBolt;
import org.apache.storm.tuple.Tuple;
import org.apache.storm.utils.TupleUtils;

/** Counts words, and hands the counts in as `Tally` in laps.py does. */
public class Count extends BaseRichBolt {
    private final Map<String, long[]> counts = new HashMap<>();
    private OutputCollector collector;
    private Path note;

    @Override
    public void prepare(Map<String, Object> conf, TopologyContext context, OutputCollector out) {
        collector = out;
        note = Path.of((String) conf.get("folder"), "counts-" + context.getThisTaskId());
    }

    @Override
    public void execute(Tuple tuple) {
        if (!TupleUtils.isTick(tuple)) {
            counts.computeIfAbsent(tuple.getString(0), word -> new long[1])[0]++;
            collector.ack(tuple);
        } else if (note.resolveSibling("end").toFile().exists()) {
            counts.keySet().removeIf(word -> word.startsWith("#")); // The fillers of `Lines`.
            StringBuilder text = new StringBuilder();
            counts.forEach((word, n) -> text.append(word).append(' ').append(n[0]).append('\n'));
            Notes.write(note, text);
        }
    }

    @Override
    public void declareOutputFields(OutputFieldsDeclarer declarer) {}
}
