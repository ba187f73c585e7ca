/**
 * Low-latency messaging for x86 Linux, with no daemon.
 *
 * <p>{@link tickwire.Publisher} and {@link tickwire.Subscriber} carry topics, a {@link tickwire.Link}
 * carries queues between two programs, and a {@link tickwire.Session} uses a queue manager.
 *
 * <p>Any thread may use or close a handle, and calls on it take turns. The exception is an inline
 * {@link tickwire.EventLoop}: it and all that is opened on it belong to the thread that made it.
 * A call on a closed handle, or from the wrong thread, throws {@link IllegalStateException}. Any
 * other failure is a {@link tickwire.TickwireException}. An interrupt ends a wait for room, for an
 * event or for a confirmation.
 */
package tickwire;
