package tickwire;

import java.time.Duration;
import java.util.Optional;
import java.util.concurrent.locks.ReentrantLock;
import java.util.function.BooleanSupplier;
import java.util.function.LongConsumer;
import java.util.function.LongFunction;
import java.util.function.LongUnaryOperator;

/** Guards a native object: one thread uses it at a time, and none after it is closed. */
final class Handle {
    /** The only thread that may use an inline object. Null if any may, under the lock. */
    private final Thread owner;
    private final ReentrantLock lock = new ReentrantLock(true);
    private long pointer;

    Handle(long pointer, boolean isInline) {
        this.pointer = pointer;
        this.owner = isInline ? Thread.currentThread() : null;
    }

    /** Opens an object on the shared background loop. */
    static Handle onSharedLoop(LongUnaryOperator open) {
        return new Handle(open.applyAsLong(0), false);
    }

    /** Opens an object from this one, under the same rule for threads. */
    Handle open(LongUnaryOperator open) {
        return new Handle(call(open::applyAsLong), owner != null);
    }

    /** Gives the pointer, which is good until {@link #exit} or until the application is called. */
    long enter() {
        acquire();
        if (pointer == 0) {
            exit();
            throw new IllegalStateException("the handle is closed");
        }
        return pointer;
    }

    private void acquire() {
        if (owner == null) {
            lock.lock();
        } else if (owner != Thread.currentThread()) {
            throw new IllegalStateException("an inline handle belongs to the thread " + owner.getName());
        }
    }

    void exit() {
        if (owner == null) {
            lock.unlock();
        }
    }

    /** Between {@link #enter} and {@link #exit}: whether a listener has left it open. */
    boolean isOpen() {
        return pointer != 0;
    }

    <T> T call(LongFunction<T> action) {
        long entered = enter();
        try {
            return action.apply(entered);
        } finally {
            exit();
        }
    }

    void run(LongConsumer action) {
        long entered = enter();
        try {
            action.accept(entered);
        } finally {
            exit();
        }
    }

    /** Like {@link #run}, but does nothing once the handle is closed. */
    void runIfOpen(LongConsumer action) {
        acquire();
        try {
            if (pointer != 0) {
                action.accept(pointer);
            }
        } finally {
            exit();
        }
    }

    long counter(String name) {
        return call(entered -> Native.counter(entered, name));
    }

    Optional<String> notice() {
        return Optional.ofNullable(call(Native::notice));
    }

    /** A native wait, which says whether its condition came true. */
    interface Condition {
        boolean await(long pointer, long nanos);
    }

    void await(Duration timeout, String what, Condition condition) {
        for (long left = Waits.nanos(timeout); ; left = Waits.after(left)) {
            long slice = Waits.slice(left);
            if (call(entered -> condition.await(entered, slice))) {
                return;
            } else if (Waits.isLast(left)) {
                throw new TickwireException(TickwireException.Kind.TIMED_OUT, "timed out waiting for " + what);
            }
        }
    }

    void close(BooleanSupplier hasFailed) {
        runIfOpen(closing -> {
            pointer = 0;
            Native.close(closing, hasFailed.getAsBoolean());
        });
    }

    void close() {
        close(() -> false);
    }
}
