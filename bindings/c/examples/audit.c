// A queue that streams a copy of every order into an audit queue: audit DIRECTORY
#include "check.h"
#include <inttypes.h>
#include <string.h>

static bool print(void *context, const tw_queued *message) {
    printf("%s: %.*s\n", (const char *)context, (int)message->length, (const char *)message->data);
    return true;
}

int main(int argc, char **argv) {
    if (argc != 2) {
        fputs("usage: audit DIRECTORY\n", stderr);
        return 2;
    }
    const char *script = "DEFINE QLOCAL(AUDIT) REPLACE; DEFINE QLOCAL(ORDERS) STREAMQ(AUDIT) REPLACE";
    const char *answers;
    tw_session *session;
    uint64_t orders, audit;
    tw_id id;
    check(tw_mqsc(argv[1], script, &answers));
    check(tw_session_open(argv[1], &session));
    check(tw_session_open_queue(session, "ORDERS", &orders));
    check(tw_session_open_queue(session, "AUDIT", &audit));
    check(tw_session_put(session, orders, "buy 100", 7, &id));

    tw_get oldest;
    size_t count;
    char order[] = "order", copy[] = "copy";
    memset(&oldest, 0, sizeof oldest);
    check(tw_session_begin(session));
    check(tw_session_get(session, orders, &oldest, print, order, &count));
    // If the process dies here, the order comes back.
    check(tw_session_commit(session));

    check(tw_session_browse(session, audit, print, copy));
    check(tw_session_close(session));
    return 0;
}
