package peer;

import com.google.gson.Gson;
import com.google.gson.GsonBuilder;
import com.google.gson.ToNumberPolicy;
import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.io.PrintStream;
import java.io.PrintWriter;
import java.io.StringWriter;
import java.nio.charset.StandardCharsets;
import java.util.HashMap;
import java.util.Map;

/** Answers each JSON line on standard input with one on standard output, until the input ends. */
public final class Peer {
    private final Map<String, Object> objects = new HashMap<>();

    public static void main(String[] arguments) throws Exception {
        PrintStream replies = new PrintStream(System.out, false, StandardCharsets.UTF_8);
        System.setOut(System.err); // Storm logs to standard output.
        Gson gson = new GsonBuilder()
            .serializeNulls()
            .setObjectToNumberStrategy(ToNumberPolicy.LONG_OR_DOUBLE)
            .create();
        var lines = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
        Peer peer = new Peer();
        for (String line = lines.readLine(); line != null; line = lines.readLine()) {
            Map<String, Object> reply = new HashMap<>();
            try {
                reply.put("result", peer.answer(new Request(gson.fromJson(line, Map.class))));
            } catch (Throwable error) {
                StringWriter trace = new StringWriter();
                error.printStackTrace(new PrintWriter(trace));
                reply.put("error", trace.toString());
            }
            replies.println(gson.toJson(reply));
            replies.flush();
        }
        Runtime.getRuntime().halt(0); // Netty's threads would keep the JVM alive.
    }

    private Object answer(Request request) throws Exception {
        String name = request.get("name");
        String command = request.get("command");
        switch (command) {
            case "server" -> objects.put(name, new ServerEnd(request));
            case "client" -> objects.put(name, new ClientEnd(request));
            case "topology" -> objects.put(name, new Topology(request));
            default -> {
                Object target = command.equals("close") ? objects.remove(name) : objects.get(name);
                return target.getClass().getMethod(command, Request.class).invoke(target, request);
            }
        }
        return null;
    }
}
