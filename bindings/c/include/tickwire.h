// Tickwire: low-latency messaging for x86 Linux, with no daemon.
//
// The contract for every function:
// - A null pointer is refused with TW_MISUSE. Only a handler's context may be null.
// - Any other pointer is valid, a string is UTF-8, and a handle has not been closed.
// - A result goes to the last argument, and only with TW_OK. A failed open stores null.
// - Closing frees the handle, whatever the status, unless that is TW_MISUSE.
// - A handle serves one thread at a time. An inline loop and all that is opened on it stay on the
//   thread that made the loop.
// - A timeout is in nanoseconds, or TW_FOREVER. While a call waits, it polls its inline loop. With
//   a timeout of 0 it does not, so call tw_loop_poll yourself.
// - Lent text lasts until the same thread is next lent any.

#ifndef TICKWIRE_H
#define TICKWIRE_H

// Generated from bindings/c/src by cbindgen. Edit it there.

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

// A timeout that never passes.
#define TW_FOREVER -1

// Leaves a thread unpinned.
#define TW_ANY_CORE -1

// With no work, sleep in the kernel.
#define TW_IDLE_BLOCK 0

// With no work, spin for 50 microseconds, yield until 200 have passed, then sleep.
#define TW_IDLE_BACKOFF 1

// With no work, look again at once. The lowest latency, for a core of its own.
#define TW_IDLE_SPIN 2

// How a call went. After any status but `TW_OK`, `tw_last_error` says more.
typedef enum tw_status {
  // It worked.
  TW_OK = 0,
  // There is no room for the message yet. Nothing of it was sent.
  TW_WOULD_BLOCK = 1,
  // What was waited for did not happen in time.
  TW_TIMED_OUT = 2,
  // An argument is null or out of range, or the call is not allowed now. Nothing has changed.
  TW_MISUSE = 3,
  // A channel, topic, queue or pattern is badly written, or does not suit this host.
  TW_BAD_NAME = 4,
  // The connection was lost. Its `TW_DISCONNECTED` event lists what is in doubt.
  TW_CONNECTION_LOST = 5,
  // The request was not accepted, and trying again will not help by itself.
  TW_NOT_ACCEPTED = 6,
  // The operating system refused.
  TW_SYSTEM = 7,
  // The endpoint closed with messages that receivers had not confirmed.
  TW_UNCONFIRMED = 8,
  // The queue manager refused, for the reason that `tw_last_reason` gives.
  TW_QUEUE_MANAGER = 9,
  // A command of an MQSC script failed. The others took effect.
  TW_SCRIPT = 10,
  // A fault in the library. Close the handle.
  TW_PANIC = 11,
} tw_status;

// What happened.
typedef enum tw_event_kind {
  // The next message of a source.
  TW_MESSAGE = 0,
  // `count` messages from `sequence` on will never be delivered.
  TW_LOST = 1,
  // A source was heard for the first time, or again after it had vanished.
  TW_SOURCE_UP = 2,
  // A source closed, and all of it has been delivered or reported lost.
  TW_SOURCE_ENDED = 3,
  // A source fell silent without closing: what it sent last is unknown.
  TW_SOURCE_VANISHED = 4,
  // A connection opened.
  TW_CONNECTED = 5,
  // The peer does not serve the queue that `detail` names.
  TW_REFUSED = 6,
  // A connection is over, for the reason in `detail`. See `in_doubt`.
  TW_DISCONNECTED = 7,
} tw_event_kind;

// One end of reliable unicast: a listener with many peers, or a connection to one.
typedef struct tw_link tw_link;

// An event loop, which endpoints are opened on.
typedef struct tw_loop tw_loop;

// Publishes one topic, or several. By default the slowest subscriber sets the pace.
typedef struct tw_publisher tw_publisher;

// Sends on one named queue of one connection.
typedef struct tw_queue tw_queue;

// A connection to a queue manager. Outside a unit of work, each put and get commits itself.
typedef struct tw_session tw_session;

// Receives the topics that a pattern selects.
typedef struct tw_subscriber tw_subscriber;

// The sequence numbers from `start` up to, and without, `end`.
typedef struct tw_range {
  // The first.
  uint64_t start;
  // One more than the last.
  uint64_t end;
} tw_range;

// The messages of one queue that a lost peer did not confirm as processed. None is sent again.
typedef struct tw_in_doubt {
  // The queue.
  const char *queue;
  // These reached the peer, which may have processed them.
  struct tw_range received;
  // These were sent, and may have arrived and been processed.
  struct tw_range sent;
  // These never left whole, so the peer cannot have processed them.
  struct tw_range unsent;
} tw_in_doubt;

