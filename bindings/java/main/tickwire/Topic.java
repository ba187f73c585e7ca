package tickwire;

import java.nio.ByteBuffer;
import java.time.Duration;

/** One of a publisher's topics, with its own sequence numbers. */
public sealed class Topic extends Sender permits Publisher {
    Topic(Handle handle, int topic) {
        super(handle, topic);
    }

    /** Like {@link #send(ByteBuffer)}, with a label that subscribers can choose the message by. */
    public long send(long label, ByteBuffer message) {
        return send(true, label, message, Waits.FOREVER);
    }

    /** Like {@link #trySend(ByteBuffer)}, with a label. */
    public boolean trySend(long label, ByteBuffer message) {
        return send(true, label, message, 0) != Native.NO_ROOM;
    }

    /** Makes the next message the start for subscribers that open with {@code from=mark}. */
    public void mark() {
        handle.run(pointer -> Native.mark(pointer, topic));
    }

    /** Waits until {@code count} subscribers, or all if it is 0, have received these messages. */
    public void awaitConfirmed(Range sequences, int count, Duration timeout) {
        handle.await(timeout, "subscribers to confirm", (pointer, nanos) ->
                Native.awaitConfirmed(pointer, topic, sequences.start(), sequences.end(), count, nanos));
    }
}
