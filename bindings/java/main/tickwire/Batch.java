package tickwire;

import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.charset.StandardCharsets;

/** The buffer that native code copies events into, and the place up to which they have been read. */
final class Batch {
    private ByteBuffer bytes;
    private ByteBuffer view;
    private long address;
    private int position;
    private int end;

    Batch() {
        allocate(32 << 10);
    }

    private void allocate(int capacity) {
        ByteBuffer larger = ByteBuffer.allocateDirect(capacity).order(ByteOrder.nativeOrder());
        view = larger.asReadOnlyBuffer();
        address = Native.address(larger);
        bytes = larger;
    }

    long address() {
        return address;
    }

    int capacity() {
        return bytes.capacity();
    }

    /** Native code has made a batch of this length, and has copied it here if it fitted. */
    void filled(int length) {
        position = 0;
        end = length;
    }

    /** Whether there is more to read. A batch that did not fit is fetched first. */
    boolean hasMore(long handle) {
        if (end > capacity()) {
            allocate(Math.max(end, capacity() * 2));
            Native.collect(handle, address, capacity());
        }
        return position < end;
    }

    long number() {
        position += Long.BYTES;
        return bytes.getLong(position - Long.BYTES);
    }

    Range range() {
        return new Range(number(), number());
    }

    /** The next run of bytes, through the one view that is lent to the application each time. */
    ByteBuffer lend() {
        int length = (int) number();
        position += length;
        return view.limit(position).position(position - length).order(ByteOrder.BIG_ENDIAN);
    }

    byte[] copy() {
        ByteBuffer run = lend();
        byte[] copy = new byte[run.remaining()];
        run.get(copy);
        return copy;
    }

    String text() {
        return new String(copy(), StandardCharsets.UTF_8);
    }
}
