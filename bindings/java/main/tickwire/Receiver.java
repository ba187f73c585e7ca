package tickwire;

import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Objects;

/** Takes batches of events from a subscriber or link, and hands them to a listener one by one. */
final class Receiver {
    // The tags of batch.rs.
    private static final int MESSAGE = 0;
    private static final int LABELLED = 1;
    private static final int ORIGIN = 2;
    private static final int LOST = 3;
    private static final int SOURCE_UP = 4;
    private static final int SOURCE_ENDED = 5;
    private static final int SOURCE_VANISHED = 6;
    private static final int CONNECTED = 7;
    private static final int REFUSED = 8;
    private static final int DISCONNECTED = 9;

    private final Handle handle;
    private final Batch batch = new Batch();
    private final Message message = new Message();
    /** By the low half of their ids. */
    private Source[] sources = new Source[16];
    private boolean isDispatching;
    private boolean hasFailed;

    Receiver(Handle handle) {
        this.handle = handle;
    }

    /** Whether the listener threw on the latest event. */
    boolean hasFailed() {
        return hasFailed;
    }

    int poll(MessageListener listener, int limit, long nanos) {
        Objects.requireNonNull(listener, "listener");
        for (long left = nanos; ; left = Waits.after(left)) {
            int count = pollOnce(listener, limit, Waits.slice(left));
            if (count > 0 || limit <= 0 || Waits.isLast(left)) {
                return count;
            }
        }
    }

    private int pollOnce(MessageListener listener, int limit, long nanos) {
        long pointer = handle.enter();
        if (isDispatching) {
            handle.exit();
            throw new IllegalStateException("a listener cannot poll the handle that is calling it");
        }
        try {
            isDispatching = true;
            int count = 0;
            while (count < limit && handle.isOpen() && refill(pointer, limit - count, count == 0 ? nanos : 0)) {
                count += dispatch(listener);
            }
            return count;
        } catch (Throwable failure) {
            hasFailed = true;
            throw failure;
        } finally {
            isDispatching = false;
            handle.exit();
        }
    }

    /** What a listener's exception left unread comes first, so that nothing is skipped. */
    private boolean refill(long pointer, int limit, long nanos) {
        if (batch.hasMore(pointer)) {
            return true;
        }
        hasFailed = false;
        batch.filled(Native.receive(pointer, limit, nanos, batch.address(), batch.capacity()));
        return batch.hasMore(pointer);
    }

    /** Reads one record, and returns how many events that was. */
    private int dispatch(MessageListener listener) {
        long head = batch.number();
        int tag = (int) head;
        int index = (int) (head >>> Integer.SIZE);
        if (tag == MESSAGE || tag == LABELLED) {
            long label = tag == LABELLED ? batch.number() : 0;
            listener.onMessage(message.moveTo(sources[index], tag == LABELLED, label, batch.number(), batch.lend()));
        } else if (tag == ORIGIN) {
            describe(index);
            return 0;
        } else {
            dispatchRare(listener, tag, sources[index]);
        }
        return 1;
    }

    private void describe(int index) {
        long id = batch.number();
        long peerId = batch.number();
        long session = batch.number();
        long firstSequence = batch.number();
        String name = batch.text();
        String address = batch.text();
        Peer peer = peerId == 0 ? null
                : peerId == id ? new Peer(id, name, address, session) : sources[(int) peerId].peer();
        if (index >= sources.length) {
            sources = Arrays.copyOf(sources, index * 2);
        }
        sources[index] = new Source(id, name, address, session, firstSequence, peer);
    }

    private void dispatchRare(MessageListener listener, int tag, Source source) {
        switch (tag) {
            case LOST -> ((TopicListener) listener).onLoss(source, batch.range());
            case SOURCE_UP -> ((TopicListener) listener).onSourceUp(source);
            case SOURCE_ENDED -> ((TopicListener) listener).onSourceEnded(source);
            case SOURCE_VANISHED -> ((TopicListener) listener).onSourceVanished(source);
            case CONNECTED -> ((LinkListener) listener).onConnected(source.peer());
            case REFUSED -> ((LinkListener) listener).onRefused(source.peer(), batch.text());
            case DISCONNECTED -> ((LinkListener) listener).onDisconnected(disconnect(source.peer()));
            default -> throw new AssertionError("an event with the tag " + tag);
        }
    }

    private Disconnect disconnect(Peer peer) {
        String reason = batch.text();
        boolean isOrderly = batch.number() != 0;
        List<Disconnect.InDoubt> inDoubt = new ArrayList<>();
        for (long left = batch.number(); left > 0; left--) {
            inDoubt.add(new Disconnect.InDoubt(batch.text(), batch.range(), batch.range(), batch.range()));
        }
        return new Disconnect(peer, reason, isOrderly, List.copyOf(inDoubt));
    }
}
