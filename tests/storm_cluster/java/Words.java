import java.nio.file.Path;
import java.util.List;
import java.util.Map;
import org.apache.storm.spout.SpoutOutputCollector;
import org.apache.storm.task.TopologyContext;
import org.apache.storm.topology.OutputFieldsDeclarer;
import org.apache.storm.topology.base.BaseRichSpout;

/** Emits `count` tracked tuples of `keys` different words, and notes what became of each. */
public class Words extends BaseRichSpout {
    private final String prefix;
    private final long count;
    private final int keys;
    private SpoutOutputCollector collector;
    private Notes notes;
    private long next;

    public Words(String prefix, Long count, Integer keys) {
        this.prefix = prefix;
        this.count = count;
        this.keys = keys;
    }

    @Override
    public void open(Map<String, Object> conf, TopologyContext context, SpoutOutputCollector out) {
        collector = out;
        notes = new Notes(Path.of((String) conf.get("folder"), "java-spout"));
    }

    @Override
    public void nextTuple() {
        if (next < count) {
            collector.emit(List.of(prefix + next % keys, next), next);
            next++;
        }
    }

    @Override
    public void ack(Object id) {
        notes.add("acked", id);
    }

    @Override
    public void fail(Object id) {
        notes.add("failed", id);
    }

    @Override
    public void declareOutputFields(OutputFieldsDeclarer declarer) {}
}
