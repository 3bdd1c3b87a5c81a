// The collectives of an entry, for any kind of device; and how the CPU carries them out.
#pragma once

#include "common/abi/exchange.h"
#include "runtime/ranks/group.h"

// A gather or a scatter as it is in one run: `count` rows or slabs, which the ranks divide.
typedef struct {
    char *whole, *part;
    int64_t count, item_bytes;
    Share own;
    int rank, ranks;
    // To be cleared first: what a gather sends beyond this rank's rows, or a scatter's target on a rank with no share.
    char *unset;
    int64_t unset_bytes;
} Division;

Division collective_division(const DlcFrame *frame, const DlcCollective *collective);

// A DlcFrame.exchange for the host's memory. A failure ends the job.
// Without a `group` in the frame, all other ranks are taken to have zeros.
void exchange_through_group(DlcFrame *frame, int64_t launch);

// The bytes of all that the entry sums, gathers or scatters in one run, if all ranks have that many rows together.
int64_t exchanged_bytes(const DlcSizes *sizes, const DlcEntry *entry, int64_t whole_rows);
