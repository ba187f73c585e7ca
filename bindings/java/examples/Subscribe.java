import java.time.Duration;
import tickwire.Message;
import tickwire.Source;
import tickwire.Subscriber;
import tickwire.TopicListener;

/** Prints a source's messages as lines: {@code Subscribe CHANNEL PATTERN}. A loss is thrown. */
public class Subscribe implements TopicListener {
    private boolean hasEnded;

    @Override
    public void onMessage(Message message) {
        byte[] line = new byte[message.payload().remaining() + 1];
        message.payload().get(line, 0, line.length - 1);
        line[line.length - 1] = '\n';
        System.out.writeBytes(line);
    }

    @Override
    public void onSourceEnded(Source source) {
        hasEnded = true;
    }

    public static void main(String[] args) {
        Subscribe printer = new Subscribe();
        try (Subscriber subscriber = Subscriber.open(args[0], args[1])) {
            while (!printer.hasEnded) {
                subscriber.poll(printer, 256, Duration.ofSeconds(1));
            }
        }
        System.exit(System.out.checkError() ? 1 : 0);
    }
}
