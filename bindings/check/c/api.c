// Tests the C API, on both kinds of loop: api SHM_CHANNEL MULTICAST_CHANNEL DIRECTORY
#include "check.h"
#include <poll.h>
#include <string.h>

#define PATIENCE (60 * SECONDS)
#define EXPECT(condition) expect(condition, __LINE__, #condition)
#define OK(call) EXPECT((call) == TW_OK)
#define FAILS(call, status, words) EXPECT((call) == (status) && strstr(tw_last_error(), words))

static void expect(bool holds, int line, const char *condition) {
    if (!holds) {
        fprintf(stderr, "line %d: not so: %s\nlast error: %s\n", line, condition, tw_last_error());
        exit(1);
    }
}

// The latest event, with copies of what it lent.
typedef struct {
    tw_event event;
    char name[32], text[32];
    tw_in_doubt in_doubt;
    bool is_uniform;
} kept;

static bool keep(void *context, const tw_event *event) {
    kept *it = (kept *)context;
    const char *data = (const char *)event->data;
    it->event = *event;
    snprintf(it->name, sizeof it->name, "%s", event->name);
    if (event->kind == TW_MESSAGE) {
        snprintf(it->text, sizeof it->text, "%.*s", event->length < 31 ? (int)event->length : 31, data);
        it->is_uniform = event->length < 2 || memcmp(data, data + 1, event->length - 1) == 0;
    } else {
        snprintf(it->text, sizeof it->text, "%s", event->detail);
    }
    if (event->kind == TW_DISCONNECTED && event->count > 0) {
        it->in_doubt = event->in_doubt[0];
    }
    return false;
}

static kept next_of_topic(tw_subscriber *subscriber, tw_event_kind kind) {
    kept it;
    size_t count;
    OK(tw_subscriber_receive(subscriber, keep, &it, 100, PATIENCE, &count));
    EXPECT(count == 1 && it.event.kind == kind);
    return it;
}

static kept next_of_link(tw_link *link, tw_event_kind kind) {
    kept it;
    size_t count;
    OK(tw_link_receive(link, keep, &it, 100, PATIENCE, &count));
    EXPECT(count == 1 && it.event.kind == kind);
    return it;
}

static void bad_arguments(tw_loop *loop, const char *channel) {
    tw_publisher *publisher;
    tw_loop *other;
    uint64_t number;
    tw_route nowhere = {7, false, 0};
    FAILS(tw_loop_inline(9, TW_ANY_CORE, &other), TW_MISUSE, "idling");
    FAILS(tw_publisher_open(loop, NULL, "a", &publisher), TW_MISUSE, "`channel` is null");
    FAILS(tw_publisher_open(loop, channel, "\xff", &publisher), TW_MISUSE, "UTF-8");
    FAILS(tw_publisher_open(loop, "rmm://239.1.1.1:1?ifase=lo", "a", &publisher), TW_BAD_NAME, "iface");
    EXPECT(publisher == NULL);
    OK(tw_publisher_open(loop, channel, "a", &publisher));
    FAILS(tw_publisher_send(publisher, NULL, 1, 0, &number), TW_MISUSE, "`data` is null");
    FAILS(tw_publisher_send(publisher, "x", 1, 0, NULL), TW_MISUSE, "`result` is null");
    FAILS(tw_publisher_send(publisher, "x", (size_t)-1, 0, &number), TW_MISUSE, "negative");
    FAILS(tw_publisher_send_to(publisher, nowhere, "x", 1, 0, &number), TW_MISUSE, "no topic 7");
    FAILS(tw_publisher_commit(publisher, &number), TW_MISUSE, "claim");
    FAILS(tw_publisher_counter(publisher, "sent", &number), TW_MISUSE, "messages_sent");
    FAILS(tw_publisher_wait_for_subscribers(publisher, 1, 1000), TW_TIMED_OUT, "1 subscribers");
    OK(tw_publisher_counter(publisher, "messages_sent", &number));
    EXPECT(number == 0);
    OK(tw_publisher_close(publisher));
}

static bool close_own_subscriber(void *subscriber, const tw_event *event) {
    EXPECT(event->kind == TW_MESSAGE);
    FAILS(tw_subscriber_close((tw_subscriber *)subscriber), TW_MISUSE, "handler");
    return true;
}

// The sizes cross frames, and their sum wraps every ring.
static void claims(tw_publisher *publisher, tw_subscriber *subscriber) {
    tw_route first = {0, false, 0};
    void *place;
    uint64_t sequence;
    for (size_t turn = 0; turn < 300; turn++) {
        size_t length = turn % 3 ? turn * 7 : turn * 1500;
        char letter = (char)('a' + turn % 26);
        OK(tw_publisher_claim(publisher, first, 50, PATIENCE, &place));
        OK(tw_publisher_cancel(publisher));
        OK(tw_publisher_claim(publisher, first, length, PATIENCE, &place));
        memset(place, letter, length);
        FAILS(tw_publisher_send(publisher, "x", 1, 0, &sequence), TW_MISUSE, "claim is open");
        OK(tw_publisher_commit(publisher, &sequence));
        kept it = next_of_topic(subscriber, TW_MESSAGE);
        EXPECT(it.event.sequence == sequence && it.event.length == length && it.is_uniform);
        EXPECT(length == 0 || it.text[0] == letter);
    }
    FAILS(tw_publisher_claim(publisher, first, 1 << 30, 0, &place), TW_NOT_ACCEPTED, "too large");
}

