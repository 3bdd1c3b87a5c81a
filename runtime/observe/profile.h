// --profile: the time, arithmetic and memory traffic of each kernel.
#pragma once

#include "runtime/session/session.h"

typedef struct Profile Profile;

// Becomes the session's observer. NULL on failure.
Profile *profile_open(Session *session, Error *error);
void profile_close(Profile *profile); // accepts NULL

// A table for each entry that ran, slowest kernel first. Launches that do the same work for the same lines are summed.
// An entry's first run touches new memory, so it is left out if there were more. Call this once.
void profile_print(Profile *profile, FILE *out);
