package tickwire;

import java.nio.ByteBuffer;

/** One whole message. The object and its payload are reused once the listener returns. */
public final class Message {
    private Source source;
    private boolean hasLabel;
    private long label;
    private long sequence;
    private ByteBuffer payload;

    Message() {}

    Message moveTo(Source source, boolean hasLabel, long label, long sequence, ByteBuffer payload) {
        // Storing a reference costs a collector's barrier, and these two seldom change.
        if (this.source != source || this.payload != payload) {
            this.source = source;
            this.payload = payload;
        }
        this.hasLabel = hasLabel;
        this.label = label;
        this.sequence = sequence;
        return this;
    }

    /** The bytes that were sent, from the position to the limit of a read-only direct buffer. */
    public ByteBuffer payload() {
        return payload;
    }

    /** The message's number within its source. */
    public long sequence() {
        return sequence;
    }

    /** Whether the sender gave it a label. */
    public boolean hasLabel() {
        return hasLabel;
    }

    /** That label, or 0. */
    public long label() {
        return label;
    }

    /** Who sent it, and on which topic or queue. It may be kept. */
    public Source source() {
        return source;
    }
}
