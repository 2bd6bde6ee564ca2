#include "plugin/session.h"

#include <math.h>
#include <omp.h>
#include <stdlib.h>
#include <string.h>

#include "recon/tv.h"
#include "recon/vectors.h"

const char *const METHOD_NAMES[4] = {"direct", "tv", "cosign", NULL};

static const float LOWEST_TRAINED_DENSITY[] = {[MODALITY_CT] = 0.019F, [MODALITY_MRI] = 0.055F};

Settings settings_default(void) { return (Settings){.method = METHOD_DEFAULT, .cosign.guidance = 1, .samples = 4}; }

Method settings_method(const Settings *settings, const Scan *scan) {
    return settings->method != METHOD_DEFAULT ? settings->method
           : scan_is_undersampled(scan)       ? METHOD_COSIGN
                                              : METHOD_DIRECT;
}

typedef struct {
    double residual, noise_level;
    const char *warnings[2]; /* static texts */
} Outcome;

typedef struct {
    const Scan *scan;
    Result *result;
    Outcome *outcomes;
    int next, done, failed_slice;
    Error *error;
} Job;

static bool reconstruct_tv(const Problem *problem, float *pixels, Outcome *outcome, Error *error) {
    SCRATCH(scratch);
    float *image = NEW(&scratch, float, operator_image_size(problem->op));
    int iterations = image ? tv_reconstruct(problem, image) : 0;
    if (!iterations)
        return OUT_OF_MEMORY(error);
    if (iterations == TV_MAX_ITERATIONS)
        outcome->warnings[1] = "TV reached its iteration limit before it converged";
    problem->to_pixels(problem, image, pixels);
    outcome->residual = problem_residual(problem, image);
    return true;
}

/* Welford's running variance, so that memory does not grow with the number of samples. */
static bool draw_samples(const Result *result, int slice, Cosign *cosign, const Problem *problem, Random random,
                         Error *error) {
    SCRATCH(scratch);
    size_t size = volume_slice_size(&result->image);
    int samples = result->settings.samples;
    float *pixels = NEW(&scratch, float, size), *spread = volume_slice(&result->spread, slice);
    double *mean = NEW(&scratch, double, size), *squares = NEW(&scratch, double, size);
    if (scratch.failed)
        return OUT_OF_MEMORY(error);
    for (int drawn = 1; drawn <= samples; drawn++) {
        const float *sample = cosign_sample(cosign, problem, random_split(random, drawn), error);
        if (!sample)
            return false;
        problem->to_pixels(problem, sample, pixels);
        for (size_t i = 0; i < size; i++) {
            double before = pixels[i] - mean[i];
            mean[i] += before / drawn;
            squares[i] += before * (pixels[i] - mean[i]);
        }
    }
    for (size_t i = 0; i < size; i++)
        spread[i] = (float)sqrt(fmax(squares[i], 0) / (samples - 1));
    return true;
}

static bool reconstruct_learned(const Job *job, int slice, Cosign *cosign, const Problem *problem, Error *error) {
    const Result *result = job->result;
    Random random = random_split((Random){result->settings.seed}, slice);
    const float *image = cosign_estimate(cosign, problem, random_split(random, 0), error);
    if (!image)
        return false;
    problem->to_pixels(problem, image, volume_slice(&result->image, slice));
    job->outcomes[slice].residual = problem_residual(problem, image);
    if (problem->density < LOWEST_TRAINED_DENSITY[result->image.modality])
        job->outcomes[slice].warnings[1] = "the scan is sparser than any that the model was trained on";
    return !result->spread.values || draw_samples(result, slice, cosign, problem, random, error);
}

static bool is_finite(const Volume *volume, int slice) {
    return !volume->values || vector_is_finite(volume_slice(volume, slice), volume_slice_size(volume));
}

static bool reconstruct_slice(const Job *job, int slice, Cosign *cosign, Error *error) {
    const Result *result = job->result;
    Method method = result->settings.method;
    Readouts readouts = scan_readouts(job->scan, slice);
    if (!readouts.count)
        return true;
    Problem *problem = scan_problem(job->scan, readouts, result->settings.filter, method == METHOD_DIRECT, error);
    if (!problem)
        return false;
    Outcome *outcome = &job->outcomes[slice];
    *outcome = (Outcome){
        problem->direct_residual, method == METHOD_DIRECT ? 0 : problem_noise_level(problem), {problem->warning}};
    memcpy(volume_slice(&result->direct, slice), problem->direct, volume_slice_size(&result->direct) * sizeof(float));
    bool done = method == METHOD_DIRECT ||
                (method == METHOD_TV ? reconstruct_tv(problem, volume_slice(&result->image, slice), outcome, error)
                                     : reconstruct_learned(job, slice, cosign, problem, error));
    problem_free(problem);
    return done &&
           ((is_finite(&result->direct, slice) && is_finite(&result->image, slice) &&
             is_finite(&result->spread, slice) && isfinite(outcome->residual)) ||
            FAIL(error, "the image holds NaN or infinity: the samples are too large or too small to reconstruct"));
}

