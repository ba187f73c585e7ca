package tickwire;

import java.util.List;

/**
 * How a connection ended.
 *
 * @param peer the other end
 * @param reason why it ended, in words
 * @param isOrderly whether the peer closed it, with all that it sent delivered
 * @param inDoubt our queues with messages that the peer did not confirm as processed
 */
public record Disconnect(Peer peer, String reason, boolean isOrderly, List<InDoubt> inDoubt) {
    /**
     * The unconfirmed messages of one queue. None is sent again.
     *
     * @param queue the queue
     * @param received these reached the peer, which may have processed them
     * @param sent these were sent, and may have arrived and been processed
     * @param unsent these never left whole, so the peer cannot have processed them
     */
    public record InDoubt(String queue, Range received, Range sent, Range unsent) {}
}
