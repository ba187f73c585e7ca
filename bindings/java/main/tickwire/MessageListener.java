package tickwire;

/** What the listeners of topics and links have in common. */
public interface MessageListener {
    /** The next message of a source, which is lent until this returns. */
    void onMessage(Message message);
}