/* Takes slices until `end`. Of several failures the first slice's is kept, so the message does not depend on timing. */
static void work(Job *job, int end) {
    const Settings *settings = &job->result->settings;
    Cosign *cosign = cosign_create(settings->model, settings->cosign);
    for (;;) {
        int slice = -1;
#pragma omp critical(session)
        if (job->next < MIN(end, job->failed_slice))
            slice = job->next++;
        if (slice < 0)
            break;
        Error error;
        bool done = cosign ? reconstruct_slice(job, slice, cosign, &error) : OUT_OF_MEMORY(&error);
#pragma omp critical(session)
        if (done && settings->progress) {
            settings->progress(settings->context, ++job->done, job->scan->slice_count);
        } else if (!done && slice < job->failed_slice) {
            job->failed_slice = slice;
            error_set(job->error, "slice %d: %s", job->scan->slices[slice].number, error.message);
        }
    }
    cosign_free(cosign);
}

/* A slice a thread scales best. The few slices that would leave most threads idle get all of them in turn. */
static bool run(Job *job) {
    int slices = job->scan->slice_count, threads = omp_get_max_threads(), rest = slices % threads;
    int shared_from = 2 * rest > threads ? slices : slices - rest;
    if (shared_from > 0) {
#pragma omp parallel num_threads(MIN(threads, slices))
        {
            omp_set_num_threads(1);
            work(job, shared_from);
        }
    }
    work(job, slices);
    return job->failed_slice == slices;
}

static bool resolve_cosign(Result *result, Modality modality, Error *error) {
    Settings *settings = &result->settings;
    const Model *model = settings->model;
    if (!model || !model->steps)
        return FAIL(error, "cosign needs a ControlNet model, not a %s", model ? model->kind : "missing one");
    if (strcmp(model->modality, MODALITY_NAMES[modality]) != 0)
        return FAIL(error, "the model is for %s, and the scan is %s", model->modality, MODALITY_NAMES[modality]);
    if (settings->cosign.steps > model->steps)
        return FAIL(error, "the model has only %d steps", model->steps);
    if (settings->samples == 1)
        return FAIL(error, "a spread needs at least 2 samples; 0 draws none");
    if (!settings->cosign.steps)
        settings->cosign.steps = model->steps;
    if (settings->samples &&
        (settings->cosign.steps != model->steps || settings->cosign.guidance != 1 || model->renoise))
        warnings_add(&result->warnings,
                     "the samples were not trained for these settings, so series 3 may understate the error");
    return true;
}

static void summarise(Result *result, const Outcome *outcomes) {
    for (const Outcome *outcome = outcomes; outcome < outcomes + result->direct.slices; outcome++) {
        if (outcome->residual > result->residual) {
            result->residual = outcome->residual;
            result->noise_level = outcome->noise_level;
        }
        if (outcome->noise_level > 0)
            result->residual_over_noise = fmax(result->residual_over_noise, outcome->residual / outcome->noise_level);
        for (int i = 0; i < COUNT(outcome->warnings); i++)
            if (outcome->warnings[i])
                warnings_add(&result->warnings, "%s", outcome->warnings[i]);
    }
    if (result->settings.method == METHOD_COSIGN && result->residual_over_noise > CONSISTENCY_LIMIT)
        warnings_add(
            &result->warnings,
            "no image was found that fits the data: the residual is %.1f times the noise level; check the geometry",
            result->residual_over_noise);
}

static bool reconstruct(const Scan *scan, Result *result, Error *error) {
    Settings *settings = &result->settings;
    settings->method = settings_method(settings, scan);
    if (settings->method == METHOD_COSIGN && !resolve_cosign(result, scan->header.grid.modality, error))
        return false;
    result->direct = scan_new_volume(scan, &result->arena);
    if (settings->method != METHOD_DIRECT)
        result->image = scan_new_volume(scan, &result->arena);
    if (settings->method == METHOD_COSIGN && settings->samples)
        result->spread = scan_new_volume(scan, &result->arena);
    Job job = {scan, result, NEW(&result->arena, Outcome, scan->slice_count), .failed_slice = scan->slice_count,
               .error = error};
    if (result->arena.failed)
        return OUT_OF_MEMORY(error);
    if (!run(&job))
        return false;
    summarise(result, job.outcomes);
    return true;
}

Result *session_reconstruct(const Scan *scan, const Settings *settings, Error *error) {
    Result *result = malloc(sizeof *result);
    if (result)
        *result = (Result){.settings = *settings, .warnings = scan->warnings};
    if (result ? reconstruct(scan, result, error) : OUT_OF_MEMORY(error))
        return result;
    result_free(result);
    return NULL;
}

void result_free(Result *result) {
    if (result)
        arena_free(&result->arena);
    free(result);
}
