import static java.nio.file.StandardOpenOption.APPEND;
import static java.nio.file.StandardOpenOption.CREATE;

import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Arrays;
import java.util.stream.Collectors;

/** A file of lines for the test to read. */
record Notes(Path file) {
    void add(Object... words) {
        String line = Arrays.stream(words).map(String::valueOf).collect(Collectors.joining(" "));
        try {
            Files.writeString(file, line + "\n", CREATE, APPEND);
        } catch (IOException error) {
            throw new UncheckedIOException(error);
        }
    }
}
