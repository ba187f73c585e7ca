// An order and its fill over reliable unicast, with both ends on one inline loop.
#include "check.h"
#include <string.h>

typedef struct {
    tw_link *link;
    tw_queue *fills;
} gateway;

static bool fill(void *context, const tw_event *event) {
    gateway *self = (gateway *)context;
    if (event->kind == TW_CONNECTED) {
        check(tw_link_queue(self->link, event->peer, "fills", &self->fills));
    } else if (event->kind == TW_MESSAGE) {
        // The reply is written where it will be sent from.
        void *place;
        uint64_t sequence;
        check(tw_queue_claim(self->fills, 7 + event->length, TW_FOREVER, &place));
        memcpy(place, "filled ", 7);
        memcpy((char *)place + 7, event->data, event->length);
        check(tw_queue_commit(self->fills, &sequence));
    }
    return true;
}

static bool print(void *is_filled, const tw_event *event) {
    if (event->kind == TW_MESSAGE) {
        printf("%s: %.*s\n", event->name, (int)event->length, (const char *)event->data);
        *(bool *)is_filled = true;
    }
    return true;
}

int main(void) {
    tw_loop *loop;
    gateway server = {NULL, NULL};
    uint16_t port;
    check(tw_loop_inline(TW_IDLE_BLOCK, TW_ANY_CORE, &loop));
    check(tw_link_listen(loop, "rum://127.0.0.1:0", "orders", &server.link));
    check(tw_link_port(server.link, &port));

    char channel[32];
    tw_link *client;
    tw_queue *orders;
    uint64_t sequence;
    snprintf(channel, sizeof channel, "rum://127.0.0.1:%u", (unsigned)port);
    check(tw_link_connect(loop, channel, &client));
    check(tw_link_queue(client, 0, "orders", &orders));
    check(tw_queue_send(orders, "buy 100", 7, 30 * SECONDS, &sequence));

    for (bool is_filled = false; !is_filled;) {
        size_t count;
        check(tw_loop_poll(loop, SECONDS, &count));
        check(tw_link_receive(server.link, fill, &server, 64, 0, &count));
        check(tw_link_receive(client, print, &is_filled, 64, 0, &count));
    }
    check(tw_queue_wait_until_processed(orders, 30 * SECONDS));
    check(tw_queue_wait_until_processed(server.fills, 30 * SECONDS));

    check(tw_queue_close(orders));
    check(tw_queue_close(server.fills));
    check(tw_link_close(client));
    check(tw_link_close(server.link));
    check(tw_loop_close(loop));
    return 0;
}
