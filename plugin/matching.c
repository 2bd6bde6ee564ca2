#include "plugin/matching.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "ct/fourier.h"

/* Rises whenever a change to the code alters the images or the records, so that older calibrations stop matching. */
enum { PIPELINE = 1, FOURIER_FBP_PIPELINE = 2 };

/* These are left out of a binding while they have their usual value. */
static const char *const RARE_KEYS[] = {"method", "likelihood", "partitions", "rings", "photon_counts", "lacks_water"};

static json_t *true_if(bool condition) { return condition ? json_true() : NULL; }

json_t *matching_describe(const Scan *scan, const Settings *settings, const Perceptual *perceptual) {
    SCRATCH(scratch);
    const Study *study = &scan->header.study;
    const Volume *grid = scan_grid(scan);
    const int *encoded = mri_space(scan_mri(scan))->size;
    DirectOptions direct = scan_is_ct(scan) ? settings->direct : (DirectOptions){FILTER_AUTO, .rings = RINGS_AUTO};
    return json_pack(
        "{ss* ss* ss* ss ss ss sf si ss s[ii] s[ii] so* ss ss si sf si sI ss ss* so* so* si}", "method",
        settings->method == METHOD_COSIGN ? NULL : METHOD_NAMES[settings->method], "likelihood",
        settings->method == METHOD_DDFIRE && settings->sampler.is_gaussian ? "gaussian" : NULL, "perceptual",
        perceptual ? arena_print(&scratch, "%s:%s", perceptual->name, perceptual->graph->checksum) : NULL, "modality",
        MODALITY_NAMES[grid->modality], "vendor", study->vendor, "scanner_model", study->model, "field_strength",
        round(study->field_strength * 100) / 100, "channels", scan->channels, "trajectory",
        scan->header.encoding.trajectory, "matrix", grid->columns, grid->rows, "encoded_matrix", encoded[0], encoded[1],
        "partitions", encoded[2] > 1 ? json_integer(encoded[2]) : NULL, "protocol", study->protocol, "model",
        settings->model->graph->checksum, "steps", settings->sampler.steps, "guidance",
        round(settings->sampler.guidance * 1e4) / 1e4, "samples", settings->samples, "seed", (json_int_t)settings->seed,
        "filter", FILTER_NAMES[direct.filter], "rings", direct.rings == RINGS_AUTO ? NULL : RINGS_NAMES[direct.rings],
        "photon_counts", true_if(scan_ct(scan)->has_counts), "lacks_water", true_if(grid->lacks_water), "pipeline",
        scan_is_ct(scan) && ct_may_use_fourier(&scan_ct(scan)->geometry) ? FOURIER_FBP_PIPELINE : PIPELINE);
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
    for (int i = 0; found && i < COUNT(RARE_KEYS); i++)
        if (json_object_get(expected, RARE_KEYS[i]) && !json_object_get(found, RARE_KEYS[i]))
            return arena_print(arena, "the calibration has %s, and the scan has not", RARE_KEYS[i]) ?: RARE_KEYS[i];
    return found ? NULL : "memory ran out";
}

static double within(json_t *binding, const char *key, double low, double high, double otherwise) {
    json_t *value = json_object_get(binding, key);
    return json_is_number(value) && json_number_value(value) >= low && json_number_value(value) <= high
               ? json_number_value(value)
               : otherwise;
}

static int chosen(json_t *binding, const char *key, const char *const *names, int otherwise) {
    const char *name = json_string_value(json_object_get(binding, key));
    for (int i = 0; name && names[i]; i++)
        if (strcmp(name, names[i]) == 0)
            return i;
    return otherwise;
}

Method matching_method(json_t *binding) {
    Method method = chosen(binding, "method", METHOD_NAMES, METHOD_COSIGN);
    return method_is_learned(method) ? method : METHOD_COSIGN;
}

void matching_adopt_settings(json_t *binding, Settings *settings) {
    const char *model = json_string_value(json_object_get(binding, "model"));
    if (!settings->model || !model || strcmp(model, settings->model->graph->checksum) != 0)
        return; /* they may not suit this model, and there will be no certificate */
    settings->sampler.steps =
        (int)within(binding, "steps", 1, settings->model->steps ? settings->model->steps : MAX_EVALUATIONS,
                    settings->sampler.steps);
    settings->sampler.guidance = (float)within(binding, "guidance", 0, 4, settings->sampler.guidance);
    settings->samples = (int)within(binding, "samples", 2, MAX_SAMPLES, settings->samples);
    settings->seed = (uint64_t)within(binding, "seed", 0, INT32_MAX, (double)settings->seed);
    settings->sampler.is_gaussian = json_object_get(binding, "likelihood");
    settings->direct.filter = chosen(binding, "filter", FILTER_NAMES, settings->direct.filter);
    settings->direct.rings = chosen(binding, "rings", RINGS_NAMES, settings->direct.rings);
}
