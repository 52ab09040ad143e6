import java.io.BufferedReader;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.HashMap;
import java.util.Map;
import java.util.concurrent.ThreadLocalRandom;
import org.apache.storm.spout.SpoutOutputCollector;
import org.apache.storm.task.TopologyContext;
import org.apache.storm.topology.OutputFieldsDeclarer;
import org.apache.storm.topology.base.BaseRichSpout;
import org.apache.storm.tuple.Values;

/** The twin of `Laps` in laps.py. Like a `ReliableSpout`, it keeps each tuple until its ack. */
public class Lines extends BaseRichSpout {
    private static final Long FILLER = 0L;

    private final Map<Object, Values> pending = new HashMap<>();
    private SpoutOutputCollector collector;
    private Path folder;
    private BufferedReader file;
    private boolean isBatched;
    private int lap = 1;
    protected long number;

    @Override
    public void open(Map<String, Object> conf, TopologyContext context, SpoutOutputCollector out) {
        collector = out;
        folder = Path.of((String) conf.get("folder"));
        isBatched = ((Number) conf.get("topology.producer.batch.size")).intValue() > 1;
    }

    @Override
    public void nextTuple() {
        try {
            String line = file == null ? null : file.readLine();
            if (line != null) {
                Long id = ++number;
                Values tuple = new Values(line);
                pending.put(id, tuple);
                collector.emit(tuple, id);
            } else if (pending.isEmpty()) {
                changeLap();
            } else if (isBatched) {
                sendFiller();
            }
        } catch (IOException error) {
            throw new UncheckedIOException(error);
        }
    }

    /** Storm never flushes a batch that came from another worker, so only more tuples move it. */
    private void sendFiller() {
        collector.emit(new Values("#" + ThreadLocalRandom.current().nextInt(10)), FILLER);
    }

    private void changeLap() throws IOException {
        if (file != null) {
            file.close();
            file = null;
            Notes.write(folder.resolve("done-" + lap++), endLap());
        } else if (folder.resolve("lap-" + lap).toFile().exists()) {
            file = Files.newBufferedReader(folder.resolve("lap-" + lap));
            beginLap();
        }
    }

    protected void beginLap() {}

    protected CharSequence endLap() {
        return "";
    }

    @Override
    public void ack(Object id) {
        pending.remove(id);
    }

    @Override
    public void fail(Object id) {
        collector.emit(pending.get(id), id);
    }

    @Override
    public void declareOutputFields(OutputFieldsDeclarer declarer) {}
}
