#include "plugin/restoration.h"

#include <math.h>
#include <omp.h>
#include <string.h>

#include "plugin/slice.h"
#include "recon/vectors.h"

static const float AIR_HU = -1000, PADDING_HU = -1500, HU_A_UNIT = 2000;

/* As in training: water at a half, or the 99th percentile at 1. Magnitudes show only the image's root mean square. */
static bool choose_scale(Restoration *self, Volume *input) {
    SCRATCH(scratch);
    size_t count = input->slices * volume_slice_size(input), kept = 0;
    float *work = NEW(&scratch, float, count / 7 + 1);
    if (!work || !(input->values = arena_copy(&self->arena, input->values, count, sizeof(float))))
        return false;
    for (size_t i = 0; volume_is_in_hu(input) && i < count; i++)
        input->values[i] = input->values[i] < PADDING_HU ? AIR_HU : input->values[i];
    for (size_t i = 0; i < count; i += 7)
        work[kept++] = input->values[i];
    double bright = degradation_is_diffraction(&self->degradation) && !self->simulates
                        ? 5 * vector_norm(input->values, count) / sqrt((double)count)
                        : fmax(vector_quantile(work, kept, 0.99), 0.02 * vector_max(input->values, count));
    self->degradation.black = volume_is_in_hu(input) ? AIR_HU : 0;
    self->degradation.unit = volume_is_in_hu(input) ? HU_A_UNIT : bright > 0 ? bright : 1;
    return true;
}

/* On a finer grid, a pixel's centre moves towards the corner. */
static Volume new_volume(Restoration *self, const Volume *input, const int size[2]) {
    Volume volume = *input;
    volume.columns = size[0];
    volume.rows = size[1];
    volume.frames = arena_copy(&self->arena, input->frames, input->slices, sizeof(Frame));
    volume.values = NEW(&self->arena, float, volume.slices *volume_slice_size(&volume));
    volume.lacks_lengths |= size[0] < input->columns;
    for (int axis = 0; axis < 2; axis++)
        volume.pixel[axis] = input->pixel[axis] * input->columns / size[0];
    for (Frame *frame = volume.frames; frame && frame < volume.frames + volume.slices; frame++)
        for (int axis = 0; axis < 3; axis++)
            frame->corner[axis] += ((volume.pixel[0] - input->pixel[0]) * frame->across[axis] +
                                    (volume.pixel[1] - input->pixel[1]) * frame->down[axis]) /
                                   2;
    return volume;
}

static bool restore_slice(const Restoration *self, const Volume *input, int slice, size_t measured_size,
                          Sampler *sampler, SliceSummary *summary, Error *error) {
    SCRATCH(scratch);
    const Result *result = &self->result;
    int size[2] = {result->direct.columns, result->direct.rows}, count = sampler ? result->settings.samples : 0;
    size_t pixels = volume_slice_size(&result->direct);
    Random random = random_split((Random){result->settings.seed}, slice);
    MethodRun run = {&result->made, slice * pixels, pixels, sampler,
                     NULL,          random,         count,  .samples = NEW(&scratch, float, count *pixels)};
    float *measured = self->simulates ? NEW(&scratch, float, measured_size) : volume_slice(input, slice);
    if (scratch.failed ||
        (self->simulates && !degradation_simulate(&self->degradation, size, volume_slice(input, slice),
                                                  random_split(random, MAX_SAMPLES + 1), measured)))
        return OUT_OF_MEMORY(error);
    Problem *problem = degradation_problem(&self->degradation, size, measured, error);
    if (!problem)
        return false;
    memcpy(volume_slice(&result->direct, slice), problem->direct, pixels * sizeof(float));
    bool is_direct = result->settings.method == METHOD_DIRECT, done = is_direct || method_run(&run, problem, error);
    *summary = (SliceSummary){is_direct ? problem->direct_residual : run.residual,
                              .noise_level = is_direct || problem->is_blind ? 0 : problem_noise_level(problem)};
    memcpy(summary->warnings, problem->warnings, sizeof summary->warnings);
    problem_free(problem);
    return done;
}

