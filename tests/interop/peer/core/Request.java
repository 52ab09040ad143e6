package peer;

import java.util.HashMap;
import java.util.List;
import java.util.Map;
import org.apache.storm.utils.Utils;

/** The arguments of one command. */
public record Request(Map<String, Object> arguments) {
    <T> T get(String key) {
        return (T) arguments.get(key);
    }

    int integer(String key) {
        return toInt(arguments.get(key));
    }

    List<Integer> integers(String key) {
        return this.<List<Object>>get(key).stream().map(Request::toInt).toList();
    }

    /** Storm's own defaults, under the request's settings. */
    Map<String, Object> conf() {
        Map<String, Object> conf = new HashMap<>(Defaults.CONF);
        conf.putAll(get("conf"));
        return conf;
    }

    static int toInt(Object number) {
        return Math.toIntExact((Long) number);
    }

    private static final class Defaults {
        static final Map<String, Object> CONF = Utils.readDefaultConfig();
    }
}
