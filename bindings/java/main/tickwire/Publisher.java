package tickwire;

import java.time.Duration;
import java.util.Optional;

/** Publishes one topic, or several. By default the slowest subscriber sets the pace. */
public final class Publisher extends Topic implements Endpoint {
    private Publisher(Handle handle) {
        super(handle, 0);
    }

    /** Opens a publisher of {@code topic} on {@code channel}, served by a background thread. */
    public static Publisher open(String channel, String topic) {
        return new Publisher(Handle.onSharedLoop(loop -> Native.openPublisher(loop, channel, topic)));
    }

    /** Like {@link #open(String, String)}, on a loop of the application's choice. */
    public static Publisher open(EventLoop on, String channel, String topic) {
        return new Publisher(on.handle.open(loop -> Native.openPublisher(loop, channel, topic)));
    }

    /** Opens another topic, which closes with this publisher. */
    public Topic addTopic(String name) {
        return new Topic(handle, handle.call(pointer -> Native.addTopic(pointer, name)));
    }

    /** Waits until every topic has {@code count} subscribers. */
    public void awaitSubscribers(int count, Duration timeout) {
        handle.await(timeout, count + " subscribers",
                (pointer, nanos) -> Native.awaitSubscribers(pointer, count, nanos));
    }

    /**
     * Accepts no more messages, and waits until closing would wait for nothing. Unlike closing, it
     * keeps the other endpoints of an inline loop running meanwhile.
     */
    public void end(Duration timeout) {
        handle.await(timeout, "subscribers to confirm the end", Native::end);
    }

    /** Closes at once after a failure: subscribers see the source vanish rather than take it for whole. */
    public void abort() {
        handle.close(() -> true);
    }

    @Override
    public long counter(String name) {
        return handle.counter(name);
    }

    @Override
    public Optional<String> notice() {
        return handle.notice();
    }

    /**
     * Ends, and repairs until subscribers have confirmed everything or {@code close-timeout} passes.
     *
     * @throws TickwireException that lists what stayed unconfirmed
     */
    @Override
    public void close() {
        handle.close();
    }
}
