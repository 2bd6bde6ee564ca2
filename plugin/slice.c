#include "plugin/slice.h"

#include <math.h>
#include <string.h>

#include "plugin/placement.h"
#include "recon/vectors.h"

static const float LOWEST_TRAINED_DENSITY[] = {[MODALITY_CT] = 0.019F, [MODALITY_MRI] = 0.055F};

/* A round starts from the last one's image if that had this share of its data. After a larger step, a fresh start
 * gives a clearly better image. */
static const float WARM_START_SHARE = 0.78F;

static size_t slice_size(const SliceJob *job) {
    return scan_planes(job->result->scan) * volume_slice_size(&job->result->direct);
}
static float *slice_in(const SliceJob *job, const Volume *volume) {
    return volume->values + job->index * slice_size(job);
}

/* The last round's image in this problem's terms, and what the new data say of it. */
static bool look_back(const SliceJob *job, const Problem *problem, Arena *arena, SamplerStart *start,
                      Evidence *evidence) {
    size_t size = operator_image_size(problem->op), pixels = slice_size(job);
    float *adopted = NEW(arena, float, size), *revised = NEW(arena, float, size),
          *revised_pixels = NEW(arena, float, pixels);
    evidence->previous = arena_copy(arena, evidence->image, pixels, sizeof(float));
    if (arena->failed)
        return false;
    problem->adopt(problem, job->state->problem, job->state->end.image, adopted);
    if (!sampler_revise(job->sampler, problem, memcpy(revised, adopted, size * sizeof *revised)))
        return false;
    problem->to_pixels(problem, revised, revised_pixels);
    evidence->revised = revised_pixels;
    *start = job->state->end;
    start->image = adopted;
    return true;
}

static Random own_random(const Slice *slice, uint64_t seed) {
    Random random = random_split((Random){seed}, slice->number);
    return placement_frame_rank(slice) ? random_split(random, placement_frame_rank(slice) + MAX_SAMPLES + 1) : random;
}

static bool observe_planes(const SliceJob *job, Evidence evidence, Error *error) {
    SCRATCH(scratch);
    int planes = scan_planes(job->result->scan);
    size_t size = volume_slice_size(&job->result->direct);
    const float *all_samples = evidence.samples;
    float *samples = NEW(&scratch, float, evidence.sample_count *size);
    evidence.samples = samples;
    for (int plane = 0; samples && plane < planes; plane++) {
        for (size_t sample = 0; sample < (size_t)evidence.sample_count; sample++)
            memcpy(samples + sample * size, all_samples + (sample * planes + plane) * size, size * sizeof *samples);
        if (!job->round->observe(job->round->context, job->index * planes + plane, &evidence, error))
            return false;
        const float **images[] = {&evidence.direct, &evidence.image, &evidence.previous, &evidence.revised};
        for (int i = 0; i < COUNT(images); i++)
            *images[i] = *images[i] ? *images[i] + size : NULL;
    }
    return samples || OUT_OF_MEMORY(error);
}

static bool run_method(const SliceJob *job, Problem *problem, Error *error) {
    SCRATCH(scratch);
    const Result *result = job->result;
    SliceState *state = job->state;
    size_t size = slice_size(job);
    int count = job->sampler ? result->settings.samples : 0;
    SamplerStart start;
    bool warm = state->problem && state->problem->density >= WARM_START_SHARE * problem->density;
    MethodRun run = {&result->made,
                     job->index * size,
                     size,
                     job->sampler,
                     warm ? &start : NULL,
                     own_random(&result->scan->slices[job->index], result->settings.seed),
                     count,
                     .samples = NEW(&scratch, float, count *size),
                     .device = result->settings.device,
                     .keeps_end = job->round};
    Evidence evidence = {problem->direct,
                         slice_in(job, &result->made.image),
                         run.samples,
                         count,
                         .noise = problem->measured.noise * problem->pixel_scale,
                         .noise_floor = problem->noise_floor};
    if (!run.samples || (state->problem && !look_back(job, problem, &scratch, &start, &evidence)))
        return OUT_OF_MEMORY(error);
    if (!method_run(&run, problem, error))
        return false;
    state->summary.residual = run.residual;
    if (!job->round)
        return true;
    state->end = run.outcome.end;
    evidence.correction = problem->pixel_scale * run.outcome.correction;
    return observe_planes(job, evidence, error);
}

