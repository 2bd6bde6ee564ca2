/* The problem of a Cartesian slice or slab. */
#include <math.h>
#include <omp.h>
#include <string.h>

#include "mri/assembly.h"
#include "mri/coils.h"
#include "mri/espirit.h"
#include "mri/grappa.h"
#include "mri/plane_sense.h"
#include "mri/sense.h"
#include "recon/vectors.h"

static const size_t BATCH_BYTES = 256 << 20; /* of the lines of a full scan, which go a few coils at a time */
static const double FOLDED_FIT = 2;          /* noise levels that SENSE leaves over, beyond which GRAPPA takes over */
static const double FOLDED_RESIDUAL = 0.012; /* less is only the maps' own error, in very clean data */

typedef struct {
    MriProblem *self;
    Readouts readouts;
    Arena *scratch;
    ReadoutPlan plan;
    int channels;
    float gain;
    Lines lines, calibration;
    Region region;
    const PartialFourier *partial;
    Error *error;
} Build;

/* A slice has one 2D image, whose rows are x; a slab has one for each x. */
static bool for_each_centre(const Build *build, float noise,
                            bool (*use)(const Build *, const Centre *, float noise, size_t first_pixel)) {
    const Lines *lines = &build->calibration;
    int planes = lines->partitions > 1 ? lines->samples : 1, threads = omp_get_max_threads();
    bool done = true;
#pragma omp parallel for schedule(dynamic) reduction(&& : done) if (planes > 1)
    for (int plane = 0; plane < planes; plane++) {
        SCRATCH(scratch);
        Centre centre;
        omp_set_num_threads(planes > 1 ? 1 : threads);
        done = done && centre_find(lines, build->region, plane, &scratch, &centre) &&
               use(build, &centre, noise, (size_t)plane * lines->partitions * lines->total);
    }
    return done;
}

static bool find_shading(const Build *build, const Centre *centre, float noise, size_t first_pixel) {
    (void)noise;
    return centre_shading(centre, build->self->scan.colourer, build->self->shading + first_pixel);
}

static bool find_maps(const Build *build, const Centre *centre, float noise, size_t first_pixel) {
    return espirit_maps(centre, noise, build->self->maps + first_pixel * centre->coils);
}

/* Whitening should change the noise and not the brightness, so the shading undoes what it does to the latter. The
 * shading also keeps the brightness where k-space is padded. */
static bool prepare(Build *build, bool for_maps) {
    MriProblem *self = build->self;
    const MriScan *scan = &self->scan;
    Mixture whitened = {scan->whitener, 0, build->channels, build->gain};
    if (for_maps || scan->whitener) {
        if (!lines_collect(&build->plan, build->readouts, LINES_FOR_MAPS, whitened, build->scratch,
                           &build->calibration))
            return false;
        build->region = centre_region(&build->calibration);
    }
    if (scan->whitener && build->region.size[0] && !for_each_centre(build, 0, find_shading))
        return false;
    double padding = (double)scan->grid[1] * scan->grid[2] / mri_space(scan)->size[1] / mri_space(scan)->size[2];
    vector_scale(self->shading, (float)sqrt(padding) / build->gain, assembly_voxels(self));
    build->lines.bands[0] = build->plan.band;
    build->partial = partial_fourier_create(self->size, build->lines.bands, build->scratch);
    return !build->scratch->failed && assembly_mix_reference(self, scan->whitener, build->channels, build->channels);
}

/* `kept`, if given, gets the coil images as [x][z][coils][y]. */
static bool add_coils(const Build *build, const Lines *lines, int first_coil, const CoilSum *sum, Complex *kept) {
    SCRATCH(scratch);
    size_t voxels = assembly_voxels(build->self), columns = lines->total;
    Complex *image = NEW(&scratch, Complex, voxels);
    for (int coil = 0; coil < lines->coils; coil++) {
        if (!image || !lines_to_image(lines, coil, image))
            return false;
        partial_fourier_fill(build->partial, image);
        coil_sum_add(build->self, sum, first_coil + coil, image);
        for (size_t row = 0; kept && row < voxels / columns; row++)
            memcpy(kept + (row * lines->coils + coil) * columns, image + row * columns, columns * sizeof *image);
    }
    return true;
}

