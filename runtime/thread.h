// Starting the runtime's own threads.
#pragma once

#include <pthread.h>
#include <signal.h>

// As pthread_create, but the thread takes no signals: those are for the thread that can act on them.
static inline int start_background_thread(pthread_t *thread, const pthread_attr_t *attributes, void *(*run)(void *),
                                          void *argument) {
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int failure = pthread_create(thread, attributes, run, argument);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return failure;
}
