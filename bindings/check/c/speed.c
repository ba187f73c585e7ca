// One end of a measurement, step for step like native.rs: speed ROLE INBOUND OUTBOUND CORE
#define _POSIX_C_SOURCE 200809L
#include "check.h"
#include <inttypes.h>
#include <string.h>
#include <time.h>

enum { SIZE = 120, BURST = 2000, TRIPS = 30000, WARM_TRIPS = 30000 };
static const int64_t WARM_UP = SECONDS / 2, DURATION = SECONDS * 3 / 10;

static tw_loop *loop;
static tw_publisher *publisher;
static tw_subscriber *subscriber;
static uint64_t message[SIZE / 8], received;

static int64_t now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * SECONDS + time.tv_nsec;
}

static bool admit(void *context, const tw_event *event) {
    (void)context;
    if (event->kind == TW_MESSAGE) {
        if (event->length != SIZE || memcmp(event->data, &received, 8) != 0) {
            fputs("a message is out of order\n", stderr);
            exit(1);
        }
        received++;
    }
    return true;
}

static void turn(void) {
    size_t count;
    check(tw_loop_poll(loop, 0, &count));
    if (subscriber) {
        check(tw_subscriber_receive(subscriber, admit, NULL, SIZE_MAX, 0, &count));
    }
}

static void send_number(uint64_t number) {
    uint64_t sequence;
    message[0] = number;
    for (tw_status status; (status = tw_publisher_send(publisher, message, SIZE, 0, &sequence)) != TW_OK;) {
        check(status == TW_WOULD_BLOCK ? TW_OK : status);
        turn();
    }
}

static void await_number(uint64_t number) {
    while (received <= number) {
        turn();
    }
}

static int compare(const void *left, const void *right) {
    return (*(const int64_t *)left > *(const int64_t *)right) - (*(const int64_t *)left < *(const int64_t *)right);
}

static int64_t ping(void) {
    static int64_t trips[WARM_TRIPS + TRIPS];
    for (uint64_t number = 0; number < WARM_TRIPS + TRIPS; number++) {
        int64_t start = now();
        send_number(number);
        check(tw_publisher_flush(publisher));
        await_number(number);
        trips[number] = now() - start;
    }
    qsort(trips + WARM_TRIPS, TRIPS, sizeof *trips, compare);
    return trips[WARM_TRIPS + TRIPS / 2];
}

static int64_t rate_over(int64_t span) {
    int64_t start = now(), before = (int64_t)received, elapsed;
    while ((elapsed = now() - start) < span) {
        turn();
    }
    return ((int64_t)received - before) * SECONDS / elapsed;
}

int main(int argc, char **argv) {
    if (argc != 5) {
        return 2;
    }
    const char *role = argv[1];
    check(tw_loop_inline(TW_IDLE_SPIN, atoi(argv[4]), &loop));
    if (strcmp(role, "flood") != 0) {
        check(tw_subscriber_open(loop, argv[2], "speed", &subscriber));
    }
    if (strcmp(role, "drain") == 0) {
        await_number(0);
        rate_over(WARM_UP);
        return printf("%" PRId64 "\n", rate_over(DURATION)) < 0;
    }
    check(tw_publisher_open(loop, argv[3], "speed", &publisher));
    check(tw_publisher_wait_for_subscribers(publisher, 1, 30 * SECONDS));
    if (strcmp(role, "ping") == 0) {
        return printf("%" PRId64 "\n", ping()) < 0;
    }
    if (strcmp(role, "pong") == 0) {
        for (uint64_t number = 0;; number++) {
            await_number(number);
            send_number(number);
            check(tw_publisher_flush(publisher));
        }
    }
    for (uint64_t number = 0;; turn()) {
        for (int sent = 0; sent < BURST; sent++) {
            send_number(number++);
        }
    }
}
