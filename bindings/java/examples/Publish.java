import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.nio.charset.StandardCharsets;
import java.time.Duration;
import tickwire.Publisher;

/** Publishes each line of standard input: {@code Publish CHANNEL TOPIC SUBSCRIBERS}. */
public class Publish {
    public static void main(String[] args) throws IOException {
        var lines = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
        try (Publisher publisher = Publisher.open(args[0], args[1])) {
            publisher.awaitSubscribers(Integer.parseInt(args[2]), Duration.ofMinutes(1));
            for (String line; (line = lines.readLine()) != null; ) {
                publisher.send(line.getBytes(StandardCharsets.UTF_8));
            }
        }
    }
}
