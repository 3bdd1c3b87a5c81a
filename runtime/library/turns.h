// Lets threads share a model: their calls take turns, and each thread has its own message of failure.
#pragma once

#include "common/base/error.h"
#include "runtime/c_locale.h"

#include <pthread.h>

typedef struct {
    pthread_mutex_t lock;    // over the model, and all that follows
    Error error;             // for the call whose turn it is
    locale_t callers_locale; // likewise
    Error latest;            // of any thread
    struct Caller *callers;
} Turns;

// For a zeroed one.
void turns_open(Turns *turns);
void turns_close(Turns *turns);

// Put these around a call, which then has the locale "C". The second keeps `error` if the call failed, and gives its
// status: 0 or 1.
void turn_begin(Turns *turns);
int turn_end(Turns *turns, bool succeeded);

// Why this thread's latest call failed. If it did not, the latest failure of any thread, since some languages move a
// caller from thread to thread. No other thread changes the text.
const char *turns_message(Turns *turns);
