#include "runtime/cuda/choice.h"

#include "common/abi/cuda_abi.h"
#include "runtime/cuda/libraries/probe.h"
#include "runtime/ranks/group.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_LISTED_GPUS = 64 };

static bool refuse_absent(long ordinal, int visible, Error *error) {
    const char *setting = getenv("CUDA_VISIBLE_DEVICES");
    error_format(error, "there is no device %ld, since %d %s visible", ordinal, visible,
                 visible == 1 ? "GPU is" : "GPUs are");
    if (setting)
        error_append(error, " with CUDA_VISIBLE_DEVICES set to '%s'", setting);
    error_append(error, ". They are numbered from cuda:0");
    return false;
}

// A name without numbers stands for all the visible GPUs.
static bool parse_list(const char *name, int visible, int *numbers, int capacity, int *count, Error *error) {
    const char *next = strchr(name, ':');
    *count = 0;
    if (!next || strcmp(next, ":all") == 0) {
        for (; *count < visible && *count < capacity; ++*count)
            numbers[*count] = *count;
        return true;
    }
    while (*next) {
        char *end = NULL;
        long number = isdigit((unsigned char)next[1]) ? strtol(next + 1, &end, 10) : 0;
        if (!end || (*end && *end != ','))
            return FAIL_USAGE(error, "GPUs are named by their numbers, as in cuda:0 or cuda:0,1, or as cuda:all");
        if (number >= visible)
            return refuse_absent(number, visible, error);
        for (int i = 0; i < *count; i++)
            if (numbers[i] == number)
                return FAIL_USAGE(error, "device %ld is named twice", number);
        if (*count == capacity)
            return FAIL_USAGE(error, "at most %d GPUs can be named", capacity);
        numbers[(*count)++] = (int)number;
        next = end;
    }
    return true;
}

bool choose_gpu(DeviceChoice choice, int visible, int *ordinal, Error *error) {
    int numbers[MAX_LISTED_GPUS], count;
    if (!parse_list(choice.name, visible, numbers, MAX_LISTED_GPUS, &count, error))
        return false;
    // A launcher may show each rank only its own GPU.
    int position = choice.group && count > 1 ? choice.group->local_rank : 0;
    if (position >= count)
        return FAIL(error, "%d ranks on this machine share %d GPUs. Start one rank for each GPU",
                    choice.group->local_size, count);
    if (!choice.group && count > 1 && strchr(choice.name, ':'))
        return FAIL(error, "this can use only one GPU. Name it, as in cuda:%d", numbers[0]);
    *ordinal = numbers[position];
    return true;
}

bool cuda_list_devices(UNUSED const DlcProgram *program, const char *name, int *numbers, int capacity, int *count,
                       Error *error) {
    CudaLibraries cuda = {0};
    int visible = 0;
    return (probe_machine(&cuda, &visible, error) == PROBE_READY &&
            parse_list(name, visible, numbers, capacity, count, error)) ||
           FAIL_WITHIN(error, "cannot use --device %s: ", name);
}
