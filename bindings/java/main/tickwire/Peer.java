package tickwire;

/**
 * The other end of one connection.
 *
 * @param id tells it from all others of its link
 * @param name what it calls itself; empty if it gave no name
 * @param address where it has proven that it receives
 * @param session the connection's random number, which is new each time it opens
 */
public record Peer(long id, String name, String address, long session) {}