static void topics(tw_loop *loop, const char *channel) {
    tw_subscriber *subscriber;
    tw_publisher *publisher;
    uint64_t sequence, wanted = 5;
    size_t count;
    OK(tw_subscriber_open(loop, channel, "prices/#", &subscriber));
    OK(tw_subscriber_select_labels(subscriber, &wanted, 1));
    OK(tw_publisher_open(loop, channel, "prices/eur", &publisher));
    kept up = next_of_topic(subscriber, TW_SOURCE_UP);
    OK(tw_publisher_wait_for_subscribers(publisher, 1, PATIENCE));
    claims(publisher, subscriber);

    tw_route unwanted = {0, true, 4}, labelled = {0, true, 5};
    OK(tw_publisher_send_to(publisher, unwanted, "no", 2, PATIENCE, &sequence));
    OK(tw_publisher_send_to(publisher, labelled, "yes", 3, PATIENCE, &sequence));
    kept it = next_of_topic(subscriber, TW_MESSAGE);
    EXPECT(!strcmp(it.text, "yes") && it.event.has_label && it.event.label == 5);
    EXPECT(!strcmp(it.name, "prices/eur") && it.event.source == up.event.source);

    OK(tw_publisher_send(publisher, "x", 1, PATIENCE, &sequence));
    OK(tw_subscriber_receive(subscriber, close_own_subscriber, subscriber, 9, PATIENCE, &count));
    EXPECT(count == 1);
    tw_range all = {0, sequence + 1};
    OK(tw_publisher_wait_until_confirmed(publisher, 0, all, 0, PATIENCE));
    tw_status ended = tw_publisher_end(publisher, 0);
    EXPECT(ended == TW_OK || ended == TW_TIMED_OUT);
    next_of_topic(subscriber, TW_SOURCE_ENDED);
    OK(tw_publisher_end(publisher, PATIENCE));
    OK(tw_publisher_close(publisher));
    OK(tw_subscriber_close(subscriber));
}

static void links(tw_loop *loop) {
    tw_link *server, *client;
    tw_queue *orders, *unserved;
    uint16_t port;
    uint64_t sequence;
    char channel[64];
    OK(tw_link_listen(loop, "rum://127.0.0.1:0?ack=manual", "orders", &server));
    OK(tw_link_port(server, &port));
    snprintf(channel, sizeof channel, "rum://127.0.0.1:%u", (unsigned)port);
    OK(tw_link_connect(loop, channel, &client));
    next_of_link(client, TW_CONNECTED);
    uint64_t peer = next_of_link(server, TW_CONNECTED).event.peer;

    OK(tw_link_queue(client, 0, "orders", &orders));
    OK(tw_queue_send(orders, "buy", 3, PATIENCE, &sequence));
    kept order = next_of_link(server, TW_MESSAGE);
    EXPECT(!strcmp(order.text, "buy") && !strcmp(order.name, "orders") && order.event.peer == peer);
    FAILS(tw_queue_wait_until_processed(orders, SECONDS / 50), TW_TIMED_OUT, "confirm");
    OK(tw_link_mark_processed(server, order.event.source, order.event.sequence));
    OK(tw_queue_wait_until_processed(orders, PATIENCE));

    OK(tw_queue_send(orders, "sell", 4, PATIENCE, &sequence));
    next_of_link(server, TW_MESSAGE);
    OK(tw_link_queue(client, 0, "other", &unserved));
    EXPECT(!strcmp(next_of_link(client, TW_REFUSED).text, "other"));
    FAILS(tw_queue_send(unserved, "x", 1, 0, &order.event.sequence), TW_NOT_ACCEPTED, "serve");
    OK(tw_queue_close(unserved));

    OK(tw_link_disconnect(server, peer));
    next_of_link(server, TW_DISCONNECTED);
    FAILS(tw_link_queue(server, peer, "fills", &unserved), TW_CONNECTION_LOST, "lost");
    kept over = next_of_link(client, TW_DISCONNECTED);
    EXPECT(over.event.count == 1 && over.in_doubt.received.start == sequence);
    EXPECT(over.in_doubt.unsent.end == sequence + 1);
    OK(tw_link_close(client));
    EXPECT(tw_queue_send(orders, "late", 4, 0, &sequence) != TW_OK);
    OK(tw_queue_close(orders));
    OK(tw_link_abort(server));
}

