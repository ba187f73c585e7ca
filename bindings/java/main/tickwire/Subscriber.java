package tickwire;

import java.time.Duration;
import java.util.Objects;
import java.util.Optional;

/** Receives the topics that a pattern selects. */
public final class Subscriber implements Endpoint {
    private final Handle handle;
    private final Receiver receiver;

    private Subscriber(Handle handle) {
        this.handle = handle;
        this.receiver = new Receiver(handle);
    }

    /**
     * Subscribes to the topics on {@code channel} that {@code pattern} selects. {@code /} separates
     * levels, {@code +} is one level, and {@code #} is any number of them.
     */
    public static Subscriber open(String channel, String pattern) {
        return new Subscriber(Handle.onSharedLoop(loop -> Native.openSubscriber(loop, channel, pattern)));
    }

    /** Like {@link #open(String, String)}, on a loop of the application's choice. */
    public static Subscriber open(EventLoop on, String channel, String pattern) {
        return new Subscriber(on.handle.open(loop -> Native.openSubscriber(loop, channel, pattern)));
    }

    /** Subscribes to the same topics on another channel too. */
    public void addChannel(String channel) {
        handle.run(pointer -> Native.addChannel(pointer, channel));
    }

    /** Of the labelled messages that arrive from now on, delivers those with one of these labels. */
    public void selectLabels(long... labels) {
        Objects.requireNonNull(labels, "labels");
        handle.run(pointer -> Native.selectLabels(pointer, labels));
    }

    /** Of the labelled messages that arrive from now on, delivers those that share a bit with {@code mask}. */
    public void selectBits(long mask) {
        handle.run(pointer -> Native.selectBits(pointer, mask));
    }

    /**
     * Hands up to {@code limit} waiting events to {@code listener}, and returns how many there were.
     * If the listener throws, the next call goes on with the event after that one.
     */
    public int poll(TopicListener listener, int limit) {
        return receiver.poll(listener, limit, 0);
    }

    /** Like {@link #poll(TopicListener, int)}, but waits at most {@code timeout} for the first event. */
    public int poll(TopicListener listener, int limit, Duration timeout) {
        return receiver.poll(listener, limit, Waits.nanos(timeout));
    }

    @Override
    public long counter(String name) {
        return handle.counter(name);
    }

    @Override
    public Optional<String> notice() {
        return handle.notice();
    }

    /** Tells the publishers to stop waiting for this subscriber. */
    @Override
    public void close() {
        handle.close();
    }
}
