/* The problem of a radial, spiral or other non-Cartesian slice.
 *
 * Data and operator are weighted by the root of the density compensation. The normal operator is then near a
 * projection, as it is for lines, and the same few iterations are enough. */
#include <math.h>
#include <omp.h>
#include <string.h>

#include "mri/assembly.h"
#include "mri/coils.h"
#include "mri/espirit.h"
#include "mri/plane_sense.h"
#include "recon/linalg.h"
#include "recon/solvers.h"
#include "recon/vectors.h"

enum { COIL_ITERATIONS = 4, MORE_ITERATIONS = 16, MOST_POINTS = 1 << 26, CENTRE_REACH = 12, LEAST_CENTRE_REACH = 5 };
static const float NEAR = 0.62F;       /* cells: turns of a spiral further apart than twice this alias */
static const double UNSETTLED = 0.004; /* the share of the normal equations left over, beyond which more are run */
static const double OVERHANG = 0.05;   /* of the central data, unexplained where the object is wider than the grid */

typedef struct {
    int count, coils;
    float *places; /* [count][2] */
    Complex *data; /* [coils][count], weighted */
    Nufft nufft;
    Convolution normal;
} Points;

/* Of the cells within this radius of the centre, in cycles a pixel; 0 for all that the readouts reach. */
static double coverage_within(const MriScan *scan, Readouts readouts, bool all, double radius) {
    SCRATCH(scratch);
    int size[2] = {scan->matrix[0], scan->matrix[1]}, half[2] = {size[0] / 2, size[1] / 2}, cells = 0, covered = 0;
    bool *near = NEW(&scratch, bool, (size_t)size[0] * size[1]);
    float farthest = 0, unit = (float)scan->trajectory_unit;
    for (const Readout *readout = readouts.items; near && readout < readouts.items + readouts.count; readout++)
        for (const float *k = readout->trajectory;
             (all || readout->imaging) && k < readout->trajectory + (size_t)2 * readout->count; k += 2) {
            float x = k[0] * unit * (float)size[0] + (float)half[0], y = k[1] * unit * (float)size[1] + (float)half[1];
            farthest = MAX(farthest, k[0] * k[0] + k[1] * k[1]);
            for (int corner = 0; corner < 4 && x >= 0 && y >= 0 && x < (float)size[0] - 1 && y < (float)size[1] - 1;
                 corner++) {
                int i = (int)x + corner % 2, j = (int)y + corner / 2;
                near[(size_t)i * size[1] + j] |=
                    (x - (float)i) * (x - (float)i) + (y - (float)j) * (y - (float)j) < NEAR * NEAR;
            }
        }
    radius = radius > 0 ? radius : fmin(sqrtf(farthest) * unit, 0.5) - 2.0 / MIN(size[0], size[1]);
    for (int i = 0; near && i < size[0]; i++)
        for (int j = 0; j < size[1]; j++) {
            double x = (double)(i - half[0]) / size[0], y = (double)(j - half[1]) / size[1];
            cells += x * x + y * y <= radius * radius;
            covered += x * x + y * y <= radius * radius && near[(size_t)i * size[1] + j];
        }
    return cells ? (double)covered / cells : 0;
}

double gridded_coverage(const MriScan *scan, Readouts readouts) { return coverage_within(scan, readouts, false, 0); }

