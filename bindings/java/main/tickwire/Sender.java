package tickwire;

import java.lang.ref.Reference;
import java.nio.ByteBuffer;
import java.time.Duration;

/**
 * Sends the remaining bytes of buffers, whose positions it leaves alone. A direct buffer is read
 * where it lies, and a heap buffer is copied once more.
 */
public abstract sealed class Sender permits Topic, Queue {
    final Handle handle;
    final int topic;
    private final Outbox outbox = new Outbox();

    Sender(Handle handle, int topic) {
        this.handle = handle;
        this.topic = topic;
    }

    /** Sends a message and returns its sequence number. It waits while receivers are behind. */
    public long send(ByteBuffer message) {
        return send(false, 0, message, Waits.FOREVER);
    }

    /** Like {@link #send(ByteBuffer)}. */
    public long send(byte[] message) {
        return send(ByteBuffer.wrap(message));
    }

    /** Sends a message if there is room now, and says whether there was. */
    public boolean trySend(ByteBuffer message) {
        return send(false, 0, message, 0) != Native.NO_ROOM;
    }

    /** Sends a message if there is room within {@code timeout}, and says whether there was. */
    public boolean trySend(ByteBuffer message, Duration timeout) {
        return send(false, 0, message, Waits.nanos(timeout)) != Native.NO_ROOM;
    }

    /** Inline: sends what has been accepted now, rather than with the next poll. */
    public void flush() {
        long pointer = handle.enter();
        try {
            Native.flush(pointer);
        } finally {
            handle.exit();
        }
    }

    final long send(boolean hasLabel, long label, ByteBuffer message, long nanos) {
        for (long left = nanos; ; left = Waits.after(left)) {
            long pointer = handle.enter();
            try {
                long address = outbox.addressOf(message);
                long sequence = hasLabel
                        ? Native.sendLabelled(pointer, topic, label, address, outbox.length(), Waits.slice(left))
                        : Native.send(pointer, topic, address, outbox.length(), Waits.slice(left));
                if (sequence != Native.NO_ROOM || Waits.isLast(left)) {
                    return sequence;
                }
            } finally {
                Reference.reachabilityFence(outbox);
                handle.exit();
            }
        }
    }
}
