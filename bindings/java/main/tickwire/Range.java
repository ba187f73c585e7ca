package tickwire;

/**
 * A run of sequence numbers.
 *
 * @param start the first
 * @param end one more than the last
 */
public record Range(long start, long end) {}
