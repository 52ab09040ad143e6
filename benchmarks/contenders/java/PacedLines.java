import java.util.Map;
import org.apache.storm.spout.SpoutOutputCollector;
import org.apache.storm.task.TopologyContext;

/** The twin of `PacedLaps` in laps.py. */
public class PacedLines extends Lines {
    private final StringBuilder latencies = new StringBuilder();
    private long interval;
    private long origin;

    @Override
    public void open(Map<String, Object> conf, TopologyContext context, SpoutOutputCollector out) {
        super.open(conf, context, out);
        interval = 1_000_000_000 / ((Number) conf.get("rate")).longValue();
        beginLap();
    }

    @Override
    protected void beginLap() {
        latencies.setLength(0);
        origin = System.nanoTime() - (number + 1) * interval;
    }

    @Override
    public void nextTuple() {
        if (System.nanoTime() >= origin + (number + 1) * interval) {
            super.nextTuple();
        }
    }

    @Override
    public void ack(Object id) {
        latencies.append(System.nanoTime() - origin - (Long) id * interval).append('\n');
        super.ack(id);
    }

    @Override
    protected CharSequence endLap() {
        return latencies;
    }
}