static bool gather(const MriProblem *self, Readouts readouts, bool all, Mixture mixture, Arena *arena, Points *points) {
    SCRATCH(scratch);
    int *starts = NEW(&scratch, int, readouts.count + 1), longest = 0, threads = omp_get_max_threads();
    for (int i = 0; starts && i < readouts.count; i++) {
        starts[i + 1] = starts[i] + (all || readouts.items[i].imaging ? readouts.items[i].count : 0);
        longest = MAX(longest, readouts.items[i].count);
    }
    Complex *work = NEW(&scratch, Complex, (size_t)threads * mixture.count * longest);
    if (!starts || !work)
        return false;
    size_t count = starts[readouts.count];
    *points = (Points){(int)count, mixture.count, NEW(arena, float, 2 * count),
                       .data = NEW(arena, Complex, count * mixture.count)};
    if (arena->failed)
        return false;
    for (int i = 0; i < readouts.count; i++)
        for (size_t k = 0; k < 2 * (size_t)(starts[i + 1] - starts[i]); k++)
            points->places[(size_t)2 * starts[i] + k] =
                (float)(readouts.items[i].trajectory[k] * self->scan.trajectory_unit * self->size[k % 2]);
    if (!nufft_plan(&points->nufft, self->size[0], self->size[1], points->places, points->count, arena) ||
        !nufft_compensate(&points->nufft) || !nufft_toeplitz(&points->nufft, points->places, arena, &points->normal))
        return false;
#pragma omp parallel for num_threads(threads)
    for (int i = 0; i < readouts.count; i++) {
        const Readout *readout = &readouts.items[i];
        const Complex *samples = (const Complex *)readout->samples;
        Complex *mixed = work + (size_t)omp_get_thread_num() * mixture.count * longest;
        if (mixture.matrix)
            matrix_multiply(mixture.count, readout->channels, readout->count, mixture.matrix, samples, mixed);
        for (size_t coil = 0; coil < (size_t)mixture.count; coil++)
            for (size_t k = 0, at = starts[i]; at < (size_t)starts[i + 1]; k++, at++)
                points->data[coil * count + at] = mixture.gain * points->nufft.points[at].gain *
                                                  (mixture.matrix ? mixed : samples)[coil * readout->count + k];
    }
    return true;
}

typedef struct {
    const Points *points;
    Complex *work;
} CoilSystem;

static void apply_normal(void *context, const float *in, float *out) {
    const CoilSystem *system = context;
    const Convolution *normal = &system->points->normal;
    convolution_apply(normal, memcpy(out, in, sizeof(Complex) * normal->rows * normal->columns), system->work);
}

/* Three more arrays of `size` follow the residual. */
static void solve_coil(CoilSystem *coil, size_t size, float *residual, float *image) {
    LinearSystem system = {size, coil, apply_normal, NULL, 1};
    float *work = residual + size, *correction = work + 2 * size;
    double start = vector_norm(residual, size);
    conjugate_gradients(&system, residual, COIL_ITERATIONS, image, work);
    if (vector_norm(residual, size) < UNSETTLED * start)
        return;
    conjugate_gradients(&system, residual, MORE_ITERATIONS, correction, work);
    vector_add_scaled(image, image, 1, correction, size);
}

/* Sums of squares: of the data and of what the coil images leave of them, over all of k-space and over its middle. */
typedef struct {
    double data[2], left[2];
} Leftover;

/* images[coils][x][y]. A few iterations mend what the density compensation gets wrong. */
static bool find_coil_images(const MriProblem *self, const Points *points, Complex *images, Leftover *leftover) {
    SCRATCH(scratch);
    size_t pixels = assembly_voxels(self),
           own = MAX(nufft_work_size(&points->nufft), convolution_work_size(&points->normal));
    size_t stride = own + (size_t)fft_stride((int)(4 * pixels + points->count));
    int threads = MIN(omp_get_max_threads(), points->coils);
    Complex *work = NEW(&scratch, Complex, threads * stride);
    Leftover *parts = NEW(&scratch, Leftover, points->coils);
    if (scratch.failed)
        return false;
#pragma omp parallel for num_threads(threads) schedule(dynamic)
    for (int coil = 0; coil < points->coils; coil++) {
        CoilSystem system = {points, work + omp_get_thread_num() * stride};
        Complex *residual = system.work + own, *predicted = residual + 4 * pixels, *image = images + coil * pixels;
        const Complex *data = points->data + (size_t)coil * points->count;
        nufft_adjoint(&points->nufft, data, residual, system.work);
        solve_coil(&system, 2 * pixels, (float *)residual, (float *)image);
        nufft_forward(&points->nufft, image, predicted, system.work);
        for (size_t i = 0; i < (size_t)points->count; i++) {
            int middle = fabsf(points->places[2 * i]) + fabsf(points->places[2 * i + 1]) < CENTRE_REACH;
            parts[coil].data[middle] += crealf(data[i] * conjf(data[i]));
            parts[coil].left[middle] += crealf((data[i] - predicted[i]) * conjf(data[i] - predicted[i]));
        }
    }
    *leftover = (Leftover){{1e-30, 1e-30}, {0}};
    for (int i = 0; i < 2 * points->coils; i++) {
        leftover->data[i % 2] += parts[i / 2].data[i % 2];
        leftover->left[i % 2] += parts[i / 2].left[i % 2];
    }
    return true;
}

