// The function of a bundle. Each member has a range of the grid's blocks. A block finds its member by bisection, takes
// that one's pointers, and runs its statements, which are there once for all the members that have the same ones.
#include "codegen/cuda/kernels/bundle.h"

#include "codegen/cuda/kernels/bodies.h"
#include "common/macros.h"

#include <string.h>

// The statements that some members share.
typedef struct {
    const Call *call; // that of the first
    Writer writer;
    DlcBundlePart part;
    VEC(const int *) arguments; // of each member
} Body;

typedef VEC(Body) Bodies;

static bool run_alike(const Call *a, const Call *b) {
    return a->kernel == b->kernel && a->gated == b->gated &&
           memcmp(a->pointers, b->pointers, sizeof(Pointer) * a->kernel->arguments.count) == 0;
}

static Body *find_body(const Bodies *bodies, const Call *member) {
    FOR_EACH (body, *bodies)
        if (run_alike(body->call, member))
            return body;
    return NULL;
}

// `grid` collects the sizes that any of them uses.
static Bodies write_bodies(const Call *bundle, const Call *members, DlcGrid *grid) {
    Bodies bodies = {0};
    for (int i = 0; i < bundle->kernel->parts.count; i++) {
        Body *body = find_body(&bodies, &members[i]);
        if (!body) {
            Writer writer = writer_create(&members[i], grid);
            writer.depth = 3; // inside the function, a test of the block, and a lambda
            Mapping mapping = choose_bundled_mapping(&members[i]);
            write_body(&writer, &mapping, fault_argument(bundle->kernel) >= 0);
            vec_push(bundle->arena, &bodies, (Body){.call = &members[i], .writer = writer});
            body = &bodies.items[bodies.count - 1];
            memcpy(body->part.extents, grid->extents, sizeof grid->extents);
            memcpy(body->part.shares, grid->shares, sizeof grid->shares);
        }
        body->part.members++;
        vec_push(bundle->arena, &body->arguments, bundle->kernel->parts.items[i].arguments);
    }
    return bodies;
}

// Sets `member`, and the pointers, to those of the one among [first, end) that has the block.
static void write_bisection(Writer *writer, const Body *body, int first, int end) {
    if (end - first == 1) {
        Text text = {.arena = writer->arena};
        for (int i = 0; i < body->call->kernel->arguments.count; i++)
            text_printf(&text, "%sq%d = a%d;", i ? " " : "", i, body->arguments.items[first][i]);
        line(writer, "%s", text_string(&text));
        return;
    }
    int middle = (first + end) / 2;
    open_scope(writer, "if (member < %d)", middle);
    write_bisection(writer, body, first, middle);
    close_scope(writer);
    open_scope(writer, "else");
    write_bisection(writer, body, middle, end);
    close_scope(writer);
}

static const char *block_count_text(const Writer *writer, const Body *body) {
    Text text = {.arena = writer->arena};
    for (int i = 0; i < DLC_GRID_FACTORS; i++) {
        int share = (int)body->part.shares[i];
        text_printf(&text, "%s((%s + %d) / %d)", i ? " * " : "", size_text(writer, body->writer.block_extents[i]),
                    share - 1, share);
    }
    return text_string(&text);
}

// The statements are in a lambda, since only parameters can be declared free of aliases.
static void write_dispatch(Writer *writer, const Body *body, int number) {
    int count = body->arguments.count;
    line(writer, "const u32 blocks%d = %s;", number, block_count_text(writer, body));
    open_scope(writer, "if (block < %d * blocks%d)", count, number);
    line(writer, "const u32 member = block / blocks%d;", number);
    Text parameters = {.arena = writer->arena}, arguments = {.arena = writer->arena};
    for (int i = 0; i < body->call->kernel->arguments.count; i++) {
        line(writer, "%sq%d;", pointer_type(body->call, i), i);
        text_printf(&parameters, ", %s", pointer_parameter(body->call, i));
        text_printf(&arguments, ", q%d", i);
    }
    write_bisection(writer, body, 0, count);
    line(writer, "return [=](const u32 block%s) {", text_string(&parameters));
    text_append(&writer->text, body->writer.text.bytes, body->writer.text.length);
    line(writer, "}(block - member * blocks%d%s);", number, text_string(&arguments));
    close_scope(writer);
    line(writer, "block -= %d * blocks%d;", count, number);
}

DlcBundle *add_bundle(CudaFunctions *functions, Purpose purpose, const Call *bundle, const Call *members) {
    DlcGrid grid = {.threads = BLOCK_THREADS, .gated = bundle->gated};
    Bodies bodies = write_bodies(bundle, members, &grid);
    DlcBundle *result = arena_alloc(functions->arena, dlc_bundle_bytes(bodies.count));
    Writer writer = writer_create(bundle, &grid);
    line(&writer, "u32 block = blockIdx.x;");
    FOR_EACH (body, bodies) {
        write_dispatch(&writer, body, (int)result->part_count);
        result->parts[result->part_count++] = body->part;
    }
    grid.function = add_written_function(functions, purpose, &writer);
    result->grid = grid;
    return result;
}