// The application's own poll drives the loop.
static void inside_another_loop(tw_loop *loop, const char *channel) {
    tw_subscriber *subscriber;
    tw_publisher *publisher;
    struct pollfd watched = {-1, POLLIN, 0};
    OK(tw_loop_descriptor(loop, &watched.fd));
    OK(tw_subscriber_open(loop, channel, "#", &subscriber));
    OK(tw_publisher_open(loop, channel, "a", &publisher));
    kept it;
    for (size_t work, count = 0; count == 0;) {
        int64_t nanos;
        OK(tw_loop_poll(loop, 0, &work));
        OK(tw_subscriber_receive(subscriber, keep, &it, 1, 0, &count));
        if (work + count == 0) {
            OK(tw_loop_prepare_to_sleep(loop, &nanos));
            poll(&watched, 1, nanos == TW_FOREVER ? -1 : (int)(nanos / 1000000 + 1));
        }
    }
    EXPECT(it.event.kind == TW_SOURCE_UP);
    OK(tw_publisher_abort(publisher));
    next_of_topic(subscriber, TW_SOURCE_VANISHED);
    OK(tw_subscriber_close(subscriber));
}

static bool expect_described(void *backouts, const tw_queued *message) {
    const tw_descriptor *it = message->descriptor;
    EXPECT(message->length == 3 && !memcmp(message->data, "two", 3));
    EXPECT(message->backout_count == *(int *)backouts && it->correlation_id.bytes[0] == 7 && it->persistent);
    EXPECT(!strcmp(it->reply_to, "B") && !strcmp(it->properties, "{\"lot\":100}") && it->put_time_ns > 0);
    return true;
}

static bool expect_one_and_stop(void *context, const tw_queued *message) {
    EXPECT(!context && !message->descriptor && !memcmp(message->data, "one", 3));
    return false;
}

static void queues(const char *directory) {
    const char *answers;
    tw_session *session;
    uint64_t queue, depth;
    size_t count;
    tw_id id;
    FAILS(tw_mqsc(directory, "DEFINE QLOCAL(A) MAXDEPTH(2); DEFIN", &answers), TW_SCRIPT, "DEFIN");
    OK(tw_session_open(directory, &session));
    FAILS(tw_session_open_queue(session, "NONE", &queue), TW_QUEUE_MANAGER, "NONE");
    EXPECT(tw_last_reason() == 2085);
    OK(tw_session_open_queue(session, "A", &queue));

    tw_descriptor descriptor;
    memset(&descriptor, 0, sizeof descriptor);
    descriptor.correlation_id.bytes[0] = 7;
    descriptor.reply_to = "B";
    descriptor.persistent = true;
    descriptor.properties = "{\"lot\": 100}";
    OK(tw_session_put(session, queue, "one", 3, &id));
    OK(tw_session_put_with(session, queue, &descriptor, "two", 3, &id));
    EXPECT(tw_session_put(session, queue, "three", 5, &id) == TW_QUEUE_MANAGER && tw_last_reason() == 2053);

    tw_get get;
    memset(&get, 0, sizeof get);
    get.limit = 10;
    OK(tw_session_get(session, queue, &get, expect_one_and_stop, NULL, &count));
    OK(tw_session_depth(session, queue, &depth));
    EXPECT(count == 1 && depth == 1);

    get.correlation_id = descriptor.correlation_id;
    get.with_descriptor = true;
    for (int backouts = 0; backouts < 2; backouts++) {
        OK(tw_session_begin(session));
        OK(tw_session_get(session, queue, &get, expect_described, &backouts, &count));
        EXPECT(count == 1);
        OK(backouts == 0 ? tw_session_back_out(session) : tw_session_commit(session));
    }
    OK(tw_session_depth(session, queue, &depth));
    EXPECT(depth == 0);
    FAILS(tw_session_commit(session), TW_MISUSE, "begin");
    OK(tw_session_close_queue(session, queue));
    FAILS(tw_session_put(session, queue, "x", 1, &id), TW_MISUSE, "not open");
    OK(tw_session_close(session));
}

int main(int argc, char **argv) {
    EXPECT(argc == 4);
    tw_loop *loops[2];
    size_t work;
    OK(tw_loop_inline(TW_IDLE_BLOCK, TW_ANY_CORE, &loops[0]));
    OK(tw_loop_background(TW_IDLE_BLOCK, TW_ANY_CORE, &loops[1]));
    FAILS(tw_loop_poll(loops[1], 0, &work), TW_MISUSE, "polls itself");
    inside_another_loop(loops[0], argv[2]);
    for (int each = 0; each < 2; each++) {
        bad_arguments(loops[each], argv[1]);
        topics(loops[each], argv[1]);
        topics(loops[each], argv[2]);
        links(loops[each]);
        OK(tw_loop_close(loops[each]));
    }
    queues(argv[3]);
    return 0;
}
