import java.io.ByteArrayInputStream;
import java.nio.ByteBuffer;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import org.apache.storm.generated.JavaObject;
import org.apache.storm.generated.JavaObjectArg;
import org.apache.storm.shade.net.minidev.json.JSONValue;
import org.apache.storm.thrift.protocol.TBinaryProtocol;
import org.apache.storm.thrift.transport.TIOStreamTransport;
import org.apache.storm.topology.IComponent;
import org.apache.storm.topology.OutputFieldsGetter;

/**
 * Asks each class what Storm's TopologyBuilder would. java_classes.py runs it, with Thrift's
 * JavaObjects on standard input. The answers go to a file, since a class may print.
 */
public class AskClasses {
    public static void main(String[] arguments) throws Exception {
        var input = new ByteArrayInputStream(System.in.readAllBytes());
        var protocol = new TBinaryProtocol(new TIOStreamTransport(input));
        List<String> answers = new ArrayList<>();
        while (input.available() > 0) {
            JavaObject object = new JavaObject();
            object.read(protocol);
            try {
                answers.add(JSONValue.toJSONString(ask(instantiate(object))));
            } catch (Throwable error) {
                Throwable cause = error.getCause() == null ? error : error.getCause();
                answers.add(JSONValue.toJSONString(Map.of("error", cause.toString())));
            }
        }
        Files.writeString(Path.of(arguments[0]), answers.toString());
        Runtime.getRuntime().halt(0); // A constructor may have started threads.
    }

    /** As Thrift.instantiateJavaObject, which would only log what goes wrong. */
    private static Object instantiate(JavaObject object) throws ReflectiveOperationException {
        List<Class<?>> types = new ArrayList<>();
        List<Object> values = new ArrayList<>();
        for (JavaObjectArg argument : object.get_args_list()) {
            Object value = argument.getFieldValue();
            types.add(value instanceof ByteBuffer ? ByteBuffer.class : value.getClass());
            values.add(value);
        }
        return Class.forName(object.get_full_class_name())
            .getConstructor(types.toArray(new Class<?>[0]))
            .newInstance(values.toArray());
    }

    private static Map<String, Object> ask(Object instance) {
        Map<String, Object> answer = new HashMap<>();
        if (instance instanceof IComponent) {
            IComponent component = (IComponent) instance;
            OutputFieldsGetter declarer = new OutputFieldsGetter();
            component.declareOutputFields(declarer);
            Map<String, List<String>> streams = new HashMap<>();
            declarer.getFieldsDeclaration()
                .forEach((name, info) -> streams.put(name, info.get_output_fields()));
            answer.put("streams", streams);
            Map<String, Object> config = component.getComponentConfiguration();
            answer.put("config", config == null ? Map.of() : config);
        }
        return answer;
    }
}
