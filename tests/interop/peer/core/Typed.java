package peer;

import java.math.BigInteger;
import java.nio.ByteBuffer;
import java.util.ArrayList;
import java.util.Collection;
import java.util.HashMap;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import org.apache.storm.tuple.Values;

/** A value as its exact class and its content, with no Kryo involved. typed.py is its twin. */
final class Typed {
    static Object parse(Object description) {
        if (description == null) {
            return null;
        }
        String type = (String) ((List<?>) description).get(0);
        Object body = ((List<?>) description).get(1);
        return switch (type) {
            case "Boolean" -> body;
            case "Byte" -> Byte.valueOf((String) body);
            case "Short" -> Short.valueOf((String) body);
            case "Character" -> Character.valueOf((char) Integer.parseInt((String) body));
            case "Integer" -> Integer.valueOf((String) body);
            case "Long" -> Long.valueOf((String) body);
            case "BigInteger" -> new BigInteger((String) body);
            case "Float" -> Float.valueOf(bytes(body).getFloat());
            case "Double" -> Double.valueOf(bytes(body).getDouble());
            case "String" -> bytes(body).asCharBuffer().toString();
            case "byte[]" -> bytes(body).array();
            case "ArrayList" -> parseAll(body);
            case "Values" -> new Values(parseAll(body).toArray());
            case "HashSet" -> new HashSet<>(parseAll(body));
            case "HashMap" -> parseMap(body);
            case "Reading" -> {
                List<Object> fields = parseAll(body);
                yield new Reading((String) fields.get(0), (Long) fields.get(1));
            }
            default -> throw new IllegalArgumentException(type);
        };
    }

    static List<Object> parseAll(Object descriptions) {
        List<Object> values = new ArrayList<>();
        ((List<?>) descriptions).forEach(each -> values.add(parse(each)));
        return values;
    }

    static Object describe(Object value) {
        return value == null ? null : List.of(value.getClass().getSimpleName(), body(value));
    }

    static List<Object> describeAll(Collection<?> values) {
        return values.stream().map(Typed::describe).toList();
    }

    private static Object body(Object value) {
        if (value instanceof Boolean) {
            return value;
        } else if (value instanceof Character unit) {
            return Integer.toString(unit);
        } else if (value instanceof Float number) {
            return Messages.HEX.toHexDigits(Float.floatToIntBits(number));
        } else if (value instanceof Double number) {
            return Messages.HEX.toHexDigits(Double.doubleToLongBits(number));
        } else if (value instanceof String text) {
            StringBuilder units = new StringBuilder();
            text.chars().forEach(unit -> units.append(Messages.HEX.toHexDigits((char) unit)));
            return units.toString();
        } else if (value instanceof byte[] bytes) {
            return Messages.HEX.formatHex(bytes);
        } else if (value instanceof Collection<?> items) {
            return describeAll(items);
        } else if (value instanceof Map<?, ?> map) {
            return map.entrySet().stream()
                .map(entry -> describeAll(new Values(entry.getKey(), entry.getValue())))
                .toList();
        } else if (value instanceof Reading reading) {
            return describeAll(new Values(reading.sensor, reading.value));
        }
        return value.toString();
    }

    private static Map<Object, Object> parseMap(Object entries) {
        Map<Object, Object> map = new HashMap<>();
        for (Object entry : (List<?>) entries) {
            List<Object> pair = parseAll(entry);
            map.put(pair.get(0), pair.get(1));
        }
        return map;
    }

    private static ByteBuffer bytes(Object hex) {
        return ByteBuffer.wrap(Messages.HEX.parseHex((String) hex));
    }
}
