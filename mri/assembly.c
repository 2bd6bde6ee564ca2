#include "mri/assembly.h"

#include <math.h>
#include <string.h>

#include "mri/kernels.h"
#include "recon/linalg.h"
#include "recon/vectors.h"

enum { SENSE_ITERATIONS = 20, TILE = 16 };
static const float SENSE_SPREAD = 0.1F;           /* Tikhonov's weight is (noise / this)^2 */
static const float DARK = 0.05F, DARK_SPREAD = 6; /* of the bright level; noise levels */
static const float TV_WEIGHT = 0.15F;             /* over the noise level */
static const float GUESS_ERROR = 0.08F;

typedef enum { REAL_VALUES, MAGNITUDES, ANGLES } Reading;

/* From [x][z][y] on the operator's grid to [z][y][x] of the image, about one centre. */
static void write_pixels(const MriProblem *self, const float *image, Reading reading, float *pixels) {
    const int *matrix = self->scan.matrix, *size = self->size;
    int skipped[3];
    for (int axis = 0; axis < 3; axis++)
        skipped[axis] = size[axis] / 2 - matrix[axis] / 2;
    vector_fill(pixels, 0, (size_t)matrix[0] * matrix[1] * matrix[2]);
#pragma omp parallel for collapse(2) if (size[2] > 1)
    for (int z = MAX(0, -skipped[2]); z < MIN(matrix[2], size[2] - skipped[2]); z++)
        for (int first = 0; first < matrix[0]; first += TILE)
            for (int y = MAX(0, -skipped[1]); y < MIN(matrix[1], size[1] - skipped[1]); y++)
                for (int x = first; x < MIN(first + TILE, matrix[0]); x++) {
                    size_t i = ((size_t)(x + skipped[0]) * size[2] + z + skipped[2]) * size[1] + y + skipped[1];
                    pixels[((size_t)z * matrix[1] + y) * matrix[0] + x] =
                        reading == ANGLES        ? atan2f(image[2 * i + 1], image[2 * i])
                        : reading == REAL_VALUES ? self->shading[i] * image[i]
                                                 : self->shading[i] * sqrtf(image[2 * i] * image[2 * i] +
                                                                            image[2 * i + 1] * image[2 * i + 1]);
                }
}

/* The operator takes the missing side of an asymmetric echo for zeros. */
static void to_pixels(const Problem *problem, const float *image, float *pixels) {
    const MriProblem *self = (const MriProblem *)problem;
    if (self->echo) {
        partial_fourier_fill(self->echo, memcpy(self->spare, image, assembly_voxels(self) * sizeof *self->spare));
        image = (const float *)self->spare;
    }
    write_pixels(self, image, MAGNITUDES, pixels);
}

/* Through the coil images, since each set of maps absorbs its own estimate of the object's phase. */
static void adopt(const Problem *problem, const Problem *other, const float *image, float *out) {
    const MriProblem *self = (const MriProblem *)problem, *from = (const MriProblem *)other;
    size_t columns = self->size[1];
    bool alike = memcmp(self->size, from->size, sizeof self->size) == 0;
    for (size_t pixel = 0; pixel < assembly_voxels(self) && alike; pixel++) {
        size_t first = pixel / columns * self->coils * columns + pixel % columns;
        Complex overlap = 0;
        for (size_t i = first; i < first + self->coils * columns; i += columns)
            overlap += conjf(self->maps[i]) * from->maps[i];
        float gain = self->shading[pixel] > 0 ? from->shading[pixel] / self->shading[pixel] : 0;
        ((Complex *)out)[pixel] = gain * overlap * ((const Complex *)image)[pixel];
    }
    if (!alike)
        memcpy(out, problem->backprojection, assembly_voxels(self) * sizeof(Complex));
}

bool assembly_start(MriProblem *self, const int size[3]) {
    Problem *problem = &self->problem;
    size_t pixels = (size_t)self->scan.matrix[0] * self->scan.matrix[1] * self->scan.matrix[2];
    memcpy(self->size, size, sizeof self->size);
    problem->direct = NEW(&problem->arena, float, pixels);
    problem->phase = self->options.phase_reference ? NEW(&problem->arena, float, pixels) : NULL;
    problem->to_pixels = to_pixels;
    problem->adopt = adopt;
    if ((self->shading = NEW(&problem->arena, float, assembly_voxels(self))))
        vector_fill(self->shading, 1, assembly_voxels(self));
    return !problem->arena.failed;
}

float assembly_gain(Readouts readouts) {
    float peak = 0;
    for (int i = 0; i < readouts.count; i++)
        peak = fmaxf(peak, readouts.items[i].peak);
    return peak > 0 ? ldexpf(1, CLAMP(4 - ilogbf(peak), -120, 120)) : 1;
}

