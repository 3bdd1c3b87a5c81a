// What the parts of export.h share.
#pragma once

#include "runtime/export/export.h"

#include <jansson.h>

typedef struct {
    const ExportRequest *request;
    const DlcProgram *program;
    WeightFiles files;
    const WeightFile *origin; // a file of the published folder
    Match *matches;
    Match *in_origin;       // the matches if that folder were all
    json_t *declared;       // what `exports_as` puts into config.json, or NULL
    const char *class_name; // from that, or NULL
} Exporter;

// Whether the class that is exported has no head. So it is taken to be, if the program names none.
bool exports_bare_model(const Exporter *exporter);

// tensors.c: model.safetensors, with the adapters merged.
bool export_tensors(const Exporter *exporter, const char *path, Error *error);

// config.c: the origin's config.json, with the class, the labels and the type of the weights.
bool export_config(const Exporter *exporter, const char *path, Error *error);
