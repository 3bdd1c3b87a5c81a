#include "runtime/device/repeats.h"

SizeTables device_size_tables(const Device *device) {
    return (SizeTables){&device->program->sizes, device->sizes, device->whole_sizes};
}

static void set_counter(const SizeTables *tables, const DlcRepeat *repeat, int64_t value) {
    int64_t *both[] = {tables->own, tables->whole};
    for (int i = 0; i < 2; i++) {
        both[i][repeat->counter] = value;
        dlc_sizes_derive(tables->variables, repeat->counter + 1, both[i]);
    }
}

static int64_t last_place(const SizeTables *tables, const DlcEntry *entry, const DlcRepeat *repeat) {
    return dlc_size(repeat->steps, entry->launches[repeat->first].whole ? tables->whole : tables->own) - 1;
}

static bool has_steps_left(const SizeTables *tables, const DlcEntry *entry, const DlcRepeat *repeat) {
    return tables->own[repeat->counter] != (repeat->reverse ? 0 : last_place(tables, entry, repeat));
}

static void begin(const SizeTables *tables, const DlcEntry *entry, const DlcRepeat *repeat) {
    set_counter(tables, repeat, repeat->reverse ? last_place(tables, entry, repeat) : 0);
}

// A counter rests at 0, so that the tables of two runs with the same sizes are equal.
static bool advance(const SizeTables *tables, const DlcRepeat *repeat, bool goes_on) {
    int64_t step = repeat->reverse ? -1 : 1;
    set_counter(tables, repeat, goes_on ? tables->own[repeat->counter] + step : 0);
    return goes_on;
}

void dlc_repeat_begin(DlcFrame *frame, int64_t number) {
    begin(frame->tables, frame->entry, &frame->entry->repeats[number]);
}

int64_t dlc_repeat_advance(DlcFrame *frame, int64_t number) {
    const DlcRepeat *repeat = &frame->entry->repeats[number];
    bool is_queued = repeat->first < frame->queued_end;
    bool goes_on = !is_queued && has_steps_left(frame->tables, frame->entry, repeat);
    if (goes_on && repeat->end > frame->repeated_end)
        frame->repeated_end = repeat->end;
    return advance(frame->tables, repeat, goes_on);
}

int64_t repeats_peek(const SizeTables *tables, const DlcEntry *entry, int64_t launch) {
    for (int64_t i = entry->repeat_count - 1; i >= 0; i--)
        if (entry->repeats[i].end == launch + 1 && has_steps_left(tables, entry, &entry->repeats[i]))
            return entry->repeats[i].first;
    return launch + 1;
}

int64_t repeats_move_on(const SizeTables *tables, const DlcEntry *entry, int64_t launch) {
    int64_t going_on = entry->repeat_count - 1;
    for (; going_on >= 0; going_on--) {
        const DlcRepeat *repeat = &entry->repeats[going_on];
        if (repeat->end == launch + 1 && advance(tables, repeat, has_steps_left(tables, entry, repeat)))
            break;
    }
    int64_t next = going_on >= 0 ? entry->repeats[going_on].first : launch + 1;
    for (int64_t inner = going_on + 1; inner < entry->repeat_count; inner++)
        if (entry->repeats[inner].first == next)
            begin(tables, entry, &entry->repeats[inner]);
    return next;
}
