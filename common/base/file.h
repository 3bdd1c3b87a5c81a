// Files that appear whole or not at all, and small helpers for paths and descriptors.
#pragma once

#include <stdint.h>

#include "common/base/error.h"

// Written under a hidden name beside its place, and renamed when it is complete.
typedef struct {
    FILE *stream; // write and seek here; atomic_file_commit reports any write that failed
    char *path;
    char *draft_path; // NULL for a pipe or a device, which is written directly
} AtomicFile;

bool atomic_file_open(AtomicFile *file, const char *path, Error *error);

// Writes straight to standard output instead.
bool atomic_file_open_standard(AtomicFile *file, Error *error);

// Puts the file on the disk and in its place, and closes it. On failure, what was there before is kept.
bool atomic_file_commit(AtomicFile *file, Error *error);

// Closes the file and removes what was written. Does nothing to a zeroed, committed or discarded one.
void atomic_file_discard(AtomicFile *file);

// Reads exactly `bytes` bytes. `path` is for the message.
bool read_exactly(int descriptor, int64_t offset, void *target, int64_t bytes, const char *path, Error *error);

// Copies what is left of one stream to another, and flushes that. On failure, errno says why.
bool copy_stream(FILE *from, FILE *to);

// Makes a folder and those above it, where they are missing.
bool make_folders(const char *path, Error *error);

// A file that is not there counts as removed.
bool remove_file(const char *path, Error *error);
bool move_file(const char *from, const char *to, Error *error);

// Visits the path of each entry of a folder, if there is one, whose name matches a pattern with fnmatch's extensions.
typedef bool PathVisitor(void *context, const char *path, Error *error);
bool visit_matching(const char *folder, const char *pattern, PathVisitor *visit, void *context, Error *error);
bool remove_matching(const char *folder, const char *pattern, Error *error);

// Gives each closed standard stream a descriptor that fails as a closed one does. Otherwise the next file to be opened
// would get its number, and with it the messages.
void occupy_standard_streams(void);

// Whether the path is "-", and no file has that name.
bool names_standard_stream(const char *path);

bool file_exists(const char *path);

bool has_prefix(const char *text, const char *prefix);
bool has_suffix(const char *text, const char *suffix);
