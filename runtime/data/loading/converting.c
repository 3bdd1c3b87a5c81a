// The readers that keep raw rows until all have been seen: see Reader.start.
#include "common/macros.h"
#include "runtime/data/loading/reader.h"

static const Reader *converter_of(const DlcReader *reader) {
    return reader && reader->code && reader->code->convert ? reader->code : NULL;
}

bool readers_start(Dataset *dataset, Error *error) {
    for (Target *target = dataset->targets; target < dataset->targets + dataset->target_count; target++)
        if (converter_of(target->reader) && !target->reader->code->start(dataset, target, error))
            return false;
    return true;
}

bool readers_convert(Dataset *dataset, Error *error) {
    for (Target *target = dataset->targets; target < dataset->targets + dataset->target_count; target++) {
        const Reader *reader = converter_of(target->reader);
        if (!reader)
            continue;
        Column finished = column_new(target->tensor, dataset->request.options);
        bool ok = target->column.rows == 0 || reader->convert(dataset, target, &finished, error);
        column_free(&target->column);
        target->column = finished;
        reader->release(target);
        if (!ok)
            return false;
    }
    return true;
}

void readers_release(Dataset *dataset) {
    for (Target *target = dataset->targets; target < dataset->targets + dataset->target_count; target++)
        if (target->state)
            target->reader->code->release(target);
}

int64_t readers_planned_bytes(const DatasetRequest *request) {
    int64_t kept = 0, converting = 0;
    for (int64_t i = 0; request->readers && i < request->input_count; i++) {
        const Reader *reader = request->used[i] ? converter_of(&request->readers[i]) : NULL;
        ReaderMemory memory = reader ? reader->memory(&request->readers[i]) : (ReaderMemory){0};
        kept += memory.kept;
        converting = MAX(converting, memory.converting);
    }
    return kept + converting;
}
