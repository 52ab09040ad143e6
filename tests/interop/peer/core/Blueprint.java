package peer;

import java.util.HashMap;
import java.util.List;
import java.util.Map;
import org.apache.storm.generated.Bolt;
import org.apache.storm.generated.ComponentCommon;
import org.apache.storm.generated.ComponentObject;
import org.apache.storm.generated.SpoutSpec;
import org.apache.storm.generated.StormTopology;
import org.apache.storm.generated.StreamInfo;

/** Builds the topology that a user would submit. Numbering needs no code and no inputs. */
final class Blueprint {
    static StormTopology build(Request request) {
        ComponentObject noCode = ComponentObject.serialized_java(new byte[0]);
        Map<String, SpoutSpec> spouts = new HashMap<>();
        Map<String, Bolt> bolts = new HashMap<>();
        request.<Map<String, Map<String, Object>>>get("spouts")
            .forEach((name, shape) -> spouts.put(name, new SpoutSpec(noCode, common(shape))));
        request.<Map<String, Map<String, Object>>>get("bolts")
            .forEach((name, shape) -> bolts.put(name, new Bolt(noCode, common(shape))));
        return new StormTopology(spouts, bolts, new HashMap<>());
    }

    private static ComponentCommon common(Map<String, Object> description) {
        Request shape = new Request(description);
        Map<String, StreamInfo> streams = new HashMap<>();
        shape.<Map<String, List<String>>>get("streams")
            .forEach((name, fields) -> streams.put(name, new StreamInfo(fields, false)));
        ComponentCommon common = new ComponentCommon(new HashMap<>(), streams);
        common.set_parallelism_hint(shape.integer("tasks"));
        common.set_json_conf("{\"topology.tasks\": " + shape.integer("tasks") + "}");
        return common;
    }
}
