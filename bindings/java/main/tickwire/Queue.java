package tickwire;

import java.time.Duration;

/** Sends on one named queue of one connection. */
public final class Queue extends Sender implements AutoCloseable {
    /**
     * How far a queue's messages have come. Each number is the first sequence number that has not.
     *
     * @param processed confirmed as processed by the peer's application
     * @param received confirmed as received by the peer
     * @param sent sent, whole, at least once
     * @param accepted accepted from the application
     */
    public record Progress(long processed, long received, long sent, long accepted) {}

    Queue(Handle handle) {
        super(handle, 0);
    }

    /** How many of the messages the peer has received and processed. */
    public Progress progress() {
        long[] positions = new long[4];
        handle.run(pointer -> Native.progress(pointer, positions));
        return new Progress(positions[0], positions[1], positions[2], positions[3]);
    }

    /** Waits until the peer's application has processed all that was sent so far. */
    public void awaitProcessed(Duration timeout) {
        handle.await(timeout, "the peer to confirm", Native::awaitProcessed);
    }

    /** Frees the handle, before or after its link. What was sent on it is still delivered. */
    @Override
    public void close() {
        handle.close();
    }
}
