#include "import/graph/weights_file.h"

#include "common/base/file.h"
#include "common/macros.h"
#include "common/weights/safetensors.h"
#include "import/import.h"

#include <jansson.h>
#include <stdlib.h>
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

// For free(), or NULL.
static char *make_header(Arena *arena, Members members) {
    json_t *header = json_pack("{s:{s:s, s:s}}", "__metadata__", "format", "pt", KEY_WRITER, WRITER);
    json_int_t offset = 0;
    FOR_EACH (each, members) {
        const Member *member = *each;
        const Stored *stored = member->stored;
        json_t *shape = json_array();
        for (int axis = 0; axis < stored->rank; axis++)
            json_array_append_new(shape, json_integer(stored->dims[axis]));
        json_int_t end = offset + stored->count * ELEMENT_BYTES_STORED;
        json_object_set_new(header, member_full_name(arena, member),
                            json_pack("{s:s, s:o, s:[I, I]}", "dtype",
                                      kind_is_float(stored->type->kind) ? "F32" : "I32", "shape", shape, "data_offsets",
                                      offset, end));
        offset = end;
    }
    char *text = json_dumps(header, JSON_COMPACT);
    json_decref(header);
    return text;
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
    char *header = make_header(program->arena, members);
    AtomicFile file = {0};
    bool ok = (header || FAIL(error, "there is too little memory")) && atomic_file_open(&file, path, error);
    if (ok) {
        uint64_t length = ROUND_UP(strlen(header), sizeof length);
        fwrite(&length, sizeof length, 1, file.stream);
        fprintf(file.stream, "%-*s", (int)length, header);
    }
    FOR_EACH (member, members)
        ok = ok && write_elements(program, (*member)->stored, file.stream, error);
    ok = ok && keep_earlier_file(program->arena, path, error) && atomic_file_commit(&file, error);
    atomic_file_discard(&file);
    free(header);
    return ok;
}
