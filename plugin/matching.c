#include "plugin/matching.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* Rises whenever a change to the code alters the images or the records, so that older calibrations stop matching. */
enum { PIPELINE = 1 };

json_t *matching_describe(const Scan *scan, const Settings *settings) {
    const Header *header = &scan->header;
    const Study *study = &header->study;
    bool ct = header->grid.modality == MODALITY_CT;
    return json_pack("{ss ss ss sf si ss s[ii] s[ii] ss ss si sf si sI ss si}", "modality",
                     MODALITY_NAMES[header->grid.modality], "vendor", study->vendor, "scanner_model", study->model,
                     "field_strength", round(study->field_strength * 100) / 100, "channels", scan->channels,
                     "trajectory", header->trajectory, "matrix", header->grid.columns, header->grid.rows,
                     "encoded_matrix", ct ? 0 : header->mri.encoded[0], ct ? 0 : header->mri.encoded[1], "protocol",
                     study->protocol, "model", settings->model->graph->checksum, "steps", settings->cosign.steps,
                     "guidance", round(settings->cosign.guidance * 1e4) / 1e4, "samples", settings->samples, "seed",
                     (json_int_t)settings->seed, "filter", FILTER_NAMES[ct ? settings->filter : FILTER_AUTO],
                     "pipeline", PIPELINE);
}

/* Other JSON writers turn 1.0 into 1, and back. */
static bool same(json_t *a, json_t *b) { // NOLINT(misc-no-recursion): ours, which is `b`, has one level
    if (json_is_number(b))
        return json_is_number(a) && json_number_value(a) == json_number_value(b);
    if (!json_is_array(b))
        return json_equal(a, b);
    bool equal = json_array_size(a) == json_array_size(b);
    for (size_t i = 0; equal && i < json_array_size(b); i++)
        equal = same(json_array_get(a, i), json_array_get(b, i));
    return equal;
}

const char *matching_difference(json_t *expected, json_t *found, Arena *arena) {
    const char *key;
    json_t *value;
    json_object_foreach(found, key, value) {
        json_t *other = json_object_get(expected, key);
        if (same(other, value))
            continue;
        size_t flags = JSON_ENCODE_ANY | JSON_REAL_PRECISION(7);
        char *ours = json_dumps(value, flags), *theirs = json_dumps(other, flags);
        const char *text = arena_print(arena, "%s is %s, and the calibration's is %s", key, ours ? ours : "?",
                                       theirs ? theirs : "missing");
        free(ours);
        free(theirs);
        return text ? text : key;
    }
    return found ? NULL : "memory ran out";
}

static double within(json_t *binding, const char *key, double low, double high, double otherwise) {
    json_t *value = json_object_get(binding, key);
    return json_is_number(value) && json_number_value(value) >= low && json_number_value(value) <= high
               ? json_number_value(value)
               : otherwise;
}

void matching_adopt_settings(json_t *binding, Settings *settings) {
    const char *model = json_string_value(json_object_get(binding, "model")),
               *filter = json_string_value(json_object_get(binding, "filter"));
    if (!settings->model || !model || strcmp(model, settings->model->graph->checksum) != 0)
        return; /* they may not suit this model, and there will be no certificate */
    settings->cosign.steps = (int)within(binding, "steps", 1, settings->model->steps, settings->cosign.steps);
    settings->cosign.guidance = (float)within(binding, "guidance", 0, 4, settings->cosign.guidance);
    settings->samples = (int)within(binding, "samples", 2, MAX_SAMPLES, settings->samples);
    settings->seed = (uint64_t)within(binding, "seed", 0, INT32_MAX, (double)settings->seed);
    for (FbpFilter kind = 0; filter && FILTER_NAMES[kind]; kind++)
        if (strcmp(filter, FILTER_NAMES[kind]) == 0)
            settings->filter = kind;
}
