import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.StandardCopyOption;

/** Files for the benchmark to read. Each appears whole. */
final class Notes {
    static void write(Path note, CharSequence text) {
        try {
            Path draft = Files.writeString(note.resolveSibling("." + note.getFileName()), text);
            Files.move(draft, note, StandardCopyOption.ATOMIC_MOVE);
        } catch (IOException error) {
            throw new UncheckedIOException(error);
        }
    }
}
