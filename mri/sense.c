#include "mri/sense.h"

#include <math.h>
#include <omp.h>
#include <string.h>

#include "mri/device_sense.h"
#include "mri/kernels.h"
#include "recon/solvers.h"
#include "recon/vectors.h"

/* One thread's rows of working memory. */
enum { PROFILE, SPECTRUM, MASKED, RESIDUAL, SOLVER, WORK_ROWS = SOLVER + IMAGE_SOLVER_ARRAYS };

typedef struct {
    Operator op;
    int coils, lines, stride, threads;
    const MriKernels *kernels;
    const Fft *fft;
    const Complex *maps;
    int *indices; /* of the lines in the FFT */
    Complex *work;
} Sense;

typedef struct {
    const Sense *sense;
    const Complex *maps;
    Complex *work;
} Row;

static Row begin_row(const Sense *sense, int row) {
    return (Row){sense, sense->maps + (size_t)row * sense->coils * sense->op.columns,
                 sense->work + (size_t)omp_get_thread_num() * WORK_ROWS * sense->stride};
}

static Complex *work(const Row *row, int name) { return row->work + (size_t)name * row->sense->stride; }

static const Complex *coil_spectrum(const Row *row, int coil, const Complex *image) {
    int columns = row->sense->op.columns;
    row->sense->kernels->multiply(work(row, PROFILE), row->maps + (size_t)coil * columns, image, columns);
    fft_forward(row->sense->fft, work(row, PROFILE), work(row, SPECTRUM));
    return work(row, SPECTRUM);
}

/* From MASKED, which is only ever written at the acquired lines. */
static void add_coil(const Row *row, int coil, Complex *image) {
    int columns = row->sense->op.columns;
    fft_inverse(row->sense->fft, work(row, MASKED), work(row, PROFILE));
    if (coil == 0)
        vector_fill((float *)image, 0, (size_t)2 * columns);
    row->sense->kernels->add_conjugate(image, row->maps + (size_t)coil * columns, work(row, PROFILE), columns);
}

/* out = A^H (data_weight * data + image_weight * A image); either input may be NULL. */
static void adjoint_row(const Row *row, const Complex *data, float image_weight, const Complex *image, Complex *out) {
    const Sense *sense = row->sense;
    float unitary = 1 / sqrtf((float)sense->op.columns), weight = image_weight * unitary * unitary;
    Complex *masked = work(row, MASKED);
    for (int coil = 0; coil < sense->coils; coil++) {
        const Complex *spectrum = image ? coil_spectrum(row, coil, image) : NULL;
        for (int line = 0; line < sense->lines; line++)
            masked[sense->indices[line]] = spectrum ? weight * spectrum[sense->indices[line]] : 0;
        for (int line = 0; data && line < sense->lines; line++)
            masked[sense->indices[line]] += unitary * data[coil * sense->lines + line];
        add_coil(row, coil, out);
    }
}

static Complex *image_row(const Sense *sense, const float *image, int row) {
    return (Complex *)image + (size_t)row * sense->op.columns;
}

static Complex *data_row(const Sense *sense, const float *data, int row) {
    return (Complex *)data + (size_t)row * sense->coils * sense->lines;
}

static void forward(Operator *op, const float *image, float *data) {
    const Sense *sense = (Sense *)op;
    float unitary = 1 / sqrtf((float)op->columns);
#pragma omp parallel for num_threads(sense->threads)
    for (int index = 0; index < op->rows; index++) {
        Row row = begin_row(sense, index);
        Complex *out = data_row(sense, data, index);
        for (int coil = 0; coil < sense->coils; coil++) {
            const Complex *spectrum = coil_spectrum(&row, coil, image_row(sense, image, index));
            for (int line = 0; line < sense->lines; line++)
                *out++ = unitary * spectrum[sense->indices[line]];
        }
    }
}

static void adjoint_rows(const Sense *sense, const float *data, const float *image, float *out) {
#pragma omp parallel for num_threads(sense->threads)
    for (int index = 0; index < sense->op.rows; index++) {
        Row row = begin_row(sense, index);
        adjoint_row(&row, data ? data_row(sense, data, index) : NULL, 1, image ? image_row(sense, image, index) : NULL,
                    image_row(sense, out, index));
    }
}

static void adjoint(Operator *op, const float *data, float *image) { adjoint_rows((Sense *)op, data, NULL, image); }
static void normal(Operator *op, const float *image, float *out) { adjoint_rows((Sense *)op, NULL, image, out); }

static void normal_row(void *row, const float *in, float *out) {
    adjoint_row(row, NULL, 1, (Complex *)in, (Complex *)out);
}

static void solve_row(Row *row, const Complex *data, float noise, const float *spread, int iterations, float *image) {
    int columns = row->sense->op.columns;
    adjoint_row(row, data, -1, (Complex *)image, work(row, RESIDUAL));
    solve_in_image_space(&(ImagePart){columns, (float)row->sense->lines / (float)columns, row, normal_row, 1}, noise,
                         spread, iterations, (float *)work(row, RESIDUAL), image, (float *)work(row, SOLVER));
}

static bool solve(Operator *op, const Measurements *measured, const float *spread, int iterations, float *image) {
    const Sense *sense = (Sense *)op;
#pragma omp parallel for num_threads(sense->threads) schedule(dynamic, 8)
    for (int index = 0; index < op->rows; index++) {
        Row row = begin_row(sense, index);
        solve_row(&row, data_row(sense, measured->data, index), measured->noise, spread + (size_t)index * op->columns,
                  iterations, (float *)image_row(sense, image, index));
    }
    return true;
}

static Operator *to_device(const Operator *op, Arena *arena) {
    const Sense *sense = (const Sense *)op;
    return device_sense_create(op, sense->maps, sense->coils, sense->indices, sense->lines, arena);
}

Operator *sense_create(const Lines *lines, const Complex *maps, Arena *arena) {
    static const OperatorMethods METHODS = {forward, adjoint, normal, solve, NULL, NULL, to_device};
    Sense *sense = NEW(arena, Sense, 1);
    if (!sense)
        return NULL;
    *sense = (Sense){.op = {&METHODS, lines->samples, lines->total, 2,
                            (size_t)2 * lines->samples * lines->coils * lines->count, false, .planes = 1},
                     .coils = lines->coils,
                     .lines = lines->count,
                     .stride = fft_stride(lines->total),
                     .threads = omp_get_max_threads(),
                     .kernels = SELECT_KERNELS(mri_kernels),
                     .fft = fft_plan(lines->total),
                     .maps = maps,
                     .indices = NEW(arena, int, lines->count)};
    sense->work = NEW(arena, Complex, (size_t)sense->threads * WORK_ROWS * sense->stride);
    if (!sense->fft || arena->failed)
        return NULL;
    for (int line = 0; line < lines->count; line++)
        sense->indices[line] = line_fft_index(lines, line);
    return &sense->op;
}

float *sense_data(const Lines *lines, Arena *arena) {
    size_t per_row = (size_t)lines->coils * lines->count;
    Complex *data = NEW(arena, Complex, per_row * lines->samples);
    for (size_t i = 0; data && i < per_row; i++) {
        Complex factor = line_fft_factor(lines, (int)(i % lines->count));
        for (int row = 0; row < lines->samples; row++)
            data[row * per_row + i] = factor * lines->values[i * lines->samples + row];
    }
    return (float *)data;
}
