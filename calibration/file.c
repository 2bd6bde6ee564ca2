#include "calibration/file.h"

#include <errno.h>
#include <math.h>
#include <string.h>

#include "calibration/features.h"
#include "recon/files.h"
#include "recon/sampler.h"

static const char KIND[] = "conrecon-calibration", BYTE_ORDER_MARK[] = "\xef\xbb\xbf";
enum { MAX_BYTES = 1 << 28, SLICE_VALUES = sizeof(SliceRecord) / sizeof(double) };

/* Arrays of doubles with these lengths, outermost first. NaN is null. */
// NOLINTNEXTLINE(misc-no-recursion): three levels at most
static json_t *numbers_to_json(const double **values, const int *lengths, int depth) {
    if (!depth) {
        double value = *(*values)++;
        return isfinite(value) ? json_real(value) : json_null();
    }
    json_t *array = json_array();
    for (int i = 0; i < *lengths; i++)
        json_array_append_new(array, numbers_to_json(values, lengths + 1, depth - 1));
    return array;
}

// NOLINTNEXTLINE(misc-no-recursion)
static bool numbers_from_json(json_t *json, double **values, const int *lengths, int depth) {
    if (!depth) {
        *(*values)++ = json_is_null(json) ? NAN : json_number_value(json);
        return json_is_null(json) || json_is_number(json);
    }
    bool fits = json_is_array(json) && json_array_size(json) == (size_t)*lengths;
    for (int i = 0; fits && i < *lengths; i++)
        fits = numbers_from_json(json_array_get(json, i), values, lengths + 1, depth - 1);
    return fits;
}

static int column_count(RecordShape shape) { return SLICE_VALUES - (shape.perceptual ? 0 : 2); }

/* A record's values in the file's order. The perceptual metric's two come last. */
static double *column(SliceRecord *record, int index) {
    enum { FIRST = METRIC_PERCEPTUAL };
    if (index >= 2 * FIRST + FEATURES)
        return index == 2 * FIRST + FEATURES ? &record->measured[FIRST] : &record->sampled[FIRST];
    return index < FIRST       ? &record->measured[index]
           : index < 2 * FIRST ? &record->sampled[index - FIRST]
                               : &record->features[index - 2 * FIRST];
}

/* Between the records and values[rounds][slices][columns]. */
static void exchange_slices(const Subject *subject, RecordShape shape, double *values, bool to_records) {
    for (SliceRecord *record = subject->slices; record < subject_slices(subject, shape.rounds); record++)
        for (int i = 0; i < column_count(shape); i++, values++)
            *(to_records ? column(record, i) : values) = to_records ? *values : *column(record, i);
}

typedef struct {
    const char *key;
    double *values;
    int depth, lengths[3];
} Table;

enum { SUBJECT_TABLES = 4 };

/* Gives the room for the last table, or NULL. */
static double *subject_tables(const Subject *subject, RecordShape shape, Arena *arena, Table tables[SUBJECT_TABLES]) {
    double *slices = NEW(arena, double, (size_t)shape.rounds * subject->slice_count * SLICE_VALUES);
    tables[0] = (Table){"descriptors", (double *)subject->descriptors, 1, {DESCRIPTORS}};
    tables[1] = (Table){"task_truths", (double *)subject->task_truths, 1, {shape.tasks}};
    tables[2] = (Table){"task_samples", subject->task_samples, 3, {shape.rounds, shape.tasks, shape.samples}};
    tables[3] = (Table){"slices", slices, 3, {shape.rounds, subject->slice_count, column_count(shape)}};
    return slices;
}

json_t *subject_to_json(const Subject *subject, RecordShape shape) {
    Table tables[SUBJECT_TABLES];
    SCRATCH(scratch);
    double *slices = subject_tables(subject, shape, &scratch, tables);
    if (!slices)
        return NULL;
    exchange_slices(subject, shape, slices, false);
    json_t *json = json_object();
    for (Table *table = tables; table < tables + SUBJECT_TABLES; table++)
        json_object_set_new(json, table->key,
                            numbers_to_json((const double **)&table->values, table->lengths, table->depth));
    return json;
}

