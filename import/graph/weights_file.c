#include "import/graph/weights_file.h"

#include "common/base/file.h"
#include "common/macros.h"
#include "common/weights/new_header.h"
#include "import/shared/request.h"

#include <jansson.h>
#include <string.h>

#define KEY_WRITER "written_by"
#define WRITER "dlc import"

enum { ELEMENT_BYTES_STORED = 4, PIECE_ELEMENTS = 4096 };

typedef VEC(const Member *) Members;

static void list_members(Arena *arena, const Module *module, Members *members) {
    FOR_EACH (member, module->members)
        if ((*member)->is_kept && !(*member)->definition)
            vec_push(arena, members, *member);
    FOR_EACH (child, module->children)
        list_members(arena, *child, members);
}

static bool write_header(Arena *arena, Members members, const AtomicFile *file, Error *error) {
    NewHeader header;
    bool ok = new_header_open(&header, json_pack("{ss ss}", "format", "pt", KEY_WRITER, WRITER), error);
    FOR_EACH (member, members) {
        const Stored *stored = (*member)->stored;
        const char *dtype = kind_is_float(stored->type->kind) ? "F32" : "I32";
        ok = ok && new_header_add(&header, member_full_name(arena, *member), dtype, stored->rank, stored->dims, error);
    }
    ok = ok && new_header_write(&header, file->stream, file->path, error);
    new_header_close(&header);
    return ok;
}

static bool is_dense_f32(const Stored *stored) {
    int64_t stride = 1;
    for (int axis = stored->rank - 1; axis >= 0; stride *= stored->dims[axis--])
        if (stored->dims[axis] > 1 && stored->strides[axis] != stride)
            return false;
    return strcmp(stored->type->dtype, "F32") == 0;
}

static bool write_elements(const Program *program, const Stored *stored, FILE *stream, Error *error) {
    if (is_dense_f32(stored)) {
        fwrite(stored->bytes, ELEMENT_BYTES_STORED, stored->count, stream);
        return true;
    }
    for (int64_t done = 0; done < stored->count; done += PIECE_ELEMENTS) {
        union {
            float real;
            int32_t integer;
        } piece[PIECE_ELEMENTS];
        int64_t count = MIN(stored->count - done, PIECE_ELEMENTS);
        for (int64_t i = 0; i < count; i++) {
            double element = stored_real(stored, done + i);
            if (kind_is_float(stored->type->kind))
                piece[i].real = (float)element;
            else if (element >= INT32_MIN && element <= INT32_MAX)
                piece[i].integer = (int32_t)element;
            else
                return FAIL(error, "%s: %s holds %.0f, and dlc's integers have 32 bits", program->graph->path,
                            foreign_shown(program->graph, stored->name), element);
        }
        fwrite(piece, ELEMENT_BYTES_STORED, count, stream);
    }
    return true;
}

static bool keep_earlier_file(Arena *arena, const char *path, Error *error) {
    Safetensors earlier;
    const char *writer =
        safetensors_open(&earlier, path, &(Error){0}) ? safetensors_metadata(&earlier, KEY_WRITER) : NULL;
    bool is_replaceable = !file_exists(path) || (writer && strcmp(writer, WRITER) == 0);
    safetensors_close(&earlier);
    return is_replaceable || import_move_aside(arena, path, error);
}

bool weights_file_write(const Program *program, const char *path, Error *error) {
    Members members = {0};
    list_members(program->arena, program->model, &members);
    AtomicFile file = {0};
    bool ok = atomic_file_open(&file, path, error) && write_header(program->arena, members, &file, error);
    FOR_EACH (member, members)
        ok = ok && write_elements(program, (*member)->stored, file.stream, error);
    ok = ok && keep_earlier_file(program->arena, path, error) && atomic_file_commit(&file, error);
    atomic_file_discard(&file);
    return ok;
}
