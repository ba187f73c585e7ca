package tickwire;

import java.time.Duration;

/** An event loop, which endpoints are opened on. It lasts until it and all of them are closed. */
public final class EventLoop implements AutoCloseable {
    /** Leaves a thread unpinned. */
    public static final int ANY_CORE = -1;

    /** What a loop does when it has no work. */
    public enum Idle {
        /** Sleep in the kernel. */
        BLOCK,
        /** Spin for 50 microseconds, yield until 200 have passed, then sleep. */
        BACKOFF,
        /** Look again at once. The lowest latency, for a core of its own. */
        SPIN
    }

    final Handle handle;

    private EventLoop(boolean isInline, Idle idle, int core) {
        handle = new Handle(Native.openLoop(isInline, idle.ordinal(), core), isInline);
    }

    /** Starts a loop on a native thread, which repairs and answers even during garbage collection. */
    public static EventLoop background(Idle idle, int core) {
        return new EventLoop(false, idle, core);
    }

    /**
     * Makes a loop that the calling thread polls, with no hop, and pins that thread to {@code core}.
     * Any call that waits polls it too.
     */
    public static EventLoop inline(Idle idle, int core) {
        return new EventLoop(true, idle, core);
    }

    /** Gives each endpoint of an inline loop a turn, and returns how much work there was. */
    public int poll() {
        return poll(Duration.ZERO);
    }

    /** Like {@link #poll()}, but idles once if there is no work, for at most {@code timeout}. */
    public int poll(Duration timeout) {
        long pointer = handle.enter();
        try {
            return Native.poll(pointer, Waits.slice(Waits.nanos(timeout)));
        } finally {
            handle.exit();
        }
    }

    @Override
    public void close() {
        handle.close();
    }
}
