package tickwire;

import java.lang.ref.Reference;
import java.nio.ByteBuffer;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.Objects;
import java.util.Optional;
import java.util.function.Consumer;
import java.util.function.LongToIntFunction;

/** A queue of a queue manager, as one {@link Session} has opened it. */
public final class ManagedQueue implements AutoCloseable {
    /**
     * A message that owns its parts.
     *
     * @param descriptor its descriptor and properties
     * @param body its bytes
     */
    public record Entry(Descriptor descriptor, byte[] body) {}

    private final Session session;
    private final Handle handle;
    private final Batch batch;
    private final long number;
    private boolean isClosed;

    ManagedQueue(Session session, long number) {
        this.session = session;
        this.handle = session.handle;
        this.batch = session.batch;
        this.number = number;
    }

    /** The name under which it was opened or made. */
    public String name() {
        return handle.call(pointer -> Native.queueName(pointer, number));
    }

    /** How many messages it holds, counting those in unfinished units of work. */
    public long depth() {
        return handle.call(pointer -> Native.depth(pointer, number));
    }

    /** Puts the buffer's remaining bytes, with no garbage. */
    public void put(ByteBuffer body) {
        long pointer = handle.enter();
        try {
            Native.put(pointer, number, session.outbox.addressOf(body), session.outbox.length());
        } finally {
            Reference.reachabilityFence(session);
            handle.exit();
        }
    }

    /** Puts the buffer's remaining bytes with a descriptor, and returns the message's id. */
    public String put(Descriptor descriptor, ByteBuffer body) {
        String[] fields = descriptor.toFields();
        Outbox outbox = session.outbox;
        try {
            return handle.call(
                    pointer -> Native.putWith(pointer, number, fields, outbox.addressOf(body), outbox.length()));
        } finally {
            Reference.reachabilityFence(outbox);
        }
    }

    /**
     * Gets the oldest message, waiting at most {@code timeout} for one. Outside a unit of work it has
     * left its queue when this returns, so a crash then loses it.
     */
    public Optional<Entry> get(Duration timeout) {
        return getReply("", timeout);
    }

    /** Like {@link #get}, for the oldest message with this correlation id. Others stay. */
    public Optional<Entry> getReply(String correlationId, Duration timeout) {
        for (long left = Waits.nanos(timeout); ; left = Waits.after(left)) {
            long slice = Waits.slice(left);
            List<Entry> got = entries(
                    pointer -> Native.get(pointer, number, correlationId, slice, batch.address(), batch.capacity()));
            if (!got.isEmpty() || Waits.isLast(left)) {
                return got.stream().findFirst();
            }
        }
    }

    /** Copies of the oldest {@code limit} messages, which stay in the queue. */
    public List<Entry> browse(int limit) {
        return limit <= 0 ? List.of()
                : entries(pointer -> Native.browse(pointer, number, limit, batch.address(), batch.capacity()));
    }

    private List<Entry> entries(LongToIntFunction fill) {
        return handle.call(pointer -> {
            checkNotDispatching();
            batch.filled(fill.applyAsInt(pointer));
            List<Entry> entries = new ArrayList<>();
            while (batch.hasMore(pointer)) {
                entries.add(new Entry(Descriptor.read(batch), batch.copy()));
            }
            return entries;
        });
    }

    /**
     * Lends the oldest message's body to {@code listener}, with no garbage, and says whether one came
     * within {@code timeout}. Outside a unit of work, the get and the listener's puts make one: it is
     * committed when the listener returns, and backed out if it throws.
     */
    public boolean process(Consumer<ByteBuffer> listener, Duration timeout) {
        Objects.requireNonNull(listener, "listener");
        for (long left = Waits.nanos(timeout); ; left = Waits.after(left)) {
            long pointer = handle.enter();
            try {
                checkNotDispatching();
                boolean hasCome = session.isInUnit
                        ? lend(pointer, listener, Waits.slice(left))
                        : lendInUnit(pointer, listener, Waits.slice(left));
                if (hasCome || Waits.isLast(left)) {
                    return hasCome;
                }
            } finally {
                handle.exit();
            }
        }
    }

    private boolean lendInUnit(long pointer, Consumer<ByteBuffer> listener, long nanos) {
        Native.begin(pointer);
        boolean hasCome;
        try {
            hasCome = lend(pointer, listener, nanos);
        } catch (Throwable failure) {
            handle.runIfOpen(Native::backOut);
            throw failure;
        }
        handle.run(Native::commit);
        return hasCome;
    }

    private boolean lend(long pointer, Consumer<ByteBuffer> listener, long nanos) {
        batch.filled(Native.getBody(pointer, number, nanos, batch.address(), batch.capacity()));
        if (!batch.hasMore(pointer)) {
            return false;
        }
        try {
            session.isDispatching = true;
            listener.accept(batch.lend());
            return true;
        } finally {
            session.isDispatching = false;
        }
    }

    private void checkNotDispatching() {
        if (session.isDispatching) {
            throw new IllegalStateException("a listener cannot get from the session that is calling it");
        }
    }

    /** Lets go of the queue, and deletes it if it is a temporary queue of this session. */
    @Override
    public void close() {
        handle.runIfOpen(pointer -> {
            if (!isClosed) {
                Native.closeManagedQueue(pointer, number);
                isClosed = true;
            }
        });
    }
}
