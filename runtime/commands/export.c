// `export`: writes the weights as a Hugging Face folder.
#include "runtime/export/export.h"

#include <string.h>

#include "runtime/commands/commands.h"

bool command_export(const Arguments *arguments, Error *error) {
    const char *type = arguments->dtype ? arguments->dtype : "f32";
    if (strcmp(type, "f32") != 0 && strcmp(type, "bf16") != 0)
        return FAIL_USAGE(error, "--dtype takes f32 or bf16, not '%s'", type);
    if (!arguments->out || !arguments->weight_count)
        return FAIL_USAGE(error, "export needs --weights FOLDER, then any trained --weights FILE, and --out DIR");
    WeightsRequest weights = {
        .sources = arguments->weights, .count = arguments->weight_count, .averaged = arguments->ema};
    ExportRequest request = {arguments->program,   weights,
                             arguments->out,       strcmp(type, "bf16") == 0 ? DLC_BF16 : DLC_F32,
                             arguments->overwrite, stderr};
    return export_folder(&request, error);
}
