import java.nio.file.Path;
import java.util.Map;
import org.apache.storm.task.OutputCollector;
import org.apache.storm.task.TopologyContext;
import org.apache.storm.topology.OutputFieldsDeclarer;
import org.apache.storm.topology.base.BaseRichBolt;
import org.apache.storm.tuple.Tuple;

/** Notes each tuple. It fails number 7, unless that comes straight from Java. */
public class Record extends BaseRichBolt {
    private OutputCollector collector;
    private Notes notes;
    private int task;

    @Override
    public void prepare(Map<String, Object> conf, TopologyContext context, OutputCollector out) {
        collector = out;
        task = context.getThisTaskId();
        notes = new Notes(Path.of((String) conf.get("folder"), "record-" + task));
        collector.reportError(new IllegalStateException("a passing trouble"));
    }

    @Override
    public void execute(Tuple tuple) {
        String source = tuple.getSourceComponent();
        long number = tuple.getLongByField("n");
        notes.add(source, tuple.getSourceStreamId(), tuple.getStringByField("word"), number, task);
        if (number == 7 && !source.equals("Words")) {
            collector.fail(tuple);
        } else {
            collector.ack(tuple);
        }
    }

    @Override
    public void declareOutputFields(OutputFieldsDeclarer declarer) {}
}
