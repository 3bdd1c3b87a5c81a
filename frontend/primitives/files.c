// Primitives that say how the executable reads its inputs, and for the files that readers embed in it.
#include "frontend/primitives/primitive.h"

#include <string.h>

// _vocabulary(vocab): the text of that file, which lives as long as the model.
PRIMITIVE(vocabulary) {
    const char *text = sources_load_text(ev->sources, expect_string(ev, args[0]), ev->graph->origin.at);
    if (!text)
        longjmp(*ev->on_error, 1);
    eval_spend(ev, 100 + (int64_t)strlen(text) / 16);
    return value_string(text);
}

// _line_number(text, line): the number, from 0, of the last line that is just that, or none. With none for the line,
// how many lines there are.
PRIMITIVE(line_number) {
    const char *wanted = args[1].value.kind == VALUE_NONE ? NULL : expect_string(ev, args[1]);
    Value found = value_none();
    int64_t count = 0;
    for (const char *line = expect_string(ev, args[0]); *line; count++) {
        const char *end = strchrnul(line, '\n');
        size_t length = (size_t)(end - line) - (end > line && end[-1] == '\r');
        if (wanted && length == strlen(wanted) && memcmp(line, wanted, length) == 0)
            found = value_int(count);
        line = *end ? end + 1 : end;
    }
    eval_spend(ev, count / 8);
    return wanted ? found : value_int(count);
}

// _pad_with(target, ignore_index): asks that the lists which the target is cut from be padded with that label. Gives
// it.
PRIMITIVE(pad_with) {
    if (args[0].value.kind == VALUE_TENSOR) {
        LossTarget target = {args[0].value.tensor, expect_int(ev, args[1]), ev->graph->origin.at};
        vec_push(ev->arena, &ev->loss_targets, target);
    }
    return args[1].value;
}

const Primitive file_primitives[] = {
    {"_pad_with", 2, pad_with}, {"_vocabulary", 1, vocabulary}, {"_line_number", 2, line_number}, {0}};
