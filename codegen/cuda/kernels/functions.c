#include "codegen/cuda/kernels/functions.h"

#include "codegen/cuda/kernels/bodies.h"
#include "common/macros.h"
#include "ir/call.h"

#include <ctype.h>
#include <string.h>

enum { MAX_NAME_LENGTH = 48, MAX_COMMENT_LENGTH = 100, MAX_SORT_TILE = 512 };

// Cuts the text short, and puts an underscore for each run of all but letters, digits and `allowed`.
static const char *tamed(Arena *arena, const char *text, int length, const char *allowed) {
    char *copy = arena_format(arena, "%.*s", length, text), *end = copy;
    for (const char *c = copy; *c; c++) {
        if (isalnum((unsigned char)*c) || strchr(allowed, *c))
            *end++ = *c;
        else if (end == copy || end[-1] != '_')
            *end++ = '_';
    }
    *end = '\0';
    return copy;
}

int add_function(CudaFunctions *functions, Purpose purpose, int threads, const char *definition) {
    return add_function_with(functions, NULL, purpose, threads, definition);
}

int add_function_with(CudaFunctions *functions, const CudaHeader *header, Purpose purpose, int threads,
                      const char *definition) {
    Arena *arena = functions->arena;
    void **slot = map_slot(arena, &functions->numbers, definition, strlen(definition));
    if (!*slot) {
        int number = functions->list.count;
        const char *name = arena_format(arena, "k%d_%s", number, tamed(arena, purpose.name, MAX_NAME_LENGTH, ""));
        const char *lines = tamed(arena, purpose.lines, MAX_COMMENT_LENGTH, " .,:-");
        const char *source = arena_format(arena, "// %s\nKERNEL(%d) %s%s", lines, threads, name, definition);
        vec_push(arena, &functions->list, (CudaFunction){name, source, header});
        *slot = arena_copy(arena, &number, sizeof number);
    }
    return *(const int *)*slot;
}

int fault_argument(const Kernel *kernel) {
    FOR_EACH (instr, kernel->instrs)
        if ((*instr)->kind == INSTR_CHECK)
            return (*instr)->argument;
    FOR_EACH (part, kernel->parts)
        if (fault_argument(part->kernel) >= 0)
            return part->arguments[fault_argument(part->kernel)];
    return -1;
}

const char *pointer_type(const Call *call, int number) {
    const Argument *argument = &call->kernel->arguments.items[number];
    if (number == fault_argument(call->kernel))
        return "Fault *";
    return arena_format(call->arena, "%s%s *", argument->written ? "" : "const ", stored_type(argument->type));
}

const char *pointer_parameter(const Call *call, int number) {
    bool may_alias = call->pointers[number].aliased || number == fault_argument(call->kernel);
    return arena_format(call->arena, "%s%sa%d", pointer_type(call, number), may_alias ? "" : "__restrict__ ", number);
}

static const char *parameter_list(const Writer *writer) {
    const Call *call = writer->call;
    Text parameters = {.arena = writer->arena};
    for (int i = 0; i < call->kernel->arguments.count; i++)
        text_printf(&parameters, "%s, ", pointer_parameter(call, i));
    text_printf(&parameters, "%si64 rows", call->gated ? "const Fault *gate, " : "");
    for (int i = 0; i < writer->grid->size_count; i++)
        text_printf(&parameters, ", i64 size%d", i);
    text_printf(&parameters, "%s", call->ranged ? ", i64 first, i64 count" : "");
    return text_string(&parameters);
}

DlcGrid single_block(int threads, bool gated) {
    DlcGrid grid = {.threads = threads, .gated = gated};
    for (int i = 0; i < DLC_GRID_FACTORS; i++) {
        grid.extents[i] = dim_describe(dim_of(1));
        grid.shares[i] = 1;
    }
    return grid;
}

void write_body(Writer *writer, const Mapping *mapping, bool launch_checks) {
    for (int i = 0; i < DLC_GRID_FACTORS; i++)
        set_blocks(writer, i, dim_of(1), 1);
    if (writer->call->gated)
        line(writer, "if (%s) return;", launch_checks ? "block_sees_fault(gate)" : "gate->site_plus_one");
    switch (mapping->kind) {
    case MAPPING_TEAMS: write_teams(writer, mapping); break;
    case MAPPING_TILES: write_tiles(writer, mapping); break;
    case MAPPING_ATOMICS: write_atomics(writer, mapping); break;
    case MAPPING_OWNERS: write_owners(writer, mapping); break;
    }
}

const char *finish_definition(Writer *writer) {
    close_scope(writer);
    return arena_format(writer->arena, "(%s) {\n%s", parameter_list(writer), text_string(&writer->text));
}

int add_written_function(CudaFunctions *functions, Purpose purpose, Writer *writer) {
    return add_function(functions, purpose, (int)writer->grid->threads, finish_definition(writer));
}

DlcGrid add_loops(CudaFunctions *functions, Purpose purpose, const Call *call) {
    Mapping mapping = choose_mapping(call);
    DlcGrid grid = single_block(mapping.threads, call->gated);
    Writer writer = writer_create(call, &grid);
    line(&writer, "const u32 block = blockIdx.x;");
    write_body(&writer, &mapping, fault_argument(call->kernel) >= 0);
    grid.function = add_written_function(functions, purpose, &writer);
    return grid;
}

DlcSort add_sort(CudaFunctions *functions, Purpose purpose, const Node *node) {
    Arena *arena = functions->arena;
    Sort keys = call_sort(node);
    Dim length = keys.length;
    int tile = 1;
    while (tile < MAX_SORT_TILE && tile < dim_at(length, MAX_SORT_TILE))
        tile *= 2;
    int threads = MAX(tile, BLOCK_THREADS / 2);
    DlcSort sort = {dim_describe(keys.rows), dim_describe(length), tile, threads, .merge_function = -1};

    const char *key = stored_type(node->operands[0]->type);
    const char *descending = keys.descending ? "true" : "false";
    const char *tiles = arena_format(arena,
                                     "(const %s *keys, i32 *positions, u64 *items, i64 rows, i64 length) {\n"
                                     "    sort_tiles<%s, %s, %d, %d>(keys, positions, items, rows, length);\n}\n",
                                     key, key, descending, tile, threads);
    sort.tile_function = add_function(functions, purpose, threads, tiles);
    if (!dim_has_rows(length) && dim_at(length, 1) <= tile)
        return sort;
    const char *merge =
        arena_format(arena,
                     "(const %s *keys, i32 *positions, const u64 *from, u64 *to, i64 rows, i64 length, i64 run) {\n"
                     "    merge_runs<%s, %s>(keys, positions, from, to, rows, length, run);\n}\n",
                     key, key, descending);
    sort.merge_function = add_function(functions, purpose, DLC_MERGE_THREADS, merge);
    return sort;
}

DlcGrid add_suppression(CudaFunctions *functions, Purpose purpose, const Node *node) {
    Decoding decoding = call_decoding(node);
    int count = (int)decoding.decoder.width, threads = MIN(ROUND_UP(count, WARP), BLOCK_THREADS);
    DlcGrid grid = single_block(threads, false);
    grid.extents[0] = dim_describe(decoding.rows);
    const char *definition = arena_format(functions->arena,
                                          "(const u8 *conflicts, u8 *stays, i64 rows) {\n"
                                          "    suppress<%d, %d>(conflicts, stays);\n}\n",
                                          count, threads);
    grid.function = add_function(functions, purpose, threads, definition);
    return grid;
}
