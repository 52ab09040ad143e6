import com.codahale.metrics.Gauge;
import java.io.PrintStream;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.Scanner;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.concurrent.locks.LockSupport;
import org.apache.storm.Constants;
import org.apache.storm.messaging.ConnectionWithStatus;
import org.apache.storm.messaging.IConnection;
import org.apache.storm.messaging.IConnectionCallback;
import org.apache.storm.messaging.TaskMessage;
import org.apache.storm.messaging.netty.Context;
import org.apache.storm.metrics2.StormMetricRegistry;
import org.apache.storm.utils.Utils;

/** Storm's Netty client and server, as the ends that work.py describes. */
public final class Ends {
    private static final int END = 0;
    private static final int BATCH = 4000;
    private static final int MOST_PENDING = 6 * BATCH;
    private static final int PARK_NANOS = 50_000;
    private static final PrintStream CONTEST = System.out;

    public static void main(String[] arguments) throws Exception {
        System.setOut(System.err);
        Map<String, Object> conf = Utils.readDefaultConfig();
        List<String[]> lines =
            Files.lines(Path.of(arguments[2])).map(line -> line.split(" ")).toList();
        Ring ring = arguments[1].equals("kryo") ? new Tuples(lines, conf) : new Messages(lines);
        var metrics = new StormMetricRegistry();
        var context = new Context();
        context.prepare(conf, metrics);
        if (arguments[0].equals("receive")) {
            CONTEST.println(context.bind("link", 0, new Checker(ring), null).getPort());
            return;
        }
        int port = Integer.parseInt(arguments[3]);
        IConnection client = context.connect("link", "127.0.0.1", port, new AtomicBoolean[0]);
        while (((ConnectionWithStatus) client).status() != ConnectionWithStatus.Status.Ready) {
            Thread.sleep(10);
        }
        Gauge<?> pending = metrics
            .getTaskGauges((int) Constants.SYSTEM_TASK_ID)
            .get("__send-iconnection-pending-127.0.0.1:" + port);
        for (var orders = new Scanner(System.in); orders.hasNextLine(); ) {
            CONTEST.println(send(client, pending, ring, Double.parseDouble(orders.nextLine())));
        }
        System.exit(0);
    }

    private static long send(IConnection client, Gauge<?> pending, Ring ring, double seconds) {
        long count = 0;
        long deadline = System.nanoTime() + (long) (seconds * 1e9);
        while (System.nanoTime() < deadline) {
            // Netty's watermark misses batches that wait to be encoded, so they would pile up.
            while ((Long) pending.getValue() > MOST_PENDING) {
                LockSupport.parkNanos(PARK_NANOS);
            }
            client.send(makeBatch(ring, (int) (count % ring.size())).iterator());
            count += BATCH;
        }
        client.send(List.of(new TaskMessage(END, new byte[1])).iterator());
        return count;
    }

    private static List<TaskMessage> makeBatch(Ring ring, int start) {
        List<TaskMessage> batch = new ArrayList<>(BATCH);
        for (int index = start; batch.size() < BATCH; index = ring.after(index)) {
            batch.add(ring.make(index));
        }
        return batch;
    }

    /** Runs on Netty's own thread, with no queue in between. */
    private static final class Checker implements IConnectionCallback {
        private final Ring ring;
        private long count;
        private int index;

        Checker(Ring ring) {
            this.ring = ring;
        }

        @Override
        public void recv(List<TaskMessage> batch) {
            for (TaskMessage message : batch) {
                if (message.task() == END) {
                    CONTEST.println(count);
                    count = index = 0;
                } else if (ring.matches(index, message)) {
                    count++;
                    index = ring.after(index);
                } else {
                    System.err.println("message " + count + " is not the one that was sent");
                    Runtime.getRuntime().halt(1);
                }
            }
        }
    }
}
