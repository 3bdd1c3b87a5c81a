#include "codegen/cuda/functions.h"

#include "codegen/cuda/bodies.h"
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
        *slot = (void *)(intptr_t)(number + 1);
    }
    return (int)(intptr_t)*slot - 1;
}

// The argument that is the fault record, or -1.
static int fault_argument(const Kernel *kernel) {
    FOR_EACH (instr, kernel->instrs)
        if ((*instr)->kind == INSTR_CHECK)
            return (*instr)->argument;
    return -1;
}

static const char *parameter_list(const Writer *writer) {
    const Call *call = writer->call;
    int fault = fault_argument(call->kernel);
    Text parameters = {.arena = writer->arena};
    for (int i = 0; i < call->kernel->arguments.count; i++) {
        const Argument *argument = &call->kernel->arguments.items[i];
        if (i == fault)
            text_printf(&parameters, "Fault *a%d, ", i);
        else
            text_printf(&parameters, "%s%s *%sa%d, ", argument->written ? "" : "const ", stored_type(argument->type),
                        call->pointers[i].aliased ? "" : "__restrict__ ", i);
    }
    text_printf(&parameters, "%si64 rows", call->gated ? "const Fault *gate, " : "");
    for (int i = 0; i < writer->grid->size_count; i++)
        text_printf(&parameters, ", i64 size%d", i);
    text_printf(&parameters, "%s", call->ranged ? ", i64 first, i64 count" : "");
    return text_string(&parameters);
}

static DlcGrid single_block(int threads, bool gated) {
    DlcGrid grid = {.threads = threads, .gated = gated};
    for (int i = 0; i < DLC_GRID_FACTORS; i++) {
        grid.extents[i] = dim_describe(dim_of(1));
        grid.shares[i] = 1;
    }
    return grid;
}

DlcGrid add_loops(CudaFunctions *functions, Purpose purpose, const Call *call) {
    Mapping mapping = choose_mapping(call);
    DlcGrid grid = single_block(mapping.threads, call->gated);
    Writer writer = writer_create(call, &grid);
    if (call->gated)
        line(&writer, "if (%s) return;",
             fault_argument(call->kernel) < 0 ? "gate->site_plus_one" : "block_sees_fault(gate)");
    switch (mapping.kind) {
    case MAPPING_TEAMS: write_teams(&writer, &mapping, &grid); break;
    case MAPPING_TILES: write_tiles(&writer, &mapping, &grid); break;
    case MAPPING_ATOMICS: write_atomics(&writer, &mapping, &grid); break;
    case MAPPING_OWNERS: write_owners(&writer, &mapping, &grid); break;
    }
    close_scope(&writer);
    const char *definition =
        arena_format(call->arena, "(%s) {\n%s", parameter_list(&writer), text_string(&writer.text));
    grid.function = add_function(functions, purpose, mapping.threads, definition);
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
