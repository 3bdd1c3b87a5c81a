// Primitives for layers that hold other layers.
#include "frontend/primitives/primitive.h"

static Instance *expect_instance(Evaluator *ev, Argument argument) {
    if (argument.value.kind != VALUE_INSTANCE)
        expect_failed(ev, argument, "an instance of a layer");
    return argument.value.instance;
}

// _member(name, value): binds a name that is worked out, in the calling layer.
PRIMITIVE(member) {
    eval_bind(ev, scope, eval_intern(ev, expect_string(ev, args[0])), args[1].value);
    return value_none();
}

// _unnamed(instance) gives the instance, which takes the next name that it is bound to.
PRIMITIVE(unnamed) {
    Instance *instance = expect_instance(ev, args[0]);
    instance->key = NULL;
    instance->owner = NULL;
    return args[0].value;
}

// _copy(instance)
PRIMITIVE(copy) {
    return eval_copy_instance(ev, expect_instance(ev, args[0]));
}

const Primitive instance_primitives[] = {{"_member", 2, member}, {"_unnamed", 1, unnamed}, {"_copy", 1, copy}, {0}};