/* The coil images are the data's inverse transform, so the residual is zero. */
static bool combine_coils(const Build *build) {
    SCRATCH(scratch);
    CoilSum sum;
    bool done = coil_sum_start(build->self, &scratch, &sum);
    int batch = (int)CLAMP(BATCH_BYTES / (sizeof(Complex) * build->lines.count * build->lines.samples), 1,
                           (size_t)build->channels);
    for (int first = 0; done && first < build->channels; first += batch) {
        SCRATCH(own);
        Lines lines;
        Mixture part = {build->self->scan.whitener, first, MIN(batch, build->channels - first), build->gain};
        done = lines_collect(&build->plan, build->readouts, LINES_FOR_IMAGE, part, &own, &lines) &&
               add_coils(build, &lines, first, &sum, NULL);
    }
    if (done)
        coil_sum_finish(build->self, &sum);
    return done;
}

static bool collect_compressed(Build *build, Arena *arena) {
    MriProblem *self = build->self;
    Mixture mixture = {self->scan.whitener, 0, self->coils = coils_kept(&self->scan, build->channels), build->gain};
    if (self->coils < build->channels) {
        const Complex *matrix = coils_compress(&build->calibration, self->coils, build->scratch);
        if (!matrix || !lines_mix(&build->calibration, matrix, self->coils, build->scratch) ||
            !(mixture.matrix = coils_after_whitening(&self->scan, matrix, self->coils, build->scratch)))
            return false;
    }
    return assembly_mix_reference(self, mixture.matrix, self->coils, build->channels) &&
           lines_collect(&build->plan, build->readouts, LINES_FOR_IMAGE, mixture, arena, &build->lines);
}

static bool check_region(const Build *build) {
    int needed = build->self->coils > 1 ? ESPIRIT_MIN_LINES : 1, lines = build->region.size[0];
    if (build->lines.partitions > 1)
        lines = MIN(lines, build->region.size[1]);
    return lines >= needed ||
           FAIL(build->error,
                "coil maps need %d adjacent calibration lines about the centre of k-space%s, and there are %d", needed,
                build->lines.partitions > 1 ? ", each way" : "", lines);
}

/* With `as_maps`, each coil's share of the GRAPPA image becomes its map. Those fit a folded object too. */
static bool unfold_by_grappa(Build *build, float noise, bool as_maps) {
    SCRATCH(scratch);
    MriProblem *self = build->self;
    Lines filled;
    CoilSum sum;
    if (!grappa_fill(&build->lines, &build->calibration, noise, &scratch, &filled, build->error))
        return false;
    if (!coil_sum_start(self, &scratch, &sum) || !add_coils(build, &filled, 0, &sum, as_maps ? self->maps : NULL))
        return OUT_OF_MEMORY(build->error);
    coil_sum_finish(self, &sum);
    size_t columns = self->size[1];
    for (size_t i = 0; as_maps && i < assembly_voxels(self) * self->coils; i++)
        self->maps[i] /= sum.power[i / (columns * self->coils) * columns + i % columns] + 1e-30F;
    self->problem.by_grappa = build->lines.has_gaps;
    return true;
}

static bool fit(Build *build, float noise, float *image, double *misfit) {
    MriProblem *self = build->self;
    Problem *problem = &self->problem;
    const Lines *lines = &build->lines;
    bool slab = lines->partitions > 1;
    if (!problem->op)
        problem->op = (slab ? plane_sense_of_lines : sense_create)(lines, self->maps, &problem->arena);
    problem->density = (float)lines->count / (float)(lines->total * lines->partitions);
    problem->pixel_scale = 0;
    return assembly_fit(self, (slab ? plane_sense_data : sense_data)(lines, &problem->arena), noise, image, misfit) ||
           OUT_OF_MEMORY(build->error);
}

