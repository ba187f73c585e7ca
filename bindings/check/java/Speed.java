import java.nio.ByteBuffer;
import java.time.Duration;
import java.util.Arrays;
import tickwire.EventLoop;
import tickwire.Message;
import tickwire.Publisher;
import tickwire.Subscriber;
import tickwire.TopicListener;

/** One end of a measurement, step for step like native.rs: {@code Speed ROLE INBOUND OUTBOUND CORE}. */
public class Speed implements TopicListener {
    static final int SIZE = 120, BURST = 2000, TRIPS = 30_000, WARM_TRIPS = 30_000;
    static final long WARM_UP = 500_000_000, DURATION = 300_000_000;

    final ByteBuffer message = ByteBuffer.allocateDirect(SIZE);
    final EventLoop loop;
    final Subscriber subscriber;
    final Publisher publisher;
    long received;

    Speed(String role, String inbound, String outbound, int core) {
        loop = EventLoop.inline(EventLoop.Idle.SPIN, core);
        subscriber = role.equals("flood") ? null : Subscriber.open(loop, inbound, "speed");
        publisher = role.equals("drain") ? null : Publisher.open(loop, outbound, "speed");
        if (publisher != null) {
            publisher.awaitSubscribers(1, Duration.ofSeconds(30));
        }
    }

    @Override
    public void onMessage(Message arrived) {
        ByteBuffer payload = arrived.payload();
        if (payload.remaining() != SIZE || payload.getLong(payload.position()) != received++) {
            throw new AssertionError("a message is out of order");
        }
    }

    void turn() {
        loop.poll();
        if (subscriber != null) {
            subscriber.poll(this, Integer.MAX_VALUE);
        }
    }

    void send(long number) {
        message.putLong(0, number);
        while (!publisher.trySend(message)) {
            turn();
        }
    }

    void await(long number) {
        while (received <= number) {
            turn();
        }
    }

    long ping() {
        long[] trips = new long[WARM_TRIPS + TRIPS];
        for (int number = 0; number < trips.length; number++) {
            trips[number] = roundTrip(number);
        }
        Arrays.sort(trips, WARM_TRIPS, trips.length);
        return trips[WARM_TRIPS + TRIPS / 2];
    }

    long roundTrip(long number) {
        long start = System.nanoTime();
        send(number);
        publisher.flush();
        await(number);
        return System.nanoTime() - start;
    }

    void echo(long number) {
        await(number);
        send(number);
        publisher.flush();
    }

    void burst(long first) {
        for (int sent = 0; sent < BURST; sent++) {
            send(first + sent);
        }
        turn();
    }

    long rateOver(long span) {
        long start = System.nanoTime(), before = received, elapsed;
        while ((elapsed = System.nanoTime() - start) < span) {
            turn();
        }
        return (received - before) * 1_000_000_000 / elapsed;
    }

    public static void main(String[] args) {
        Speed end = new Speed(args[0], args[1], args[2], Integer.parseInt(args[3]));
        switch (args[0]) {
            case "ping" -> System.out.println(end.ping());
            case "drain" -> {
                end.await(0);
                end.rateOver(WARM_UP);
                System.out.println(end.rateOver(DURATION));
            }
            case "pong" -> {
                for (long number = 0; ; number++) {
                    end.echo(number);
                }
            }
            default -> {
                for (long number = 0; ; number += BURST) {
                    end.burst(number);
                }
            }
        }
    }
}
