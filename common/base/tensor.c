#include "common/base/tensor.h"

#include <stdio.h>
#include <string.h>

#include "common/macros.h"

int64_t dlc_tensor_elements(const DlcTensor *tensor) {
    int64_t elements = 1;
    for (int axis = 0; axis < tensor->rank; axis++)
        elements *= tensor->dims[axis];
    return elements;
}

int64_t dlc_tensor_bytes(const DlcTensor *tensor) {
    return dlc_tensor_elements(tensor) * dlc_type_bytes(tensor->type);
}

// Adds the sizes and the closing bracket to an opened list.
static Description finish_dims(Description list, int64_t rank, const int64_t *dims) {
    for (int axis = 0; axis <= rank; axis++) {
        size_t length = strlen(list.text), room = sizeof list.text - length;
        if (axis == rank)
            snprintf(list.text + length, room, "]");
        else
            snprintf(list.text + length, room, "%s%lld", list.text[length - 1] == '[' ? "" : ", ",
                     (long long)dims[axis]);
    }
    return list;
}

Description describe_dims(int64_t rank, const int64_t *dims) {
    return finish_dims((Description){"["}, rank, dims);
}

Description describe_rows(const DlcTensor *tensor) {
    Description list;
    snprintf(list.text, sizeof list.text, "%s%s", dlc_type_name(tensor->type),
             tensor->shape_text ? tensor->shape_text : "[batch");
    return tensor->shape_text ? list : finish_dims(list, tensor->rank, tensor->dims);
}

Description describe_bytes(int64_t bytes) {
    static const char *const UNITS[] = {"B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
    double amount = (double)bytes;
    int unit = 0;
    for (; amount >= 1024 && unit + 1 < COUNT_OF(UNITS); unit++)
        amount /= 1024;
    Description result;
    snprintf(result.text, sizeof result.text, "%.*f %s", unit ? 1 : 0, amount, UNITS[unit]);
    return result;
}
