package peer;

import com.esotericsoftware.kryo.Kryo;
import com.esotericsoftware.kryo.Serializer;
import com.esotericsoftware.kryo.io.Input;
import com.esotericsoftware.kryo.io.Output;
import java.io.Serializable;

/** A user's class, for `topology.kryo.register`. */
public final class Reading implements Serializable {
    String sensor;
    long value;

    public Reading() {
    }

    Reading(String sensor, long value) {
        this.sensor = sensor;
        this.value = value;
    }

    /** Unlike Kryo's default, it writes the number first and at full width. */
    public static final class Custom extends Serializer<Reading> {
        @Override
        public void write(Kryo kryo, Output output, Reading reading) {
            output.writeLong(reading.value);
            output.writeString(reading.sensor);
        }

        @Override
        public Reading read(Kryo kryo, Input input, Class type) {
            long value = input.readLong();
            return new Reading(input.readString(), value);
        }
    }
}
