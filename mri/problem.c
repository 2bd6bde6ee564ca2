#include "mri/problem.h"

#include <math.h>
#include <string.h>

#include "mri/coils.h"
#include "mri/espirit.h"
#include "mri/sense.h"
#include "recon/vectors.h"

enum { MOST_COILS = 16, SENSE_ITERATIONS = 20 };
static const float SENSE_SPREAD = 0.1F; /* Tikhonov's weight is (noise / this)^2 */
static const float TV_WEIGHT = 0.15F;   /* over the noise level */
static const double MISFIT_WARNING = 3; /* noise levels */

typedef struct {
    Problem problem;
    MriScan scan;
    const Complex *maps; /* [readout][coils][phase] */
    int coils;
    float *shading; /* [readout][phase] from the operator's units to the receiver's */
} MriProblem;

/* The operator's rows are the pixels' columns. */
static void write_pixels(const MriProblem *self, const float *image, int channels, float *pixels) {
    const MriScan *scan = &self->scan;
    int skipped = scan->encoded[1] / 2 - scan->matrix[1] / 2;
    for (int row = 0; row < scan->matrix[1]; row++)
        for (int column = 0; column < scan->matrix[0]; column++) {
            size_t i = (size_t)column * scan->encoded[1] + skipped + row;
            float magnitude =
                channels == 1 ? image[i] : sqrtf(image[2 * i] * image[2 * i] + image[2 * i + 1] * image[2 * i + 1]);
            *pixels++ = self->shading[i] * magnitude;
        }
}

static void to_pixels(const Problem *problem, const float *image, float *pixels) {
    write_pixels((const MriProblem *)problem, image, 2, pixels);
}

/* Through the coil images, since each set of maps absorbs its own estimate of the object's phase. */
static void adopt(const Problem *problem, const Problem *other, const float *image, float *out) {
    const MriProblem *self = (const MriProblem *)problem, *from = (const MriProblem *)other;
    size_t columns = problem->op->columns;
    for (size_t pixel = 0; pixel < operator_pixels(problem->op); pixel++) {
        size_t first = pixel / columns * self->coils * columns + pixel % columns;
        Complex overlap = 0;
        for (size_t i = first; i < first + self->coils * columns; i += columns)
            overlap += conjf(self->maps[i]) * from->maps[i];
        float gain = self->shading[pixel] > 0 ? from->shading[pixel] / self->shading[pixel] : 0;
        ((Complex *)out)[pixel] = gain * overlap * ((const Complex *)image)[pixel];
    }
}

bool mri_is_undersampled(const MriScan *scan, Readouts readouts) {
    SCRATCH(scratch);
    bool *seen = NEW(&scratch, bool, scan->encoded[1]);
    int lines = 0;
    for (const Readout *readout = readouts.items; seen && readout < readouts.items + readouts.count; readout++) {
        lines += readout->imaging && !seen[mri_line(scan, readout->step)];
        seen[mri_line(scan, readout->step)] |= readout->imaging;
    }
    return lines < scan->encoded[1];
}

/* A power of two that brings the data near 1, where their squares are safe in float. */
static float working_gain(Readouts readouts) {
    float peak = 0;
    for (int i = 0; i < readouts.count; i++)
        peak = fmaxf(peak, readouts.items[i].peak);
    return peak > 0 ? ldexpf(1, CLAMP(4 - ilogbf(peak), -120, 120)) : 1;
}

/* Whitening should change the noise and not the brightness, so the shading undoes what it does to the latter. */
static bool whiten(MriProblem *self, Lines *lines, Lines *calibration, Arena *scratch) {
    const MriScan *scan = &self->scan;
    Centre centre;
    return lines_mix(lines, scan->whitener, scan->coils, scratch) &&
           lines_mix(calibration, scan->whitener, scan->coils, scratch) && centre_find(calibration, scratch, &centre) &&
           (!centre.lines || centre_shading(&centre, scan->colourer, self->shading));
}

static bool compress(Lines *lines, Lines *calibration, Arena *scratch) {
    if (lines->coils <= MOST_COILS)
        return true;
    const Complex *matrix = coils_compress(calibration, MOST_COILS, scratch);
    return matrix && lines_mix(lines, matrix, MOST_COILS, scratch) &&
           lines_mix(calibration, matrix, MOST_COILS, scratch);
}

static const Complex *estimate_maps(const Lines *calibration, float noise, Arena *arena, Arena *scratch, Error *error) {
    size_t size = (size_t)calibration->samples * calibration->coils * calibration->total;
    Complex *maps = NEW(arena, Complex, size);
    Centre centre;
    bool enough_memory = maps && centre_find(calibration, scratch, &centre);
    if (enough_memory && centre.lines < (centre.coils > 1 ? ESPIRIT_MIN_LINES : 1)) {
        error_set(error, "coil maps need %d adjacent calibration lines about the centre of k-space, and there are %d",
                  centre.coils > 1 ? ESPIRIT_MIN_LINES : 1, centre.lines);
        return NULL;
    }
    if (enough_memory && espirit_maps(&centre, noise, maps))
        return maps;
    error_set(error, "out of memory");
    return NULL;
}