static bool is_finite(const SliceJob *job, const Volume *volume) {
    return !volume->values || vector_is_finite(slice_in(job, volume), slice_size(job));
}

const char *slice_unfamiliar(const Scan *scan, const Problem *problem) {
    return scan_unfamiliar(scan)                                                  ? scan_unfamiliar(scan)
           : problem->unfamiliar                                                  ? problem->unfamiliar
           : problem->density < LOWEST_TRAINED_DENSITY[scan_grid(scan)->modality] ? "it is sparser than any in training"
                                                                                  : NULL;
}

/* Only a ControlNet has learned anything of the operator. */
static const char *unfamiliar_to(Method method, const Scan *scan, const Problem *problem) {
    bool knows_operator = method == METHOD_COSIGN || method == METHOD_GAN;
    return knows_operator                                              ? slice_unfamiliar(scan, problem)
           : method_is_learned(method) && scan_grid(scan)->lacks_water ? NOT_IN_HU
                                                                       : NULL;
}

static bool refuse_nan(Error *error) {
    return FAIL(error, "the image holds NaN or infinity: the samples are too large or too small to reconstruct");
}

static bool solve(const SliceJob *job, Problem *problem, const SliceHooks *hooks, Error *error) {
    const Result *result = job->result;
    Method method = result->settings.method;
    SliceSummary *summary = &job->state->summary;
    problem->cancelled = result->settings.cancelled;
    *summary = (SliceSummary){problem->direct_residual, method == METHOD_DIRECT ? 0 : problem_noise_level(problem),
                              .unfamiliar = unfamiliar_to(method, result->scan, problem), problem->by_grappa};
    if (summary->unfamiliar && result->settings.is_default)
        return FAIL(error, "%s", summary->unfamiliar);
    memcpy(slice_in(job, &result->direct), problem->direct, slice_size(job) * sizeof(float));
    if (result->phase.values)
        memcpy(slice_in(job, &result->phase), problem->phase, slice_size(job) * sizeof(float));
    if (!is_finite(job, &result->direct) || !is_finite(job, &result->phase))
        return refuse_nan(error);
    if (hooks)
        hooks->show_direct(hooks->context, result, job->index, summary->by_grappa);
    /* A CT grid grows to hold the object, and so can be far larger than the header says. */
    if (job->sampler &&
        operator_pixels(problem->op) / problem->op->planes > result->scan->budget.limit / NETWORK_BYTES_A_PIXEL)
        return FAIL(error, "the object spans too many pixels for the memory that a scan may have");
    if (method != METHOD_DIRECT && !run_method(job, problem, error))
        return false;
    memcpy(summary->warnings, problem->warnings, sizeof summary->warnings);
    return (is_finite(job, &result->made.image) && is_finite(job, &result->made.spread) &&
            (method == METHOD_DIRECT || isfinite(summary->residual))) ||
           refuse_nan(error);
}

bool slice_reconstruct(const SliceJob *job, Error *error) {
    const Result *result = job->result;
    const Settings *settings = &result->settings;
    const SliceHooks *hooks = job->round ? NULL : settings->hooks;
    SliceState *state = job->state;
    Readouts readouts = job->round ? job->round->readouts[job->index] : scan_readouts(result->scan, job->index);
    if (!readouts.count || (hooks && hooks->remembers(hooks->context, result, job->index))) {
        if (readouts.count)
            hooks->recall(hooks->context, result, job->index, &state->summary);
        if (hooks)
            hooks->show_direct(hooks->context, result, job->index, state->summary.by_grappa);
        return true;
    }
    DirectOptions options = settings->direct;
    options.unfolding =
        job->round ? UNFOLD_SENSE : options.unfolding; /* a calibration rests on features of this image */
    options.with_counts = settings->method == METHOD_DDFIRE && !settings->sampler.is_gaussian;
    Problem *problem = job->ready ? job->ready
                                  : scan_problem(result->scan, job->index, readouts, options,
                                                 settings->method == METHOD_DIRECT, error);
    bool done = problem && solve(job, problem, hooks, error) &&
                (!is_cancelled(settings->cancelled) || FAIL(error, "cancelled"));
    problem_free(state->problem);
    state->problem = job->round && done ? problem : NULL;
    if (!state->problem)
        problem_free(problem);
    if (done && hooks)
        hooks->keep(hooks->context, result, job->index, &state->summary);
    return done;
}