bool assembly_mix_reference(MriProblem *self, const Complex *matrix, int coils, int channels) {
    const Complex *reference = self->options.phase_reference;
    Complex *mixed = reference && matrix ? NEW(&self->problem.arena, Complex, coils) : NULL;
    if (mixed)
        matrix_multiply(coils, channels, 1, matrix, reference, mixed);
    self->phase_weights = mixed ? mixed : reference;
    return !self->problem.arena.failed;
}

bool coil_sum_start(const MriProblem *self, Arena *arena, CoilSum *sum) {
    *sum = (CoilSum){NEW(arena, float, assembly_voxels(self)),
                     self->problem.phase ? NEW(arena, Complex, assembly_voxels(self)) : NULL};
    if (sum->power) /* reading a fresh page before writing it would fault twice */
        vector_fill(sum->power, 0, assembly_voxels(self));
    return !arena->failed;
}

void coil_sum_add(const MriProblem *self, const CoilSum *sum, int coil, const Complex *image) {
    size_t plane = (size_t)self->size[1] * self->size[2];
    const MriKernels *kernels = SELECT_KERNELS(mri_kernels);
#pragma omp parallel for
    for (size_t x = 0; x < (size_t)self->size[0]; x++) {
        kernels->add_power(sum->power + x * plane, image + x * plane, (int)plane);
        for (size_t i = x * plane; sum->combined && i < (x + 1) * plane; i++)
            sum->combined[i] += conjf(self->phase_weights[coil]) * image[i];
    }
}

void coil_sum_finish(MriProblem *self, const CoilSum *sum) {
    for (size_t i = 0, count = assembly_voxels(self); i < count; i++)
        sum->power[i] = sqrtf(sum->power[i]);
    write_pixels(self, sum->power, REAL_VALUES, self->problem.direct);
    if (sum->combined)
        write_pixels(self, (float *)sum->combined, ANGLES, self->problem.phase);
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

/* A slab folds both ways, and its coils leave more undecided. What is dark so far is therefore expected to be empty;
 * but so loosely that a faint signal which the data do decide keeps nine tenths of its value. */
static bool refit_within_object(const Problem *problem, int iterations, float *image) {
    SCRATCH(scratch);
    size_t voxels = operator_pixels(problem->op);
    float *spread = NEW(&scratch, float, voxels), least = fminf(SENSE_SPREAD, DARK_SPREAD * problem->measured.noise);
    for (size_t i = 0; spread && i < voxels; i++) {
        Complex *value = (Complex *)image + i;
        float power = crealf(*value * conjf(*value)), share = power / (power + DARK * DARK);
        *value *= share * share;
        spread[i] = least + (SENSE_SPREAD - least) * share * share;
    }
    return spread && problem->op->methods->solve(problem->op, &problem->measured, spread, iterations, image);
}

/* CG-SENSE is regularised towards the zero-filled image, so that noise does not dim it. What even this fit leaves over
 * is the maps' error, which then counts as noise. */
bool assembly_fit(MriProblem *self, float *data, float noise, float *image, double *misfit) {
    Problem *problem = &self->problem;
    if (!data || !problem->op || !(problem->backprojection = NEW(&problem->arena, float, 2 * assembly_voxels(self))))
        return false;
    set_measurements(self, data, noise, image);
    memcpy(image, problem->backprojection, operator_image_size(problem->op) * sizeof *image);
    int first = self->size[2] > 1 ? SENSE_ITERATIONS / 2 : SENSE_ITERATIONS;
    if (!problem_solve(problem, SENSE_SPREAD, first, image) ||
        (first < SENSE_ITERATIONS && !refit_within_object(problem, SENSE_ITERATIONS - first, image)))
        return false;
    problem->direct_residual = problem_residual(problem, image);
    double level = problem_noise_level(problem);
    *misfit = level > 0 ? problem->direct_residual / level : 0;
    problem->measured.noise *= (float)fmax(*misfit, 1);
    problem->guess_error = GUESS_ERROR;
    problem->tv_weight = TV_WEIGHT / problem->measured.noise;
    return true;
}

bool assembly_set_direct(MriProblem *self, const float *image) {
    SCRATCH(scratch);
    size_t columns = self->size[1], voxels = assembly_voxels(self);
    write_pixels(self, image, MAGNITUDES, self->problem.direct);
    Complex *combined = self->problem.phase ? NEW(&scratch, Complex, voxels) : NULL;
    for (size_t i = 0; combined && i < voxels; i++)
        for (int coil = 0; coil < self->coils; coil++)
            combined[i] += conjf(self->phase_weights[coil]) *
                           self->maps[(i / columns * self->coils + coil) * columns + i % columns] *
                           ((const Complex *)image)[i];
    if (combined)
        write_pixels(self, (float *)combined, ANGLES, self->problem.phase);
    return !scratch.failed;
}
