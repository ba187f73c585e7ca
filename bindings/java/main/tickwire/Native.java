package tickwire;

import java.io.IOException;
import java.io.InputStream;
import java.io.UncheckedIOException;
import java.nio.ByteBuffer;
import java.nio.file.Files;
import java.nio.file.Path;

/** The methods of the native library. Only a {@link Handle} may vouch for a {@code handle}. */
final class Native {
    /** What a send returns in place of a sequence number if there is no room. */
    static final long NO_ROOM = -1;

    private static final int MISUSE = 3;

    static {
        String name = "/native/" + System.getProperty("os.name") + "-" + System.getProperty("os.arch")
                + "/libtickwire_jni.so";
        try (InputStream library = Native.class.getResourceAsStream(name)) {
            if (library == null) {
                throw new UnsatisfiedLinkError("this jar has no " + name + ": build it on this platform");
            }
            // The directory is its owner's alone, so nobody can swap the file before it is loaded.
            Path directory = Files.createTempDirectory("tickwire");
            Path file = directory.resolve("libtickwire_jni.so");
            try {
                Files.copy(library, file);
                System.load(file.toAbsolutePath().toString());
            } finally {
                Files.deleteIfExists(file);
                Files.delete(directory);
            }
        } catch (IOException cause) {
            throw new UncheckedIOException("cannot unpack " + name + ": check java.io.tmpdir", cause);
        }
    }

    private Native() {}

    /** The native library calls this to make the exception for an error. */
    static RuntimeException failure(int kind, int reason, String message) {
        TickwireException.Kind known = switch (kind) {
            case 2 -> TickwireException.Kind.TIMED_OUT;
            case 4 -> TickwireException.Kind.BAD_NAME;
            case 5 -> TickwireException.Kind.CONNECTION_LOST;
            case 7 -> TickwireException.Kind.SYSTEM;
            case 8 -> TickwireException.Kind.UNCONFIRMED;
            case 9 -> TickwireException.Kind.QUEUE_MANAGER;
            case 10 -> TickwireException.Kind.SCRIPT;
            case 11 -> TickwireException.Kind.PANIC;
            default -> TickwireException.Kind.NOT_ACCEPTED;
        };
        return kind == MISUSE ? new IllegalStateException(message) : new TickwireException(known, reason, message);
    }

    static native long address(ByteBuffer direct);
    static native void close(long handle, boolean hasFailed);
    static native long counter(long handle, String name);
    static native String notice(long handle);

    static native long openLoop(boolean isInline, int idle, int core);
    static native int poll(long handle, long nanos);

    static native long openPublisher(long loop, String channel, String topic);
    static native int addTopic(long handle, String name);
    static native long send(long handle, int topic, long address, int length, long nanos);
    static native long sendLabelled(long handle, int topic, long label, long address, int length, long nanos);
    static native void flush(long handle);
    static native void mark(long handle, int topic);
    static native boolean awaitSubscribers(long handle, int count, long nanos);
    static native boolean awaitConfirmed(long handle, int topic, long start, long end, int count, long nanos);
    static native boolean end(long handle, long nanos);

    static native long openSubscriber(long loop, String channel, String pattern);
    static native void addChannel(long handle, String channel);
    static native void selectLabels(long handle, long[] labels);
    static native void selectBits(long handle, long mask);
    static native int receive(long handle, int limit, long nanos, long address, int capacity);
    static native int collect(long handle, long address, int capacity);

    static native long listen(long loop, String channel, String pattern);
    static native long connect(long loop, String channel);
    static native long openQueue(long handle, long peer, String name);
    static native void markProcessed(long handle, long source, long sequence);
    static native void disconnect(long handle, long peer);
    static native int port(long handle);
    static native void progress(long handle, long[] result);
    static native boolean awaitProcessed(long handle, long nanos);

    static native String mqsc(String directory, String script);
    static native long openSession(String directory);
    static native long openManagedQueue(long handle, String name);
    static native String queueName(long handle, long queue);
    static native void closeManagedQueue(long handle, long queue);
    static native long depth(long handle, long queue);
    static native void put(long handle, long queue, long address, int length);
    static native String putWith(long handle, long queue, String[] fields, long address, int length);
    static native int getBody(long handle, long queue, long nanos, long address, int capacity);
    static native int get(long handle, long queue, String correlationId, long nanos, long address, int capacity);
    static native int browse(long handle, long queue, int limit, long address, int capacity);
    static native void begin(long handle);
    static native void commit(long handle);
    static native void backOut(long handle);
}
