#include "runtime/library/turns.h"

#include <stdlib.h>

// A thread that has failed, or asked for a message. A later thread with the same id takes over the entry.
typedef struct Caller {
    struct Caller *next;
    pthread_t thread;
    bool has_failed; // in its latest call
    Error error;
} Caller;

void turns_open(Turns *turns) {
    pthread_mutex_init(&turns->lock, NULL);
}

void turns_close(Turns *turns) {
    while (turns->callers) {
        Caller *next = turns->callers->next;
        free(turns->callers);
        turns->callers = next;
    }
    pthread_mutex_destroy(&turns->lock);
}

static Caller *find_caller(const Turns *turns) {
    Caller *caller = turns->callers;
    while (caller && !pthread_equal(caller->thread, pthread_self()))
        caller = caller->next;
    return caller;
}

// Gives NULL if there is too little memory.
static Caller *find_or_add_caller(Turns *turns) {
    Caller *caller = find_caller(turns);
    if (!caller && (caller = calloc(1, sizeof *caller))) {
        caller->next = turns->callers;
        caller->thread = pthread_self();
        turns->callers = caller;
    }
    return caller;
}

void turn_begin(Turns *turns) {
    pthread_mutex_lock(&turns->lock);
    turns->callers_locale = use_c_locale();
}

int turn_end(Turns *turns, bool succeeded) {
    Caller *caller = succeeded ? find_caller(turns) : find_or_add_caller(turns);
    if (!succeeded)
        turns->latest = turns->error;
    if (caller)
        caller->has_failed = !succeeded;
    if (caller && !succeeded)
        caller->error = turns->error;
    uselocale(turns->callers_locale);
    pthread_mutex_unlock(&turns->lock);
    return succeeded ? 0 : 1;
}

const char *turns_message(Turns *turns) {
    pthread_mutex_lock(&turns->lock);
    Caller *caller = find_or_add_caller(turns);
    if (caller && !caller->has_failed)
        caller->error = turns->latest;
    pthread_mutex_unlock(&turns->lock);
    return caller ? caller->error.message : "out of memory";
}
