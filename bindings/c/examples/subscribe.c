// Prints a source's messages as lines, from an inline loop: subscribe CHANNEL PATTERN
#include "check.h"
#include <inttypes.h>

typedef struct {
    bool is_over;
    bool is_incomplete;
} state;

static bool print(void *context, const tw_event *event) {
    state *so_far = (state *)context;
    switch (event->kind) {
    case TW_MESSAGE:
        fwrite(event->data, 1, event->length, stdout);
        putchar('\n');
        break;
    case TW_LOST:
        fprintf(stderr, "lost %" PRIu64 " messages from number %" PRIu64 "\n", event->count, event->sequence);
        so_far->is_incomplete = true;
        break;
    case TW_SOURCE_VANISHED:
        fputs("the source vanished\n", stderr);
        so_far->is_incomplete = so_far->is_over = true;
        break;
    case TW_SOURCE_ENDED:
        so_far->is_over = true;
        break;
    default:
        break;
    }
    return !so_far->is_over;
}

int main(int argc, char **argv) {
    if (argc != 3) {
        fputs("usage: subscribe CHANNEL PATTERN\n", stderr);
        return 2;
    }
    tw_loop *loop;
    tw_subscriber *subscriber;
    check(tw_loop_inline(TW_IDLE_BLOCK, TW_ANY_CORE, &loop));
    check(tw_subscriber_open(loop, argv[1], argv[2], &subscriber));

    state so_far = {false, false};
    while (!so_far.is_over) {
        size_t count;
        check(tw_subscriber_receive(subscriber, print, &so_far, 256, TW_FOREVER, &count));
    }
    check(tw_subscriber_close(subscriber));
    check(tw_loop_close(loop));
    return fflush(stdout) != 0 || ferror(stdout) ? 1 : so_far.is_incomplete ? 3 : 0;
}
