package tickwire;

/**
 * One sender's stream of messages on one topic or queue.
 *
 * @param id tells it from all others of its endpoint
 * @param name the topic or queue
 * @param address where it sends from; empty for shared memory
 * @param session the sender's random number, which is new each time it opens
 * @param firstSequence the sequence number at which this receiver started
 * @param peer whose queue it is; null for a topic
 */
public record Source(long id, String name, String address, long session, long firstSequence, Peer peer) {}
