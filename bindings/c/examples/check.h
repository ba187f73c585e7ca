// The examples stop at the first failure.
#include <stdio.h>
#include <stdlib.h>
#include <tickwire.h>

#define SECONDS 1000000000LL

static inline void check(tw_status status) {
    if (status != TW_OK) {
        fprintf(stderr, "%s\n", tw_last_error());
        exit(1);
    }
}
