package tickwire;

import java.time.Duration;
import java.util.Optional;

/** One end of reliable unicast: a listener with many peers, or a connection to one. */
public final class Link implements Endpoint {
    private final Handle handle;
    private final Receiver receiver;

    private Link(Handle handle) {
        this.handle = handle;
        this.receiver = new Receiver(handle);
    }

    /** Listens on {@code channel}, and serves the queues that {@code pattern} selects. */
    public static Link listen(String channel, String pattern) {
        return new Link(Handle.onSharedLoop(loop -> Native.listen(loop, channel, pattern)));
    }

    /** Like {@link #listen(String, String)}, on a loop of the application's choice. */
    public static Link listen(EventLoop on, String channel, String pattern) {
        return new Link(on.handle.open(loop -> Native.listen(loop, channel, pattern)));
    }

    /** Dials {@code channel} and waits for the answer. It dials again whenever the connection is lost. */
    public static Link connect(String channel) {
        return new Link(Handle.onSharedLoop(loop -> Native.connect(loop, channel)));
    }

    /** Like {@link #connect(String)}. Inline it returns at once, and sends wait for the answer instead. */
    public static Link connect(EventLoop on, String channel) {
        return new Link(on.handle.open(loop -> Native.connect(loop, channel)));
    }

    /** Opens a connection's outgoing queue called {@code name}. */
    public Queue queue(String name) {
        return new Queue(handle.open(pointer -> Native.openQueue(pointer, 0, name)));
    }

    /** Opens a listener's outgoing queue called {@code name} to one of its peers. */
    public Queue queue(Peer peer, String name) {
        return new Queue(handle.open(pointer -> Native.openQueue(pointer, peer.id(), name)));
    }

    /**
     * Hands up to {@code limit} waiting events to {@code listener}, and returns how many there were.
     * Unless the channel says {@code ack=manual}, a message counts as processed once the next event
     * is asked for.
     */
    public int poll(LinkListener listener, int limit) {
        return receiver.poll(listener, limit, 0);
    }

    /** Like {@link #poll(LinkListener, int)}, but waits at most {@code timeout} for the first event. */
    public int poll(LinkListener listener, int limit, Duration timeout) {
        return receiver.poll(listener, limit, Waits.nanos(timeout));
    }

    /** With {@code ack=manual}: says that a source's messages up to {@code sequence} are processed. */
    public void markProcessed(Source source, long sequence) {
        long pointer = handle.enter();
        try {
            Native.markProcessed(pointer, source.id(), sequence);
        } finally {
            handle.exit();
        }
    }

    /** Ends a listener's connection to {@code peer} now. Its {@link Disconnect} follows. */
    public void disconnect(Peer peer) {
        handle.run(pointer -> Native.disconnect(pointer, peer.id()));
    }

    /** The number of this end's port, which is how to learn the one that port 0 chose. */
    public int port() {
        return handle.call(Native::port);
    }

    /** Closes at once after a failure: peers learn that the connection was given up. */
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
     * Waits until peers have processed everything or {@code close-timeout} passes, then disconnects.
     * If the listener threw on the latest message, that one is not marked as processed.
     *
     * @throws TickwireException that lists what is in doubt
     */
    @Override
    public void close() {
        handle.close(receiver::hasFailed);
    }
}
