#include "plugin/slice.h"

#include <math.h>
#include <string.h>

#include "recon/tv.h"
#include "recon/vectors.h"

static const float LOWEST_TRAINED_DENSITY[] = {[MODALITY_CT] = 0.019F, [MODALITY_MRI] = 0.055F};

/* A round starts from the last one's image if that had this share of its data. After a larger step, a fresh start
 * gives a clearly better image. */
static const float WARM_START_SHARE = 0.78F;

static bool reconstruct_tv(const SliceJob *job, const Problem *problem, Error *error) {
    SCRATCH(scratch);
    float *image = NEW(&scratch, float, operator_image_size(problem->op));
    int iterations = image ? tv_reconstruct(problem, image) : 0;
    if (!iterations)
        return OUT_OF_MEMORY(error);
    if (iterations == TV_MAX_ITERATIONS)
        job->state->summary.warnings[1] = "TV reached its iteration limit before it converged";
    problem->to_pixels(problem, image, volume_slice(&job->result->image, job->index));
    job->state->summary.residual = problem_residual(problem, image);
    return true;
}

static void deviation(const float *samples, int count, size_t size, float *out) {
    for (size_t i = 0; i < size; i++) {
        double mean = 0, squares = 0;
        for (int sample = 0; sample < count; sample++)
            mean += samples[sample * size + i];
        mean /= count;
        for (int sample = 0; sample < count; sample++)
            squares += (samples[sample * size + i] - mean) * (samples[sample * size + i] - mean);
        out[i] = (float)sqrt(squares / (count - 1));
    }
}

/* The last round's image in this problem's terms, and what the new data say of it. */
static bool look_back(const SliceJob *job, const Problem *problem, Arena *arena, CosignStart *start,
                      Evidence *evidence) {
    size_t size = operator_image_size(problem->op), pixels = volume_slice_size(&job->result->image);
    float *adopted = NEW(arena, float, size), *revised = NEW(arena, float, size),
          *revised_pixels = NEW(arena, float, pixels);
    evidence->previous = arena_copy(arena, evidence->image, pixels, sizeof(float));
    if (arena->failed)
        return false;
    problem->adopt(problem, job->state->problem, job->state->end.image, adopted);
    if (!cosign_revise(job->cosign, problem, memcpy(revised, adopted, size * sizeof *revised)))
        return false;
    problem->to_pixels(problem, revised, revised_pixels);
    evidence->revised = revised_pixels;
    *start = job->state->end;
    start->image = adopted;
    return true;
}

static bool reconstruct_learned(const SliceJob *job, Problem *problem, Error *error) {
    SCRATCH(scratch);
    const Result *result = job->result;
    SliceState *state = job->state;
    size_t size = volume_slice_size(&result->image);
    int count = result->settings.samples;
    float *pixels = volume_slice(&result->image, job->index), *samples = NEW(&scratch, float, count *size);
    Evidence evidence = {problem->direct,
                         pixels,
                         samples,
                         count,
                         .noise = problem->measured.noise * problem->pixel_scale,
                         .noise_floor = problem->noise_floor};
    CosignStart start;
    if (!samples || (state->problem && !look_back(job, problem, &scratch, &start, &evidence)))
        return OUT_OF_MEMORY(error);
    bool warm = state->problem && state->problem->density >= WARM_START_SHARE * problem->density;
    Random random = random_split((Random){result->settings.seed}, result->scan->slices[job->index].number);
    const float *image = cosign_estimate(job->cosign, problem, warm ? &start : NULL, random_split(random, 0), error);
    if (!image)
        return false;
    problem->to_pixels(problem, image, pixels);
    state->summary.residual = problem_residual(problem, image);
    if (problem->density < LOWEST_TRAINED_DENSITY[result->image.modality])
        state->summary.warnings[1] = "the scan is sparser than any that the model was trained on";
    if (job->round) {
        state->end.image = arena_copy(&problem->arena, image, operator_image_size(problem->op), sizeof *image);
        state->end.memory = cosign_copy_memory(job->cosign, &problem->arena, &state->end.memory_size);
        evidence.correction = problem->pixel_scale * cosign_last_correction(job->cosign);
    }
    for (int drawn = 0; drawn < count; drawn++) {
        const float *sample = cosign_sample(job->cosign, problem, random_split(random, drawn + 1), error);
        if (!sample)
            return false;
        problem->to_pixels(problem, sample, samples + drawn * size);
    }
    if (count)
        deviation(samples, count, size, volume_slice(&result->spread, job->index));
    return !job->round || (!problem->arena.failed && job->round->observe(job->round->context, job->index, &evidence)) ||
           OUT_OF_MEMORY(error);
}

static bool is_finite(const Volume *volume, int slice) {
    return !volume->values || vector_is_finite(volume_slice(volume, slice), volume_slice_size(volume));
}

static bool refuse_nan(Error *error) {
    return FAIL(error, "the image holds NaN or infinity: the samples are too large or too small to reconstruct");
}

static bool solve(const SliceJob *job, Problem *problem, const SliceHooks *hooks, Error *error) {
    const Result *result = job->result;
    Method method = result->settings.method;
    SliceSummary *summary = &job->state->summary;
    problem->cancelled = result->settings.cancelled;
    *summary = (SliceSummary){
        problem->direct_residual, method == METHOD_DIRECT ? 0 : problem_noise_level(problem), {problem->warning}};
    memcpy(volume_slice(&result->direct, job->index), problem->direct,
           volume_slice_size(&result->direct) * sizeof(float));
    if (!is_finite(&result->direct, job->index))
        return refuse_nan(error);
    if (hooks)
        hooks->show_direct(hooks->context, result, job->index);
    /* A CT grid grows to hold the object, and so can be far larger than the header says. */
    if (method == METHOD_COSIGN && operator_pixels(problem->op) > result->scan->budget.limit / NETWORK_BYTES_A_PIXEL)
        return FAIL(error, "the object spans too many pixels for the memory that a scan may have");
    if (method != METHOD_DIRECT &&
        !(method == METHOD_TV ? reconstruct_tv(job, problem, error) : reconstruct_learned(job, problem, error)))
        return false;
    return (is_finite(&result->image, job->index) && is_finite(&result->spread, job->index) &&
            isfinite(summary->residual)) ||
           refuse_nan(error);
}

bool slice_reconstruct(const SliceJob *job, Error *error) {
    const Result *result = job->result;
    const Settings *settings = &result->settings;
    const SliceHooks *hooks = job->round ? NULL : settings->hooks;
    SliceState *state = job->state;
    Readouts readouts = job->round ? job->round->readouts[job->index] : scan_readouts(result->scan, job->index);
    if (!readouts.count || (hooks && hooks->recall(hooks->context, result, job->index, &state->summary))) {
        if (hooks)
            hooks->show_direct(hooks->context, result, job->index);
        return true;
    }
    Problem *problem = scan_problem(result->scan, readouts, settings->filter, settings->method == METHOD_DIRECT, error);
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
