import java.nio.file.Path;
import java.util.Date;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import org.apache.storm.task.OutputCollector;
import org.apache.storm.task.TopologyContext;
import org.apache.storm.topology.OutputFieldsDeclarer;
import org.apache.storm.topology.base.BaseRichBolt;
import org.apache.storm.tuple.Fields;
import org.apache.storm.tuple.Tuple;
import org.apache.storm.utils.TupleUtils;

/** Emits at each tick, which only its own configuration asks for. It acks the spout late. */
public class Ticker extends BaseRichBolt {
    private final long holdTicks;
    private final Map<Tuple, Long> held = new HashMap<>();
    private OutputCollector collector;
    private Notes notes;
    private long ticks;

    public Ticker(Long holdTicks) {
        this.holdTicks = holdTicks;
    }

    @Override
    public Map<String, Object> getComponentConfiguration() {
        return Map.of(
            "topology.tick.tuple.freq.secs", 1,
            "topology.kryo.register", List.of("java.math.BigDecimal"));
    }

    @Override
    public void prepare(Map<String, Object> conf, TopologyContext context, OutputCollector out) {
        collector = out;
        notes = new Notes(Path.of((String) conf.get("folder"), "ticker"));
    }

    @Override
    public void execute(Tuple tuple) {
        if (TupleUtils.isTick(tuple)) {
            ticks++;
            collector.emit(List.of(new Date(ticks), "long".repeat(1000)));
            collector.emit("wide", List.of(1, 2, 3));
            held.forEach((each, due) -> {
                if (due == ticks) {
                    collector.ack(each);
                }
            });
        } else if (tuple.getSourceComponent().equals("patient")) {
            held.put(tuple, ticks + holdTicks);
        } else {
            notes.add(((Date) tuple.getValue(0)).getTime(), tuple.getString(1).length());
        }
    }

    @Override
    public void declareOutputFields(OutputFieldsDeclarer declarer) {
        declarer.declare(new Fields("date", "text"));
        declarer.declareStream("wide", new Fields("a", "b", "c"));
    }
}
