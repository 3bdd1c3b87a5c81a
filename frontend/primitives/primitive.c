#include "frontend/primitives/primitive.h"

#include <string.h>

void primitives_bind(Evaluator *ev, Scope *library) {
    const Primitive *const tables[] = {basic_primitives,     math_primitives,     shape_primitives,  network_primitives,
                                       einsum_primitives,    training_primitives, file_primitives,   scan_primitives,
                                       attention_primitives, instance_primitives, adapter_primitives};
    for (int i = 0; i < COUNT_OF(tables); i++)
        for (const Primitive *primitive = tables[i]; primitive->name; primitive++)
            scope_bind(ev, library, eval_intern(ev, primitive->name),
                       (Value){.kind = VALUE_PRIMITIVE, .primitive = primitive});
}

Op primitive_op(Evaluator *ev, Argument spelling) {
    const char *name = expect_string(ev, spelling);
    for (int op = 0; op < OP_COUNT; op++)
        if (strcmp(name, op_name((Op)op)) == 0)
            return (Op)op;
    INTERNAL_ERROR("the library names an unknown op, %s", name);
}
