// What this project adds to safetensors: names, a version and a checksum. docs/reference/formats.md is the definition.
#pragma once

#include "common/base/types.h"
#include "common/weights/safetensors.h"

#define FORMAT_VERSION "1"
#define KEY_FORMAT "dlc.format"
#define KEY_CHECKSUM "dlc.checksum"
#define KEY_STEP "dlc.step"
#define KEY_TOTAL_STEPS "dlc.total_steps"
#define KEY_LABELS "dlc.labels"
#define KEY_COLUMNS "dlc.columns"
#define KEY_READERS "dlc.readers"
#define KEY_CLASSES "dlc.classes"
#define KEY_BASE "dlc.base"
#define KEY_PUBLISHED "dlc.published"
#define KEY_EMA "dlc.ema"
#define KEY_RUN "dlc.run"
#define KEY_SOURCE "dlc.source"
#define RESUME_PREFIX "resume/" // of the tensors that only training needs; no weight's name has a slash
#define AVERAGE_PREFIX RESUME_PREFIX "ema."
#define OPTIMIZER_PREFIX RESUME_PREFIX "optimizer."

enum { READERS_VERSION = 1 }; // of what KEY_READERS holds

enum { TRANSFER_BYTES = 256 << 10 }; // tensors move in pieces of this size, so that none is ever held twice

// A state's name in a file, for free(); or NULL.
char *stored_name(const DlcState *state, Error *error);

// The number of a weight's moving average, or -1.
int64_t average_of(const DlcProgram *program, int64_t weight);

// What a moving average is divided by after some steps.
float average_divisor(double decay, int64_t steps);

// The checksum is a sum of one hash for each tensor and for each entry of the metadata, so their order does not matter.
typedef struct Checksum Checksum;

Checksum *checksum_open(Error *error);
void checksum_close(Checksum *checksum); // accepts NULL
// A tensor's bytes go between its start and its end.
void checksum_start_entry(Checksum *checksum, const char *name, const char *dtype);
void checksum_add_bytes(Checksum *checksum, const void *bytes, int64_t count);
void checksum_end_entry(Checksum *checksum);

enum { CHECKSUM_DIGITS = 16 };
// Adds the metadata and spells the sum.
void checksum_finish(Checksum *checksum, struct json_t *metadata, char digits[CHECKSUM_DIGITS + 1]);

// Refuses a file that this project wrote in a later format, or that has changed since. Other files pass.
bool stored_verify(const Safetensors *file, Error *error);

// The updates that led to a file's weights, or 0 if it does not say.
int64_t stored_step(const Safetensors *file);
int64_t stored_total_steps(const Safetensors *file);

// Whether a file says that a program other than this one wrote it.
bool has_other_source(const Safetensors *file, const DlcProgram *program);

// The decay with which a checkpoint's moving averages were made. An older one does not say, and gets the program's.
double stored_decay(const Safetensors *file, const DlcProgram *program);