bool subject_from_json(json_t *json, RecordShape shape, Arena *arena, Subject *subject) {
    size_t slices = json_array_size(json_array_get(json_object_get(json, "slices"), 0));
    if (slices < 1 || slices > UINT16_MAX + 1 || !subject_init(subject, shape, (int)slices, arena))
        return false;
    Table tables[SUBJECT_TABLES];
    SCRATCH(scratch);
    double *values = subject_tables(subject, shape, &scratch, tables);
    for (Table *table = tables; table < tables + SUBJECT_TABLES; table++)
        if (!values ||
            !numbers_from_json(json_object_get(json, table->key), &table->values, table->lengths, table->depth))
            return false;
    exchange_slices(subject, shape, values, true);
    return true;
}

static json_t *integers_to_json(const int *values, int count) {
    json_t *array = json_array();
    for (int i = 0; i < count; i++)
        json_array_append_new(array, json_integer(values[i]));
    return array;
}

static bool integer_from_json(json_t *json, int low, int high, int *value) {
    double number = json_is_number(json) ? json_number_value(json) : NAN;
    bool fits = number >= low && number <= high && number == floor(number);
    *value = fits ? (int)number : 0;
    return fits;
}

json_t *calibration_setup_to_json(const Calibration *calibration) {
    const Schedule *schedule = &calibration->schedule;
    const double *positions = schedule->positions;
    json_t *tasks = json_array(), *columns = json_array();
    for (int task = 0; task < calibration->shape.tasks; task++)
        json_array_append_new(tasks, json_string(calibration->tasks[task]));
    for (int i = 0; i < 2 * METRIC_PERCEPTUAL; i++)
        json_array_append_new(columns, json_sprintf("%s_%s", i < METRIC_PERCEPTUAL ? "measured" : "sampled",
                                                    METRIC_NAMES[i % METRIC_PERCEPTUAL]));
    for (int i = 0; i < FEATURES; i++)
        json_array_append_new(columns, json_string(FEATURE_NAMES[i]));
    for (int i = 0; calibration->shape.perceptual && i < 2; i++)
        json_array_append_new(columns, json_string(i ? "sampled_perceptual" : "measured_perceptual"));
    return json_pack("{ss si sO so so so so so}", "kind", KIND, "format", 1 + calibration->shape.perceptual, "bound_to",
                     calibration->binding, "tasks", tasks, "round_ends",
                     integers_to_json(schedule->ends, schedule->rounds + 1), "steps",
                     integers_to_json(schedule->steps, schedule->count), "positions",
                     numbers_to_json(&positions, &schedule->count, 1), "slice_columns_db", columns);
}

static bool dump(json_t *json, FILE *file) { return json && json_dumpf(json, file, CALIBRATION_JSON_FLAGS) == 0; }

/* One field, or one subject, a line. */
bool calibration_write(const char *path, const Calibration *calibration, Error *error) {
    json_t *setup = calibration_setup_to_json(calibration), *value;
    FILE *file = setup ? fopen(path, "we") : NULL;
    bool written = file && fputs("{\n", file) >= 0;
    const char *key;
    json_object_foreach(setup, key, value) written =
        written && fprintf(file, "\"%s\": ", key) > 0 && dump(value, file) && fputs(",\n", file) >= 0;
    written = written && fprintf(file, "\"subjects\": %d,\n\"records\": [", calibration->subject_count) > 0;
    for (int i = 0; written && i < calibration->subject_count; i++) {
        json_t *record = subject_to_json(&calibration->subjects[i], calibration->shape);
        written = fputs(i ? ",\n" : "\n", file) >= 0 && dump(record, file);
        json_decref(record);
    }
    written = written && fputs("\n]}\n", file) >= 0;
    json_decref(setup);
    return (file && fclose(file) == 0 && written) || FAIL(error, "cannot write the calibration: %s", strerror(errno));
}

