package tickwire;

import java.util.Optional;

/** What publishers, subscribers and links have in common. */
public interface Endpoint extends AutoCloseable {
    /** Reads a running total by its name, such as {@code messages_sent} or {@code nacks_sent}. */
    long counter(String name);

    /** Takes the oldest notice, such as that a subscriber was dropped. */
    Optional<String> notice();

    /** Closes the endpoint. Closing it again does nothing. */
    @Override
    void close();
}