// One event. It, and all that it points to, is lent until the handler returns.
typedef struct tw_event {
  // What happened.
  enum tw_event_kind kind;
  // Whether the message has a `label`.
  bool has_label;
  // Whether a disconnect was the peer's own close, with all that it sent delivered.
  bool is_orderly;
  // The message's bytes, at any alignment.
  const void *data;
  // How many they are.
  size_t length;
  // The number of the message, of the first lost one, or of a new source's first.
  uint64_t sequence;
  // How many messages were lost, or how many entries `in_doubt` has.
  uint64_t count;
  // The label that the sender gave the message.
  uint64_t label;
  // Tells this source or peer from all others of the endpoint.
  uint64_t source;
  // On a link: the peer, for `tw_link_queue` and `tw_link_disconnect`.
  uint64_t peer;
  // The sender's or the connection's random number, which is new each time it opens.
  uint64_t session;
  // The topic or queue. In an event about a connection, what the peer calls itself.
  const char *name;
  // Where it sends from; empty for shared memory.
  const char *address;
  // See `TW_REFUSED` and `TW_DISCONNECTED`; otherwise empty.
  const char *detail;
  // After a disconnect: the `count` queues that have messages in doubt.
  const struct tw_in_doubt *in_doubt;
} tw_event;

// Takes one event, and returns whether it wants another from this call. It must not throw or jump.
typedef bool (*tw_handler)(void *context, const struct tw_event *event);

// Where a message goes. All zeros is the first topic, with no label.
typedef struct tw_route {
  // 0, or what `tw_publisher_add_topic` gave.
  uint32_t topic;
  // Whether `label` counts.
  bool has_label;
  // What subscribers can choose the message by.
  uint64_t label;
} tw_route;

// How far a queue's messages have come. Each field is the first sequence number that has not.
typedef struct tw_progress {
  // Confirmed as processed by the peer's application.
  uint64_t processed;
  // Confirmed as received by the peer.
  uint64_t received;
  // Sent, whole, at least once.
  uint64_t sent;
  // Accepted from the application.
  uint64_t accepted;
} tw_progress;

// A message id or a correlation id. All zeros stand for none.
typedef struct tw_id {
  // Any bytes.
  uint8_t bytes[24];
} tw_id;

// What travels with a message's body. For a put, start from all zeros, which asks for defaults.
typedef struct tw_descriptor {
  // Unique unless it is given.
  struct tw_id message_id;
  // Ties a reply to its request.
  struct tw_id correlation_id;
  // How many milliseconds the message has left to live; 0 for ever.
  uint64_t expiry_ms;
  // When it was put, in nanoseconds since 1970.
  uint64_t put_time_ns;
  // The queue on which the sender expects a reply, or null.
  const char *reply_to;
  // Who put it, or null.
  const char *user;
  // The program that put it, or null.
  const char *application;
  // The application's own fields as a JSON object of strings, numbers and booleans, or null.
  const char *properties;
  // From 0 to 9. It is carried for the application; queues are always first in, first out.
  uint8_t priority;
  // Whether it outlasts a power cut. It also does on any queue with `DEFPSIST(YES)`.
  bool persistent;
} tw_descriptor;

// Which messages a get takes. All zeros takes the oldest one, with no wait.
typedef struct tw_get {
  // At most this many; 0 is 1.
  size_t limit;
  // How long to wait for the first.
  int64_t timeout_ns;
  // Only those with this message id.
  struct tw_id message_id;
  // Only those with this correlation id.
  struct tw_id correlation_id;
  // Whether to decode each message's descriptor, which allocates.
  bool with_descriptor;
} tw_get;

// A message of a queue. It, and all that it points to, is lent until the handler returns.
typedef struct tw_queued {
  // The body, at any alignment.
  const void *data;
  // How many bytes it has.
  size_t length;
  // How often the message was got and then backed out.
  uint16_t backout_count;
  // Null unless it was asked for.
  const struct tw_descriptor *descriptor;
} tw_queued;

// Takes one message, and returns whether it wants another from this call. It must not throw or
// jump, nor use the session.
typedef bool (*tw_queued_handler)(void *context, const struct tw_queued *message);