/* The middle of the coil images' spectra, as far out as the readouts fill it. */
static bool find_centre(const MriProblem *self, Readouts readouts, const Complex *images, int coils, Arena *arena,
                        Centre *centre) {
    SCRATCH(scratch);
    int rows = self->size[0], columns = self->size[1], reach = MIN(CENTRE_REACH, MIN(rows, columns) / 2 - 1);
    while (reach > LEAST_CENTRE_REACH &&
           coverage_within(&self->scan, readouts, true, (double)reach / MAX(rows, columns)) < FULL_COVERAGE)
        reach -= 2;
    Complex *spectrum = NEW(&scratch, Complex, assembly_voxels(self));
    const Fft *down = fft_plan(rows), *across = fft_plan(columns);
    if (!spectrum || !down || !across ||
        !centre_init(centre, coils, rows, columns, (Band[]){{reach, reach - 1}, {reach, reach - 1}}, arena))
        return false;
    Complex *out = centre->values, *first = spectrum + (columns / 2 - reach);
    for (int coil = 0; coil < coils; coil++) {
        memcpy(spectrum, images + coil * assembly_voxels(self), assembly_voxels(self) * sizeof *spectrum);
        fft_axis(across, spectrum, rows, 1, 1, false);
        fft_axis(down, first, 1, centre->lines, columns, false);
        for (int line = 0; line < centre->lines; line++)
            for (size_t row = rows / 2 - reach; row < (size_t)rows / 2 + reach; row++)
                *out++ = first[row * columns + line];
    }
    return true;
}

/* Of an unweighted sample, from differences along the readouts: signal is smooth where they are oversampled, and weak
 * far from the centre. */
static bool estimate_noise(const Points *points, float *noise) {
    SCRATCH(scratch);
    float *powers = NEW(&scratch, float, points->count);
    size_t count = 0;
    for (int i = 2; powers && i < points->count - 2; i++) {
        static const float FOURTH_DIFFERENCE[] = {1, -4, 6, -4, 1};
        const Complex *data = points->data + (size_t)(i % points->coils) * points->count;
        Complex difference = 0;
        for (int k = -2; k <= 2; k++)
            difference += FOURTH_DIFFERENCE[k + 2] * data[i + k] / (points->nufft.points[i + k].gain + 1e-20F);
        if (points->nufft.weights[i] > 0)
            powers[count++] = crealf(difference * conjf(difference)) / 70;
    }
    *noise = count ? sqrtf(vector_quantile(powers, count, 0.25) / -logf(0.75F)) : 0;
    return powers;
}