static bool read_schedule(json_t *root, Calibration *calibration) {
    Schedule *schedule = &calibration->schedule;
    json_t *ends = json_object_get(root, "round_ends"), *steps = json_object_get(root, "steps");
    size_t count = json_array_size(steps), rounds = json_array_size(ends) - 1;
    if (count > UINT16_MAX + 1 || rounds < 1 || rounds > MAX_ROUNDS)
        return false;
    *schedule = (Schedule){
        (int)count, NEW(&calibration->arena, int, count), NEW(&calibration->arena, double, count), (int)rounds, {0}};
    double *positions = schedule->positions;
    bool fits = !calibration->arena.failed &&
                numbers_from_json(json_object_get(root, "positions"), &positions, &schedule->count, 1);
    for (size_t i = 0; fits && i < count; i++)
        fits = integer_from_json(json_array_get(steps, i), 0, UINT16_MAX, &schedule->steps[i]);
    for (size_t i = 0; fits && i <= rounds; i++)
        fits = integer_from_json(json_array_get(ends, i), i ? schedule->ends[i - 1] + 1 : 1, schedule->count,
                                 &schedule->ends[i]);
    return fits && schedule->ends[rounds] == schedule->count;
}

static bool read_tasks(json_t *tasks, Calibration *calibration) {
    if (!json_is_array(tasks) || json_array_size(tasks) > MAX_TASKS)
        return false;
    calibration->shape.tasks = (int)json_array_size(tasks);
    for (int task = 0; task < calibration->shape.tasks; task++) {
        const char *name = json_string_value(json_array_get(tasks, task));
        if (!name || !(calibration->tasks[task] = arena_print(&calibration->arena, "%s", name)))
            return false;
    }
    return true;
}

static bool read_fields(json_t *root, Calibration *calibration, Error *error) {
    const char *kind = json_string_value(json_object_get(root, "kind"));
    json_t *records = json_object_get(root, "records");
    int format;
    if (!kind || strcmp(kind, KIND) != 0 || !integer_from_json(json_object_get(root, "format"), 1, INT32_MAX, &format))
        return FAIL(error, "it is not a conrecon calibration: 'kind' or 'format' is missing or wrong");
    if (format > CALIBRATION_FORMAT)
        return FAIL(error, "it has format %d, and this version reads up to format %d", format, CALIBRATION_FORMAT);
    calibration->shape.perceptual = format > 1;
    calibration->binding = json_incref(json_object_get(root, "bound_to"));
    if (!integer_from_json(json_object_get(calibration->binding, "samples"), 2, MAX_SAMPLES,
                           &calibration->shape.samples))
        return FAIL(error, "'bound_to' or its 'samples' is damaged");
    if (!read_schedule(root, calibration))
        return FAIL(error, "the schedule ('round_ends', 'steps' or 'positions') is damaged");
    if (!read_tasks(json_object_get(root, "tasks"), calibration))
        return FAIL(error, "'tasks' is damaged");
    calibration->shape.rounds = calibration->schedule.rounds;
    if (!integer_from_json(json_object_get(root, "subjects"), 1, INT32_MAX, &calibration->subject_count) ||
        (size_t)calibration->subject_count != json_array_size(records))
        return FAIL(error, "'subjects' is not the number of 'records'");
    calibration->subjects = NEW(&calibration->arena, Subject, calibration->subject_count);
    for (int i = 0; i < calibration->subject_count; i++)
        if (!calibration->subjects || !subject_from_json(json_array_get(records, i), calibration->shape,
                                                         &calibration->arena, &calibration->subjects[i]))
            return FAIL(error, "record %d is damaged", i + 1);
    return true;
}

bool calibration_read(const char *path, Calibration *calibration, Error *error) {
    SCRATCH(scratch);
    size_t size;
    json_error_t cause;
    const char *text = file_read(&scratch, path, MAX_BYTES, &size, error);
    size_t skipped = text && strncmp(text, BYTE_ORDER_MARK, strlen(BYTE_ORDER_MARK)) == 0 ? strlen(BYTE_ORDER_MARK) : 0;
    json_t *root = text ? json_loadb(text + skipped, size - skipped, JSON_REJECT_DUPLICATES, &cause) : NULL;
    bool read = root ? read_fields(root, calibration, error)
                     : text && FAIL(error, "it is not JSON in UTF-8: line %d: %s", cause.line, cause.text);
    json_decref(root);
    return read || FAIL_IN(error, "calibration %s", path);
}

void calibration_close(Calibration *calibration) {
    json_decref(calibration->binding);
    arena_free(&calibration->arena);
}