#ifdef __cplusplus
extern "C" {
#endif // __cplusplus

// Starts a loop on a thread of its own, which repairs and answers while the application is busy.
// `core` pins that thread, unless it is `TW_ANY_CORE`.
enum tw_status tw_loop_background(int32_t idling, int32_t core, struct tw_loop **result);

// Makes a loop that the calling thread polls, with no hop. It and its endpoints stay on this
// thread, which `core` pins unless it is `TW_ANY_CORE`.
enum tw_status tw_loop_inline(int32_t idling, int32_t core, struct tw_loop **result);

// Gives each endpoint of an inline loop a turn, and tells how much work there was. With none, it
// idles once, for at most the timeout. Events that were left unread do not end that wait.
enum tw_status tw_loop_poll(const struct tw_loop *event_loop, int64_t timeout_ns, size_t *result);

// For running inside another loop: the descriptor that is readable when there may be work.
enum tw_status tw_loop_descriptor(const struct tw_loop *event_loop, int *result);

// For running inside another loop, once a poll has found no work: how many nanoseconds it may
// sleep on the descriptor, or `TW_FOREVER`. Not for `TW_IDLE_SPIN`.
enum tw_status tw_loop_prepare_to_sleep(const struct tw_loop *event_loop, int64_t *result);

// Frees the handle. The loop itself lasts until its last endpoint closes.
enum tw_status tw_loop_close(struct tw_loop *event_loop);

// Listens on `channel`, and serves the queues that `pattern` selects; `#` is all of them.
enum tw_status tw_link_listen(const struct tw_loop *event_loop,
                              const char *channel,
                              const char *pattern,
                              struct tw_link **result);

// Dials `channel`, and again whenever the connection is lost. On a background loop it waits for
// the first answer. Inline it returns at once, and sends wait for the answer instead.
enum tw_status tw_link_connect(const struct tw_loop *event_loop,
                               const char *channel,
                               struct tw_link **result);

// Opens the outgoing queue called `name`. A listener names an event's `peer`, and a connection 0.
enum tw_status tw_link_queue(const struct tw_link *link,
                             uint64_t peer,
                             const char *name,
                             struct tw_queue **result);

// Lends up to `limit` events to `handler`, and tells how many there were. It waits only for the
// first. The handler may do anything but receive on this link or close it. Unless the channel
// says `ack=manual`, a message counts as processed once the next event is asked for.
enum tw_status tw_link_receive(const struct tw_link *link,
                               tw_handler handler,
                               void *context,
                               size_t limit,
                               int64_t timeout_ns,
                               size_t *result);

// With `ack=manual`: says that an event's message, and its source's earlier ones, are processed.
enum tw_status tw_link_mark_processed(const struct tw_link *link,
                                      uint64_t source,
                                      uint64_t sequence);

// Ends a listener's connection to `peer` now. Its `TW_DISCONNECTED` event follows.
enum tw_status tw_link_disconnect(const struct tw_link *link, uint64_t peer);

// The number of this end's port, which is how to learn the one that port 0 chose.
enum tw_status tw_link_port(const struct tw_link *link, uint16_t *result);

// Reads a running total by its name, such as `messages_sent` or `nacks_sent`.
enum tw_status tw_link_counter(const struct tw_link *link, const char *name, uint64_t *result);

// Takes the oldest notice, as lent text, or null if there is none.
enum tw_status tw_link_notice(const struct tw_link *link, const char **result);

// Waits until peers have processed everything or `close-timeout` passes, disconnects, and frees
// the handle. After `TW_UNCONFIRMED`, `tw_last_error` lists what is in doubt.
enum tw_status tw_link_close(struct tw_link *link);

// Closes at once after a failure. Peers learn that the connection was given up, and the latest
// message is not marked as processed.
enum tw_status tw_link_abort(struct tw_link *link);

// Opens a publisher of `topic` on `channel`.
enum tw_status tw_publisher_open(const struct tw_loop *event_loop,
                                 const char *channel,
                                 const char *topic,
                                 struct tw_publisher **result);

// Opens another topic, with its own sequence numbers, and gives its number.
enum tw_status tw_publisher_add_topic(const struct tw_publisher *publisher,
                                      const char *topic,
                                      uint32_t *result);

// Sends a message on the first topic, and gives its sequence number. If subscribers are still
// behind after the timeout, the status is `TW_WOULD_BLOCK`.
enum tw_status tw_publisher_send(const struct tw_publisher *publisher,
                                 const void *data,
                                 size_t length,
                                 int64_t timeout_ns,
                                 uint64_t *result);

// Like `tw_publisher_send`, on any topic and with or without a label.
enum tw_status tw_publisher_send_to(const struct tw_publisher *publisher,
                                    struct tw_route route,
                                    const void *data,
                                    size_t length,
                                    int64_t timeout_ns,
                                    uint64_t *result);

// Lends the place for a message of `length` bytes, at any alignment. Fill all of it, then commit
// or cancel soon: until then the publisher takes no other call, and an inline loop passes it by.
enum tw_status tw_publisher_claim(const struct tw_publisher *publisher,
                                  struct tw_route route,
                                  size_t length,
                                  int64_t timeout_ns,
                                  void **result);

// Accepts the claimed message, and gives its sequence number.
enum tw_status tw_publisher_commit(const struct tw_publisher *publisher, uint64_t *result);

// Gives the claim up, if there is one. Nothing is sent.
enum tw_status tw_publisher_cancel(const struct tw_publisher *publisher);

// Inline: sends what has been accepted now, rather than with the next poll.
enum tw_status tw_publisher_flush(const struct tw_publisher *publisher);

// Makes the topic's next message the start for subscribers that open with `from=mark`.
enum tw_status tw_publisher_mark(const struct tw_publisher *publisher, uint32_t topic);

// Waits until every topic has `count` subscribers.
enum tw_status tw_publisher_wait_for_subscribers(const struct tw_publisher *publisher,
                                                 size_t count,
                                                 int64_t timeout_ns);

// Waits until `count` subscribers, or all if it is 0, have received these messages of the topic.
enum tw_status tw_publisher_wait_until_confirmed(const struct tw_publisher *publisher,
                                                 uint32_t topic,
                                                 struct tw_range sequences,
                                                 size_t count,
                                                 int64_t timeout_ns);

// Accepts no more messages, and waits until closing would wait for nothing. Unlike closing, it
// keeps the other endpoints of an inline loop running meanwhile.
enum tw_status tw_publisher_end(const struct tw_publisher *publisher, int64_t timeout_ns);

// Reads a running total by its name, such as `messages_sent` or `nacks_sent`.
enum tw_status tw_publisher_counter(const struct tw_publisher *publisher,
                                    const char *name,
                                    uint64_t *result);

// Takes the oldest notice, as lent text, or null if there is none.
enum tw_status tw_publisher_notice(const struct tw_publisher *publisher, const char **result);

// Ends, repairs until subscribers have confirmed everything or `close-timeout` passes, and frees
// the handle. After `TW_UNCONFIRMED`, `tw_last_error` lists the rest.
enum tw_status tw_publisher_close(struct tw_publisher *publisher);

// Closes at once after a failure: subscribers see the source vanish rather than take it for whole.
enum tw_status tw_publisher_abort(struct tw_publisher *publisher);

// Sends a message, and gives its sequence number. If the peer is still behind after the timeout,
// the status is `TW_WOULD_BLOCK`.
enum tw_status tw_queue_send(const struct tw_queue *queue,
                             const void *data,
                             size_t length,
                             int64_t timeout_ns,
                             uint64_t *result);

// Like `tw_publisher_claim`. Inline, the claim holds the whole link.
enum tw_status tw_queue_claim(const struct tw_queue *queue,
                              size_t length,
                              int64_t timeout_ns,
                              void **result);

// Accepts the claimed message, and gives its sequence number.
enum tw_status tw_queue_commit(const struct tw_queue *queue, uint64_t *result);

// Gives the claim up, if there is one. Nothing is sent.
enum tw_status tw_queue_cancel(const struct tw_queue *queue);

// Inline: sends what the link has accepted now, rather than with the next poll.
enum tw_status tw_queue_flush(const struct tw_queue *queue);

// Tells how many of the messages the peer has received and processed.
enum tw_status tw_queue_progress(const struct tw_queue *queue, struct tw_progress *result);

// Waits until the peer's application has processed all that was sent so far.
enum tw_status tw_queue_wait_until_processed(const struct tw_queue *queue, int64_t timeout_ns);

// Frees the handle, before or after its link. What was sent on it is still delivered.
enum tw_status tw_queue_close(struct tw_queue *queue);

// Runs an MQSC script on the queue manager in `directory`, which it makes if there is none. It
// gives the answers as lent text. After `TW_SCRIPT`, `tw_last_error` has them instead.
enum tw_status tw_mqsc(const char *directory, const char *script, const char **result);

// Connects to the queue manager in `directory`.
enum tw_status tw_session_open(const char *directory, struct tw_session **result);

// Opens a queue, and gives its number in this session. A model queue makes a new queue.
enum tw_status tw_session_open_queue(const struct tw_session *session,
                                     const char *name,
                                     uint64_t *result);

// The name under which a queue was opened or made, as lent text.
enum tw_status tw_session_queue_name(const struct tw_session *session,
                                     uint64_t queue,
                                     const char **result);

// How many messages a queue holds, counting those in unfinished units of work.
enum tw_status tw_session_depth(const struct tw_session *session, uint64_t queue, uint64_t *result);

// Lets go of a queue, and deletes it if it is a temporary queue of this session.
enum tw_status tw_session_close_queue(const struct tw_session *session, uint64_t queue);

// Puts a message, and gives its id.
enum tw_status tw_session_put(const struct tw_session *session,
                              uint64_t queue,
                              const void *data,
                              size_t length,
                              struct tw_id *result);

// Puts a message with a descriptor, and gives its id.
enum tw_status tw_session_put_with(const struct tw_session *session,
                                   uint64_t queue,
                                   const struct tw_descriptor *descriptor,
                                   const void *data,
                                   size_t length,
                                   struct tw_id *result);

// Gets messages, lends each to `handler` where it lies, and tells how many the handler saw.
// Outside a unit of work they leave the queue when this returns.
enum tw_status tw_session_get(const struct tw_session *session,
                              uint64_t queue,
                              const struct tw_get *options,
                              tw_queued_handler handler,
                              void *context,
                              size_t *result);

// Shows `handler` the queue's messages with their descriptors, and leaves them there.
enum tw_status tw_session_browse(const struct tw_session *session,
                                 uint64_t queue,
                                 tw_queued_handler handler,
                                 void *context);

// Begins a unit of work. Its puts stay hidden, and its gets stay in their queues, until it ends.
enum tw_status tw_session_begin(const struct tw_session *session);

// Makes the unit's puts visible and removes the messages that it got, in one atomic step.
enum tw_status tw_session_commit(const struct tw_session *session);

// Undoes the unit's puts, and returns the messages that it got with their backout counts raised.
enum tw_status tw_session_back_out(const struct tw_session *session);

// Backs out what is not committed, deletes the session's temporary queues, and frees the handle.
enum tw_status tw_session_close(struct tw_session *session);

// What this thread's latest failed call tried, why it failed and what to do, as lent text.
const char *tw_last_error(void);

// The IBM MQ reason code of this thread's latest failure, such as 2053 for a full queue. It is 0
// unless the status was `TW_QUEUE_MANAGER`.
uint16_t tw_last_reason(void);

// Subscribes to the topics on `channel` that `pattern` selects. `/` separates levels, `+` is one
// level, and `#` is any number of them.
enum tw_status tw_subscriber_open(const struct tw_loop *event_loop,
                                  const char *channel,
                                  const char *pattern,
                                  struct tw_subscriber **result);

// Subscribes to the same topics on another channel too.
enum tw_status tw_subscriber_add_channel(const struct tw_subscriber *subscriber,
                                         const char *channel);

// Of the labelled messages that arrive from now on, delivers those with one of `count` labels.
enum tw_status tw_subscriber_select_labels(const struct tw_subscriber *subscriber,
                                           const uint64_t *labels,
                                           size_t count);

// Of the labelled messages that arrive from now on, delivers those that share a bit with `mask`.
enum tw_status tw_subscriber_select_bits(const struct tw_subscriber *subscriber, uint64_t mask);

// Lends up to `limit` events to `handler`, with no copy, and tells how many there were. It waits
// only for the first. The handler may use any handle but this subscriber.
enum tw_status tw_subscriber_receive(const struct tw_subscriber *subscriber,
                                     tw_handler handler,
                                     void *context,
                                     size_t limit,
                                     int64_t timeout_ns,
                                     size_t *result);

// Reads a running total by its name, such as `messages_sent` or `nacks_sent`.
enum tw_status tw_subscriber_counter(const struct tw_subscriber *subscriber,
                                     const char *name,
                                     uint64_t *result);

// Takes the oldest notice, as lent text, or null if there is none.
enum tw_status tw_subscriber_notice(const struct tw_subscriber *subscriber, const char **result);

// Tells the publishers to stop waiting for this subscriber, and frees the handle.
enum tw_status tw_subscriber_close(struct tw_subscriber *subscriber);

#ifdef __cplusplus
}  // extern "C"
#endif  // __cplusplus

#endif  /* TICKWIRE_H */