static bool pose(MriProblem *self, Readouts readouts, Centre *centre, Mixture mixture, const Points *known, bool full) {
    SCRATCH(scratch);
    Problem *problem = &self->problem;
    int channels = mixture.count;
    if ((mixture.count = self->coils = coils_kept(&self->scan, channels)) < channels) {
        Lines block = {channels, 1, centre->lines * centre->samples, 1, 1, &(int){0}, .values = centre->values};
        const Complex *matrix = coils_compress(&block, self->coils, &scratch);
        if (!matrix || !lines_mix(&block, matrix, self->coils, &scratch) ||
            !(mixture.matrix = coils_after_whitening(&self->scan, matrix, self->coils, &scratch)))
            return false;
        centre->values = block.values;
        centre->coils = self->coils;
        known = NULL;
    }
    Points points = known ? *known : (Points){0};
    float noise = mixture.gain * self->scan.noise, *image = NEW(&scratch, float, 2 * assembly_voxels(self));
    self->maps = NEW(&problem->arena, Complex, assembly_voxels(self) * self->coils);
    if (!image || !self->maps || !assembly_mix_reference(self, mixture.matrix, self->coils, channels) ||
        (!known && !gather(self, readouts, false, mixture, &problem->arena, &points)) ||
        (!self->scan.whitener && !estimate_noise(&points, &noise)) || !espirit_maps(centre, noise, self->maps))
        return false;
    double area = 0, misfit;
    for (int i = 0; i < points.count; i++)
        area += points.nufft.weights[i];
    problem->density = (float)fmin(1, area / (double)assembly_voxels(self));
    problem->op = plane_sense_of_points(&points.nufft, &points.normal, problem->density, self->maps, self->coils,
                                        &problem->arena);
    if (!assembly_fit(self, (float *)points.data, noise * (float)sqrt(area / points.count), image, &misfit))
        return false;
    if (misfit > POOR_FIT)
        problem_warn(problem,
                     "the coil maps fit the data poorly: the trajectory may be off, or too sparse at its centre");
    return full || assembly_set_direct(self, image);
}

/* Readouts that are oversampled see an object beyond the image, which the grid must then hold. `again` asks for that.
 */
static bool build_on(MriProblem *self, Readouts readouts, double widening, bool *again) {
    SCRATCH(scratch);
    const MriScan *scan = &self->scan;
    Problem *problem = &self->problem;
    int channels = readouts.items->channels;
    bool full = gridded_coverage(scan, readouts) >= FULL_COVERAGE, borrows = false;
    for (int i = 0; i < readouts.count; i++)
        borrows |= !readouts.items[i].imaging && !full;
    Mixture mixture = {scan->whitener, 0, channels, assembly_gain(readouts)};
    Points points;
    Leftover leftover;
    Complex *images;
    if (!assembly_start(self, (int[]){(int)(widening * scan->matrix[0]), (int)(widening * scan->matrix[1]), 1}) ||
        !gather(self, readouts, borrows, mixture, &problem->arena, &points) ||
        !(images = NEW(&scratch, Complex, channels * assembly_voxels(self))) ||
        !find_coil_images(self, &points, images, &leftover))
        return false;
    if (again && (*again = leftover.left[1] > OVERHANG * OVERHANG * leftover.data[1]))
        return true;
    bool needs_operator = !full || !self->options.direct_only;
    Centre centre;
    if (((needs_operator || scan->whitener) && !find_centre(self, readouts, images, channels, &scratch, &centre)) ||
        (scan->whitener && !centre_shading(&centre, scan->colourer, self->shading)))
        return false;
    vector_scale(self->shading, 1 / (mixture.gain * (float)widening), assembly_voxels(self));
    CoilSum sum;
    if (!assembly_mix_reference(self, scan->whitener, channels, channels) || !coil_sum_start(self, &scratch, &sum))
        return false;
    for (int coil = 0; full && coil < channels; coil++)
        coil_sum_add(self, &sum, coil, images + coil * assembly_voxels(self));
    coil_sum_finish(self, &sum);
    problem->direct_residual = sqrt((leftover.left[0] + leftover.left[1]) / (leftover.data[0] + leftover.data[1]));
    return !needs_operator || pose(self, readouts, &centre, mixture, borrows ? NULL : &points, full);
}

bool gridded_build(MriProblem *self, Readouts readouts, Error *error) {
    const MriScan *scan = &self->scan;
    size_t points = 0;
    for (int i = 0; i < readouts.count; i++)
        points += readouts.items[i].count;
    if (points > MOST_POINTS)
        return FAIL(error, "a non-Cartesian slice has more than %d samples a coil", MOST_POINTS);
    if (self->options.unfolding == UNFOLD_GRAPPA)
        return FAIL(error, "GRAPPA is for Cartesian scans");
    double widest = fmin(2, (double)scan->grid[0] / scan->matrix[0]);
    bool again = false;
    return (build_on(self, readouts, 1, widest > 1.1 ? &again : NULL) &&
            (!again || build_on(self, readouts, widest, NULL))) ||
           OUT_OF_MEMORY(error);
}
