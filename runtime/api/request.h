// A call, as the arguments of one of the executable's commands.
#pragma once

#include "runtime/api/given_table.h"
#include "runtime/api/listener.h"
#include "runtime/api/results.h"
#include "runtime/job/arguments.h"

typedef struct {
    const dlc_call *call;
    Listener listener;
    Arguments arguments;
    Error error;
    bool wants_result;
    Result *result;
    // What the arguments point to.
    DlcProgram program;
    GivenTable tables[MAX_GIVEN_SOURCES];
    Pool pool;
} Request;

// `call` may be NULL. Its listener hears this thread until the request ends.
void request_begin(Request *request, const dlc_call *call);

// `defaults` are options that come before the call's own, or NULL. With `needs_no_data` it runs no command.
bool request_parse(Request *request, Command command, const char *const *defaults, bool needs_no_data);

// Gives the status. On success, the caller gets any result. Either pointer may be NULL.
int request_end(Request *request, bool succeeded, dlc_table **result, dlc_error *error);

// A copy of a list that ends with NULL, or of none. NULL on failure.
char **copy_words(const char *const *words, Pool *pool, Error *error);
