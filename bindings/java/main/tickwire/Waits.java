package tickwire;

import java.time.Duration;
import java.util.concurrent.TimeUnit;

/** Cuts a wait into slices, between which it can be interrupted and others can use the handle. */
final class Waits {
    static final long FOREVER = Long.MAX_VALUE;

    private static final long SLICE = 10_000_000;

    private Waits() {}

    static long nanos(Duration timeout) {
        return Math.max(0, TimeUnit.NANOSECONDS.convert(timeout));
    }

    static long slice(long left) {
        return Math.min(left, SLICE);
    }

    static boolean isLast(long left) {
        return left <= SLICE;
    }

    /** What is left after one more slice has run out. */
    static long after(long left) {
        if (Thread.currentThread().isInterrupted()) {
            throw new TickwireException(TickwireException.Kind.INTERRUPTED, "the wait was interrupted");
        }
        return left - SLICE;
    }
}