/* SENSE has been fitted, with this shading before it. */
static bool refit_folded(Build *build, const float *shading, float noise, float *image) {
    MriProblem *self = build->self;
    float *scaled = self->shading;
    double misfit;
    self->shading = (float *)shading;
    bool unfolded = unfold_by_grappa(build, noise, true);
    self->shading = scaled;
    if (!unfolded)
        return false;
    memcpy(scaled, shading, assembly_voxels(self) * sizeof *scaled);
    self->problem.unfamiliar = "no smooth coil maps fit the data, as when the object folds over the field of view";
    return fit(build, noise, image, &misfit);
}

static bool pose(Build *build) {
    SCRATCH(scratch);
    MriProblem *self = build->self;
    Problem *problem = &self->problem;
    size_t voxels = assembly_voxels(self);
    if (!collect_compressed(build, &scratch))
        return OUT_OF_MEMORY(build->error);
    if (!check_region(build))
        return false;
    float noise = build->gain * self->scan.noise * build->plan.noise_gain / sqrtf(build->lines.averages);
    if (!self->scan.whitener && !lines_estimate_noise(&build->lines, &noise))
        return OUT_OF_MEMORY(build->error);
    bool gaps = build->lines.has_gaps, by_grappa = gaps && self->options.unfolding == UNFOLD_GRAPPA;
    if (by_grappa && (!unfold_by_grappa(build, noise, false) || self->options.direct_only))
        return problem->by_grappa;
    float *image = NEW(&scratch, float, 2 * voxels),
          *shading = arena_copy(&scratch, self->shading, voxels, sizeof *shading);
    double misfit;
    if (!(self->maps = NEW(&problem->arena, Complex, voxels * self->coils)) || scratch.failed ||
        !for_each_centre(build, noise, find_maps))
        return OUT_OF_MEMORY(build->error);
    if (!fit(build, noise, image, &misfit))
        return false;
    /* Where GRAPPA cannot be had, SENSE stands, with the warning. */
    if (misfit > FOLDED_FIT && problem->direct_residual > FOLDED_RESIDUAL && self->coils > 1 &&
        self->options.unfolding != UNFOLD_SENSE && refit_folded(build, shading, noise, image))
        return true;
    if (build->error->is_memory)
        return false;
    if (misfit > POOR_FIT)
        problem_warn(problem,
                     "the coil maps fit the data poorly: the object may fold over the field of view, or have moved");
    if (gaps && !by_grappa)
        partial_fourier_fill(build->partial, (Complex *)image);
    return !gaps || by_grappa || assembly_set_direct(self, image) || OUT_OF_MEMORY(build->error);
}

bool cartesian_build(MriProblem *self, Readouts readouts, Error *error) {
    SCRATCH(scratch);
    const MriScan *scan = &self->scan;
    Build build = {
        self,          readouts, &scratch, .channels = readouts.items->channels, .gain = assembly_gain(readouts),
        .error = error};
    error->is_memory = false;
    if (!readout_plan(scan, readouts, &scratch, &build.plan, error))
        return false;
    problem_warn(&self->problem, build.plan.warning);
    if (!assembly_start(self, (int[]){scan->matrix[0], scan->grid[1], scan->grid[2]}) ||
        !lines_survey(scan, readouts, LINES_FOR_IMAGE, &scratch, &build.lines))
        return OUT_OF_MEMORY(error);
    if (!build.lines.count)
        return FAIL(error, "there are calibration lines but no imaging lines");
    bool gaps = build.lines.has_gaps, needs_operator = gaps || !self->options.direct_only;
    if (!prepare(&build, needs_operator) || (!gaps && !combine_coils(&build)))
        return OUT_OF_MEMORY(error);
    if (!self->options.direct_only) {
        self->echo = partial_fourier_create(self->size, (Band[3]){build.plan.band}, &self->problem.arena);
        self->spare = self->echo ? NEW(&self->problem.arena, Complex, assembly_voxels(self)) : NULL;
    }
    return self->problem.arena.failed ? OUT_OF_MEMORY(error) : !needs_operator || pose(&build);
}
