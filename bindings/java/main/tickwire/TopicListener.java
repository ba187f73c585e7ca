package tickwire;

/** Takes a subscriber's events. No loss is silent: unless its method is overridden, it is thrown. */
@FunctionalInterface
public interface TopicListener extends MessageListener {
    /** These messages will never be delivered. */
    default void onLoss(Source source, Range sequences) {
        throw new TickwireException(TickwireException.Kind.UNHANDLED_LOSS, "lost " + sequences + " of " + source);
    }

    /** A source was heard for the first time, or again after it had vanished. */
    default void onSourceUp(Source source) {}

    /** A source closed, and all of it has been delivered or reported lost. */
    default void onSourceEnded(Source source) {}

    /** A source fell silent without closing: what it sent last is unknown. */
    default void onSourceVanished(Source source) {
        throw new TickwireException(TickwireException.Kind.UNHANDLED_LOSS, source + " vanished");
    }
}