/* Scales the data so that the zero-filled image's 99th percentile is 1, and sets the noise level to match. */
static void set_measurements(MriProblem *self, float *data, float noise, float *work) {
    Problem *problem = &self->problem;
    Operator *op = problem->op;
    size_t pixels = operator_pixels(op), count = 0;
    op->methods->adjoint(op, data, problem->backprojection);
    for (size_t i = 0; i < pixels; i += 3)
        work[count++] = cabsf(((Complex *)problem->backprojection)[i]);
    float bright = fmaxf(vector_quantile(work, count, 0.99), 0.02F * vector_max(work, count));
    float scale = bright > 0 ? 1 / bright : 1;
    vector_scale(data, scale, op->data_size);
    vector_scale(problem->backprojection, scale, 2 * pixels);
    vector_scale(self->shading, bright, pixels);
    for (size_t i = 0; i < pixels; i++)
        problem->pixel_scale += self->shading[i] / (double)pixels;
    problem->noise_floor = problem->pixel_scale * noise * scale * sqrt(self->scan.coils - 1);
    double strength = vector_norm(data, op->data_size) / sqrt((double)op->data_size / 2);
    problem->measured = (Measurements){data, NULL, (float)(noise * scale + OPERATOR_ERROR * strength + 1e-6)};
}

/* CG-SENSE, regularised towards the zero-filled image so that noise does not dim it. What even this fit leaves over is
 * the maps' error, which then counts as noise. */
static bool fit(Problem *problem, float *image) {
    memcpy(image, problem->backprojection, operator_image_size(problem->op) * sizeof *image);
    if (!problem_solve(problem, SENSE_SPREAD, SENSE_ITERATIONS, image))
        return false;
    problem->direct_residual = problem_residual(problem, image);
    double level = problem_noise_level(problem), misfit = level > 0 ? problem->direct_residual / level : 0;
    if (misfit > MISFIT_WARNING)
        problem->warning =
            "the coil maps fit the data poorly: the object may fold over the field of view, or have moved";
    problem->measured.noise *= (float)fmax(misfit, 1);
    problem->tv_weight = TV_WEIGHT / problem->measured.noise;
    return true;
}

static bool build(MriProblem *self, Readouts readouts, bool direct_only, Error *error) {
    SCRATCH(scratch);
    Problem *problem = &self->problem;
    Arena *arena = &problem->arena;
    const MriScan *scan = &self->scan;
    size_t pixels = (size_t)scan->matrix[0] * scan->encoded[1];
    float gain = working_gain(readouts), *image = NEW(&scratch, float, 2 * pixels),
          *work = NEW(&scratch, float, pixels);
    problem->direct = NEW(arena, float, (size_t)scan->matrix[0] * scan->matrix[1]);
    self->shading = NEW(arena, float, pixels);
    Lines lines, calibration = {0};
    if (arena->failed || !lines_collect(scan, readouts, LINES_FOR_IMAGE, gain, &scratch, &lines))
        return OUT_OF_MEMORY(error);
    bool full = lines.count == lines.total;
    if ((!full || !direct_only || scan->whitener) &&
        !lines_collect(scan, readouts, LINES_FOR_MAPS, gain, &scratch, &calibration))
        return OUT_OF_MEMORY(error);
    if (!lines.count)
        return FAIL(error, "there are calibration lines but no imaging lines");
    vector_fill(self->shading, 1, pixels);
    if (scan->whitener && !whiten(self, &lines, &calibration, &scratch))
        return OUT_OF_MEMORY(error);
    vector_scale(self->shading, 1 / gain, pixels);

    if (full) { /* the coil images are the data's inverse transform, so the residual is zero */
        if (!lines_combine(&lines, work))
            return OUT_OF_MEMORY(error);
        write_pixels(self, work, 1, problem->direct);
        if (direct_only)
            return true;
    }
    float noise = gain * scan->noise / sqrtf(lines.averages);
    if (!compress(&lines, &calibration, &scratch) || (!scan->whitener && !lines_estimate_noise(&lines, &noise)))
        return OUT_OF_MEMORY(error);
    const Complex *maps = estimate_maps(&calibration, noise, arena, &scratch, error);
    if (!maps)
        return false;
    float *data = sense_data(&lines, arena);
    problem->backprojection = NEW(arena, float, 2 * pixels);
    if (!(problem->op = sense_create(&lines, maps, arena)))
        return OUT_OF_MEMORY(error);
    problem->density = (float)lines.count / (float)lines.total;
    problem->to_pixels = to_pixels;
    problem->adopt = adopt;
    self->maps = maps;
    self->coils = lines.coils;
    set_measurements(self, data, noise, work);
    if (!fit(problem, image))
        return OUT_OF_MEMORY(error);
    if (!full)
        to_pixels(problem, image, problem->direct);
    return true;
}

Problem *mri_problem_create(const MriScan *scan, Readouts readouts, bool direct_only, Error *error) {
    Arena arena = {0};
    MriProblem *self = NEW(&arena, MriProblem, 1);
    if (self)
        *self = (MriProblem){.problem.arena = arena, .scan = *scan};
    if (self ? build(self, readouts, direct_only, error) : OUT_OF_MEMORY(error))
        return &self->problem;
    problem_free((Problem *)self);
    return NULL;
}
