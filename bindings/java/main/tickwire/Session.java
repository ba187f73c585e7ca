package tickwire;

import java.nio.file.Path;

/** A connection to a queue manager. Outside a unit of work, each put and get commits itself. */
public final class Session implements AutoCloseable {
    final Handle handle;
    final Outbox outbox = new Outbox();
    final Batch batch = new Batch();
    boolean isInUnit;
    /** Whether a listener is reading the batch. */
    boolean isDispatching;

    private Session(long pointer) {
        handle = new Handle(pointer, false);
    }

    /**
     * Runs an MQSC script on the queue manager in {@code directory}, which it makes if there is
     * none, and returns the answers. If a command fails, the exception has them instead.
     */
    public static String mqsc(Path directory, String script) {
        return Native.mqsc(directory.toString(), script);
    }

    /** Connects to the queue manager in {@code directory}. */
    public static Session open(Path directory) {
        return new Session(Native.openSession(directory.toString()));
    }

    /** Opens a queue. A model queue makes a new one. */
    public ManagedQueue queue(String name) {
        return new ManagedQueue(this, handle.call(pointer -> Native.openManagedQueue(pointer, name)));
    }

    /** Begins a unit of work, which takes in the session's puts and gets until it ends. */
    public Unit begin() {
        handle.run(pointer -> {
            Native.begin(pointer);
            isInUnit = true;
        });
        return new Unit();
    }

    /** Backs out what is not committed, and deletes the session's temporary queues. */
    @Override
    public void close() {
        handle.close();
    }

    /** Puts and gets that happen together or not at all. Closing it backs out, unless it is committed. */
    public final class Unit implements AutoCloseable {
        private boolean isOver;

        private Unit() {}

        /** Makes the puts visible and removes the messages that were got, in one atomic step. */
        public void commit() {
            handle.run(pointer -> {
                if (!end()) {
                    throw new IllegalStateException("the unit of work is over");
                }
                Native.commit(pointer);
            });
        }

        @Override
        public void close() {
            handle.runIfOpen(pointer -> {
                if (end()) {
                    Native.backOut(pointer);
                }
            });
        }

        private boolean end() {
            if (isOver) {
                return false;
            }
            isOver = true;
            isInUnit = false;
            return true;
        }
    }
}
