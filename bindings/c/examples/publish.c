// Publishes each line of standard input, from a background loop: publish CHANNEL TOPIC SUBSCRIBERS
#define _POSIX_C_SOURCE 200809L
#include "check.h"

int main(int argc, char **argv) {
    if (argc != 4) {
        fputs("usage: publish CHANNEL TOPIC SUBSCRIBERS\n", stderr);
        return 2;
    }
    tw_loop *loop;
    tw_publisher *publisher;
    check(tw_loop_background(TW_IDLE_BLOCK, TW_ANY_CORE, &loop));
    check(tw_publisher_open(loop, argv[1], argv[2], &publisher));
    check(tw_publisher_wait_for_subscribers(publisher, strtoul(argv[3], NULL, 10), 60 * SECONDS));

    char *line = NULL;
    size_t capacity = 0;
    for (ssize_t length; (length = getline(&line, &capacity, stdin)) > 0;) {
        uint64_t sequence;
        length -= line[length - 1] == '\n';
        check(tw_publisher_send(publisher, line, (size_t)length, TW_FOREVER, &sequence));
    }
    free(line);
    check(tw_publisher_close(publisher));
    check(tw_loop_close(loop));
    return 0;
}
