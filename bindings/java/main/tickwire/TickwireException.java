package tickwire;

/** A failure. Its message says what was tried, why it failed and what to do. */
public final class TickwireException extends RuntimeException {
    private static final long serialVersionUID = 1;

    /** The failures that an application may want to tell apart. */
    public enum Kind {
        /** What was waited for did not happen in time. */
        TIMED_OUT,
        /** The thread was interrupted while it waited. Its interrupt status stays set. */
        INTERRUPTED,
        /** A channel, topic, queue or pattern is badly written, or does not suit this host. */
        BAD_NAME,
        /** The connection was lost. Its {@link Disconnect} lists what is in doubt. */
        CONNECTION_LOST,
        /** The request was not accepted, and trying again will not help by itself. */
        NOT_ACCEPTED,
        /** The operating system refused. */
        SYSTEM,
        /** An endpoint closed with messages that receivers had not confirmed. */
        UNCONFIRMED,
        /** Messages were or may have been lost, and the listener has no method of its own for that. */
        UNHANDLED_LOSS,
        /** The queue manager refused, for the {@link #reason}. */
        QUEUE_MANAGER,
        /** A command of an MQSC script failed. The others took effect. */
        SCRIPT,
        /** A fault in the library. Close the handle. */
        PANIC
    }

    /** The kind of failure. */
    private final Kind kind;
    /** IBM MQ's reason code. */
    private final int reason;

    TickwireException(Kind kind, int reason, String message) {
        super(message);
        this.kind = kind;
        this.reason = reason;
    }

    TickwireException(Kind kind, String message) {
        this(kind, 0, message);
    }

    /** The kind of failure. */
    public Kind kind() {
        return kind;
    }

    /** IBM MQ's reason code if a queue manager refused, such as 2053 for a full queue; otherwise 0. */
    public int reason() {
        return reason;
    }
}
