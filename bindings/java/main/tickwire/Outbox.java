package tickwire;

import java.nio.ByteBuffer;

/** Shows native code the remaining bytes of an application's buffer. */
final class Outbox {
    /** The latest direct buffer. Holding it keeps its memory alive, and saves asking for its address. */
    private ByteBuffer direct;
    private long base;
    private ByteBuffer staging = ByteBuffer.allocateDirect(0);
    private int length;

    /** Where the bytes are, until the next call. Those of a heap buffer are copied. */
    long addressOf(ByteBuffer message) {
        // Each is read once, so that a thread which moves them cannot take us out of bounds.
        int position = message.position();
        length = Math.max(0, message.limit() - position);
        if (message.isDirect()) {
            return baseOf(message) + position;
        }
        if (staging.capacity() < length) {
            staging = ByteBuffer.allocateDirect(Math.max(length, staging.capacity() * 2));
        }
        return length == 0 ? 0 : baseOf(staging.put(0, message, position, length));
    }

    /** How many bytes the latest address has. */
    int length() {
        return length;
    }

    private long baseOf(ByteBuffer buffer) {
        if (buffer != direct) {
            base = buffer.capacity() == 0 ? 0 : Native.address(buffer);
            direct = buffer;
        }
        return base;
    }
}
