package tickwire;

/** Takes a link's events. No loss is silent: unless its method is overridden, it is thrown. */
@FunctionalInterface
public interface LinkListener extends MessageListener {
    /** A connection opened. */
    default void onConnected(Peer peer) {}

    /** A peer does not serve the named queue, so nothing sent on it is delivered. */
    default void onRefused(Peer peer, String queue) {
        throw new TickwireException(TickwireException.Kind.UNHANDLED_LOSS, peer + " does not serve " + queue);
    }

    /** A connection is over. All that arrived on it has been delivered. */
    default void onDisconnected(Disconnect disconnect) {
        if (!disconnect.isOrderly() || !disconnect.inDoubt().isEmpty()) {
            throw new TickwireException(TickwireException.Kind.UNHANDLED_LOSS, disconnect.toString());
        }
    }
}