static bool check(const Restoration *self, const Settings *settings, const int size[2], size_t slices, Error *error) {
    DegradationKind kind = self->degradation.kind;
    const char *name = DEGRADATION_NAMES[kind], *trained = settings->model ? settings->model->problem : NULL;
    size_t pixels = (size_t)size[0] * size[1];
    if (settings->method == METHOD_GAN ||
        (settings->method == METHOD_TV &&
         (degradation_is_diffraction(&self->degradation) || kind == DEGRADE_SATURATED)) ||
        (kind == DEGRADE_UNKNOWN && settings->method != METHOD_COSIGN))
        return FAIL(error, "%s cannot solve the problem %s", METHOD_NAMES[settings->method], name);
    if (settings->method == METHOD_COSIGN && (!trained || strcmp(trained, name) != 0))
        return FAIL(error, "cosign needs a ControlNet that was trained for the problem %s; give it as --model", name);
    if (self->simulates ? kind == DEGRADE_UNKNOWN : kind == DEGRADE_CODED)
        return FAIL(error, self->simulates ? "an unknown problem cannot be simulated"
                                           : "coded patterns are conrecon's own, so they need --simulate");
    if (MAX(size[0], size[1]) > MAX_MATRIX ||
        pixels * (4 * slices * (3 + settings->components) + (size_t)(NETWORK_BYTES_A_PIXEL + 4 * settings->samples) *
                                                                MIN(slices, (size_t)omp_get_max_threads())) >
            budget_shared_limit())
        return FAIL_FOR_MEMORY(
            error, "the restored images, of %d x %d, would be over %d across or need more memory than there is",
            size[0], size[1], MAX_MATRIX);
    return true;
}

typedef struct {
    const Restoration *restoration;
    const Volume *input;
    size_t measured_size;
    SliceSummary *summaries;
    Error *error;
    atomic_int failed; /* the first slice that did */
    int done;
} Queue;

/* By each thread of a team, or by one alone. */
static void work(Queue *queue) {
    const Settings *settings = &queue->restoration->result.settings;
    Sampler *sampler = method_is_learned(settings->method) ? sampler_create(settings->model, settings->sampler) : NULL;
#pragma omp for schedule(dynamic)
    for (int slice = 0; slice < queue->input->slices; slice++) {
        Error cause;
        bool fine =
            slice > queue->failed || ((sampler || !method_is_learned(settings->method) || OUT_OF_MEMORY(&cause)) &&
                                      restore_slice(queue->restoration, queue->input, slice, queue->measured_size,
                                                    sampler, &queue->summaries[slice], &cause));
#pragma omp critical(restoration)
        if (!fine && slice < queue->failed) {
            queue->failed = slice;
            *queue->error = cause;
        } else if (settings->progress) {
            settings->progress(settings->context, ++queue->done, queue->input->slices);
        }
    }
    sampler_free(sampler);
}

static bool run_slices(Restoration *self, const Volume *input, size_t measured_size, Error *error) {
    Queue queue = {self, input, measured_size, NEW(&self->arena, SliceSummary, input->slices), error, input->slices, 0};
    if (self->arena.failed)
        return OUT_OF_MEMORY(error);
    if (input->slices < omp_get_max_threads()) {
        work(&queue); /* outside any team: inside even one of a single thread, each loop would start new threads */
    } else {
#pragma omp parallel
        {
            omp_set_num_threads(1);
            work(&queue);
        }
    }
    for (int slice = 0; queue.failed == input->slices && slice < input->slices; slice++)
        result_add_slice(&self->result, &queue.summaries[slice]);
    result_check(&self->result);
    return queue.failed == input->slices;
}

bool restoration_run(Restoration *self, const Volume *given, const Study *study, const char *problem,
                     const Settings *settings, Error *error) {
    Result *result = &self->result;
    Volume input = *given;
    *result = (Result){.study = study,
                       .sources = self->sources,
                       .problem = problem,
                       .settings = *settings,
                       .is_blind = self->degradation.kind == DEGRADE_UNKNOWN};
    int own[2] = {input.columns, input.rows}, other[2], *size = self->simulates ? own : other;
    if (!(choose_scale(self, &input) || OUT_OF_MEMORY(error)) ||
        !degradation_size(&self->degradation, own, !self->simulates, other, error) ||
        !check(self, settings, size, input.slices, error) ||
        !method_check(settings->method, settings->model, &result->settings.sampler, settings->samples,
                      settings->components, error))
        return false;
    Volume *volumes[RESULT_VOLUMES];
    for (int i = result_list_volumes(result, false, volumes) - 1; i >= 0; i--)
        *volumes[i] = new_volume(self, &input, size);
    return run_slices(self, &input, (size_t)other[0] * other[1], error);
}
