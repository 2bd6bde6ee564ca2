#include "calibration/tasks.h"

#include <dlfcn.h>
#include <math.h>
#include <string.h>
#include <zlib.h>

#include "recon/engine.h"
#include "recon/files.h"
#include "recon/numbers.h"
#include "recon/vectors.h"

static const float AIR_HU = -500;
enum { MAX_LIBRARY_BYTES = 1 << 30 };

static double region_mean(void *context, const float *pixels, int columns, int rows, const double voxel_mm[3]) {
    (void)voxel_mm;
    const double *circle = context;
    double sum = 0, count = 0;
    for (int row = 0; row < rows; row++)
        for (int column = 0; column < columns; column++)
            if ((column - circle[0]) * (column - circle[0]) + (row - circle[1]) * (row - circle[1]) <=
                circle[2] * circle[2]) {
                sum += pixels[(size_t)row * columns + column];
                count++;
            }
    return sum / count;
}

static double millilitres(double voxels, const double voxel_mm[3]) {
    return voxels * voxel_mm[0] * voxel_mm[1] * voxel_mm[2] / 1000;
}

static double volume_above(void *context, const float *pixels, int columns, int rows, const double voxel_mm[3]) {
    double count = 0;
    for (size_t i = 0; i < (size_t)columns * rows; i++)
        count += pixels[i] > *(const double *)context;
    return millilitres(count, voxel_mm);
}

/* Leaves out the air around the patient: whatever the image's edge reaches through air. MRI has no such values. */
static double volume_below(void *context, const float *pixels, int columns, int rows, const double voxel_mm[3]) {
    SCRATCH(scratch);
    int size = columns * rows, *pending = NEW(&scratch, int, size), waiting = 0;
    bool *outside = NEW(&scratch, bool, size);
    if (scratch.failed)
        return NAN;
    for (int i = 0; i < size; i++)
        if ((i < columns || i >= size - columns || (i + 1) % columns < 2) && pixels[i] < AIR_HU)
            outside[pending[waiting++] = i] = true;
    while (waiting) { /* a step off one side lands on the other, which is an edge too */
        int i = pending[--waiting], neighbours[] = {i - 1, i + 1, i - columns, i + columns};
        for (const int *next = neighbours; next < neighbours + COUNT(neighbours); next++)
            if (*next >= 0 && *next < size && !outside[*next] && pixels[*next] < AIR_HU)
                outside[pending[waiting++] = *next] = true;
    }
    double count = 0;
    for (int i = 0; i < size; i++)
        count += !outside[i] && pixels[i] < *(const double *)context;
    return millilitres(count, voxel_mm);
}

static double classify(void *context, const float *pixels, int columns, int rows, const double voxel_mm[3]) {
    (void)voxel_mm;
    Error error;
    Shape shape = {1, rows, columns};
    Engine *engine = engine_plan(context, &shape, &error);
    if (!engine)
        return NAN;
    memcpy(engine_input(engine, 0), pixels, sizeof *pixels * rows * columns);
    double value = engine_run(engine, &error) ? *engine_output(engine, 0, &shape) : NAN;
    engine_free(engine);
    return value;
}

static bool open_classifier(Task *task, const char *path, Arena *arena, Error *error) {
    if (!(task->context = task->classifier = graph_load(path, error)))
        return false;
    task->function = classify;
    task->reduction = TASK_MAX;
    task->name = arena_print(arena, "classifier:%s", task->classifier->checksum);
    return task->classifier->input_count == 1 || FAIL(error, "a classifier has one input");
}

static bool open_callback(Task *task, const char *path, Arena *arena, Error *error) {
    SCRATCH(scratch);
    size_t size;
    const void *bytes = file_read(&scratch, path, MAX_LIBRARY_BYTES, &size, error);
    if (!bytes)
        return false;
    task->name = arena_print(arena, "callback:%08x", (unsigned)crc32_z(0, bytes, size));
    task->reduction = TASK_SUM;
    const char *file =
        arena_print(&scratch, "%s%s", strchr(path, '/') ? "" : "./", path); /* not a search of the system's */
    task->library = file ? dlopen(file, RTLD_NOW) : NULL;
    task->function = task->library ? (TaskFunction *)dlsym(task->library, "conrecon_task") : NULL;
    return task->function || FAIL(error, "%s", dlerror());
}

static bool read_numbers(const char *text, int count, double *values) {
    for (int i = 0; i < count; i++)
        if (!number_next(&text, &values[i]) || *text++ != (i + 1 < count ? ',' : 0))
            return false;
    return true;
}

static const char *after(const char *text, const char *prefix) {
    return strncmp(text, prefix, strlen(prefix)) == 0 ? text + strlen(prefix) : NULL;
}

static bool open_by_form(Task *task, const char *text, Arena *arena, Error *error) {
    double *values = NEW(arena, double, 3);
    const char *rest;
    if (!values)
        return OUT_OF_MEMORY(error);
    if ((rest = after(text, "classifier:")))
        return open_classifier(task, rest, arena, error);
    if ((rest = after(text, "callback:")))
        return open_callback(task, rest, arena, error);
    if ((rest = after(text, "mean:")) && read_numbers(rest, 3, values) && values[2] >= 1) {
        const char *name = arena_print(arena, "mean:%.9g,%.9g,%.9g", values[0], values[1], values[2]);
        *task = (Task){.name = name, .function = region_mean, .context = values, .reduction = TASK_MEAN};
    } else if (((rest = after(text, "below:")) || (rest = after(text, "above:"))) && read_numbers(rest, 1, values)) {
        const char *name = arena_print(arena, "%.6s%.9g", text, values[0]);
        *task = (Task){.name = name,
                       .function = *text == 'b' ? volume_below : volume_above,
                       .context = values,
                       .reduction = TASK_SUM};
    }
    return task->function || FAIL(error, "it is none of mean:COLUMN,ROW,RADIUS, below:VALUE, above:VALUE, "
                                         "classifier:FILE.onnx and callback:FILE.so");
}

bool task_open(Task *task, const char *text, Arena *arena, Error *error) {
    *task = (Task){0};
    return (open_by_form(task, text, arena, error) && (task->name || OUT_OF_MEMORY(error))) ||
           FAIL_IN(error, "the task '%s'", text);
}

void task_close(Task *task) {
    graph_free(task->classifier);
    if (task->library)
        dlclose(task->library);
}

double task_on_slice(const Task *task, const Volume *grid, const float *pixels) {
    return task->function(task->context, pixels, grid->columns, grid->rows,
                          (double[]){grid->pixel[0], grid->pixel[1], grid->thickness > 0 ? grid->thickness : NAN});
}

double task_reduce(const Task *task, const double *values, int slices, size_t stride) {
    double sum = 0, largest = -INFINITY;
    for (int slice = 0; slice < slices; slice++) {
        sum += values[slice * stride];
        largest = fmax(largest, values[slice * stride]);
    }
    return !isfinite(sum)                 ? NAN
           : task->reduction == TASK_MAX  ? largest
           : task->reduction == TASK_MEAN ? sum / slices
                                          : sum;
}
