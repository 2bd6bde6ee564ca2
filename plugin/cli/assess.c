#include <math.h>
#include <stdio.h>
#include <string.h>

#include "calibration/regression.h"
#include "plugin/cli/commands.h"
#include "plugin/cli/images.h"
#include "plugin/cli/process.h"
#include "plugin/cli/sampler_options.h"
#include "plugin/simulator/resample.h"
#include "plugin/simulator/simulator.h"
#include "plugin/staging.h"
#include "recon/vectors.h"

typedef struct {
    const char *folder, *match, *schedule;
    int modality, slices, size;
    Simulation simulation;
    SamplerOptions sampler;
} Assessment;

static bool suits(const Assessment *self, const ExportSeries *series) {
    return !series->is_localiser && !series->flaw && series->modality != MODALITY_UNKNOWN &&
           (self->modality == MODALITY_UNKNOWN || series->modality == (Modality)self->modality) &&
           (!self->match || strcasestr(series->description, self->match) ||
            strcasestr(series->study.protocol, self->match));
}

static bool same_subject(const Study *a, const Study *b) {
    return strcmp(a->patient_id, b->patient_id) == 0 && (*a->patient_id || strcmp(a->uid, b->uid) == 0);
}

/* Each subject's longest series that suits. Returns how many. */
static int choose_series(const Assessment *self, const Export *found, const ExportSeries **chosen) {
    int count = 0;
    for (const ExportSeries *series = found->series; series < found->series + found->count; series++) {
        if (!suits(self, series))
            continue;
        if (!count || !same_subject(&chosen[count - 1]->study, &series->study))
            chosen[count++] = series;
        else if (series->slices > chosen[count - 1]->slices)
            chosen[count - 1] = series;
    }
    return count;
}

static bool simulate(const Assessment *self, const ExportSeries *series, int index, const char *path, Error *error) {
    SCRATCH(scratch);
    Volume volume;
    Simulation simulation = self->simulation;
    simulation.volume = &volume;
    simulation.random = random_split((Random){0}, index);
    simulation.ct.views = simulation.ct.views ? simulation.ct.views : round_up(23 * self->size / 16, 16);
    if (!images_read_series(series, &scratch, &volume, error))
        return false;
    volume_keep_slices(&volume, self->slices, 0.8);
    return (volume_resample(&volume, self->size, &scratch) || OUT_OF_MEMORY(error)) &&
           staging_write_file(path, true, simulation_write, &simulation, error);
}

/* Each subject is judged by a calibration on all the others. */
static bool answer(const Calibration *calibration, const Goal *goal, const char *target, const char *folder,
                   Error *error) {
    SCRATCH(scratch);
    const Schedule *schedule = &calibration->schedule;
    int count = calibration->subject_count, stopped = 0, missed = 0, needed = goal_minimum_subjects(goal) + 1;
    double acquired = 0, ideal = 0, wanted = metric_to_decibels(goal->metric, goal->target);
    Subject *others = NEW(&scratch, Subject, count);
    for (int judged = 0; others && judged < count; judged++) {
        const Subject *subject = &calibration->subjects[judged];
        Certifier certifier;
        for (int i = 0; i < count - 1; i++)
            others[i] = calibration->subjects[i + (i >= judged)];
        if (count >= needed && !certifier_init(&certifier, goal, others, count - 1, calibration->shape))
            return OUT_OF_MEMORY(error);
        int round = count < needed ? schedule->rounds : 0, first = 0;
        Verdict verdict = {0};
        while (round < schedule->rounds && !(verdict = certifier_judge(&certifier, subject, round)).meets_target)
            round++;
        while (first < schedule->rounds && !(subject_worst_slice(subject, goal->metric, first) >= wanted))
            first++;
        stopped += verdict.meets_target;
        missed += verdict.meets_target && !(subject_worst_slice(subject, goal->metric, round) >= wanted);
        acquired += round < schedule->rounds ? schedule->ends[round] : schedule->count;
        ideal += first < schedule->rounds ? schedule->ends[first] : schedule->count;
    }
    double full = (double)count * schedule->count;
    const char *certified =
        count < needed
            ? arena_print(&scratch, "A certified stop at alpha = %g cannot be judged: that needs %d subjects.",
                          goal->alpha, needed)
            : arena_print(&scratch,
                          "With a certified stop at alpha = %g, scans are %.1f times shorter: %d stop early, and %d of "
                          "those miss the target.",
                          goal->alpha, full / acquired, stopped, missed);
    const char *text =
        others && certified
            ? arena_print(&scratch,
                          "Target %s, on simulated scans of %d subjects.\n%s\nIf each image's quality were known, they "
                          "could be %.1f times shorter.\n"
                          "Simulated scans flatter: the calibration does not certify a real scanner's.\n",
                          target, count, certified, full / ideal)
            : NULL;
    return staging_write_text(path_join(&scratch, folder, "assessment.txt"), text, error) && printf("\n%s", text) > 0;
}

static bool assess(Assessment *self, const char *path, const Goal *goal, Error *error) {
    SCRATCH(scratch);
    Export found;
    const char *file = path_join(&scratch, self->folder, "calibration.json");
    if (!staging_write_file(file, self->sampler.overwrite, NULL, NULL, error) ||
        !dicom_sort_export(path, &scratch, &found, error))
        return false;
    const ExportSeries **chosen = NEW(&scratch, const ExportSeries *, found.count);
    char **scans = NEW(&scratch, char *, found.count);
    if (!chosen || !scans)
        return OUT_OF_MEMORY(error);
    int count = choose_series(self, &found, chosen);
    if (!count)
        return FAIL(error, "%s holds no CT or MRI series%s", path, self->match ? " with that text" : "");
    for (int i = 0; i < count; i++) {
        if (chosen[i]->modality != chosen[0]->modality)
            return FAIL(error, "%s holds both CT and MRI; give --modality", path);
        if (!(scans[i] = arena_print(&scratch, "%s/scans/%d.h5", self->folder, i + 1)))
            return OUT_OF_MEMORY(error);
        if (!simulate(self, chosen[i], i, scans[i], error))
            return false;
        process_show_progress("scans simulated", i + 1, count);
    }
    Calibration calibration = {0};
    bool done = calibrate_scans(&ASSESS_COMMAND, &self->sampler, (Inputs){scans, count}, self->schedule, (Shard){0},
                                file, error) &&
                calibration_read(file, &calibration, error) &&
                answer(&calibration, goal, self->sampler.parameters.target, self->folder, error);
    calibration_close(&calibration);
    return done;
}

static int run(int argc, char **argv) {
    Assessment self = {.schedule = "fine",
                       .modality = MODALITY_UNKNOWN,
                       .slices = 3,
                       .size = 256,
                       .simulation.mri = SIMULATED_MRI,
                       .sampler.parameters = parameters_default()};
    Parameters *parameters = &self.sampler.parameters;
    Option options[] = {
        {"output", "DIR", "where the scans, calibration.json and assessment.txt go", .text = &self.folder,
         .required = true},
        {"target", "Q:V", "the quality that is enough, such as psnr:33, ssim:0.9 or rmse:40",
         .text = &parameters->target, .required = true},
        parameters_option(parameters, "alpha"),
        {"match", "TEXT", "only series with this in their description or protocol", .text = &self.match},
        {"modality", "M", "for an export with both", .integer = &self.modality, .choices = MODALITY_NAMES},
        {"slices", "N", "of each subject (default 3)", .integer = &self.slices, .low = 1, .high = UINT16_MAX},
        {"size", "N", "pixels across (default 256)", .integer = &self.size, .low = 16, .high = MAX_MATRIX},
        {"views", "N", "CT: of a full scan (default 368 for 256 pixels)", .integer = &self.simulation.ct.views,
         .low = 2, .high = 20000},
        {"photons", "N", "CT: a ray (default 0, no noise)", .number = &self.simulation.ct.photons, .high = 1e12},
        {"coils", "N", "MRI (default 8)", .integer = &self.simulation.mri.coils, .low = 1, .high = MAX_COILS},
        {"noise", "S", "MRI: over the 99th percentile (default 0.01)", .number = &self.simulation.mri.noise,
         .high = 10},
        {"schedule", "S", "as for calibrate", .text = &self.schedule},
        {"threads", "N", "(default: all cores)", .integer = &self.sampler.threads, .low = 1, .high = 1024},
        {"overwrite", NULL, "replace earlier output", .flag = &self.sampler.overwrite},
    };
    const char *path = options_parse(&ASSESS_COMMAND, options, COUNT(options), argc, argv).items[0];
    Error error;
    Goal goal;
    if (!parameters_goal(parameters, true, &goal, &error))
        usage_error(&ASSESS_COMMAND, "%s", error.message);
    bool done = assess(&self, path, &goal, &error);
    sampler_options_close(&self.sampler);
    return done ? EXIT_DONE : process_fail(&error);
}

const Command ASSESS_COMMAND = {
    "assess",
    "EXPORT --target Q:V -o DIR [options]",
    "How far could this protocol be accelerated? Simulates a full scan from each patient's DICOM series,\n"
    "calibrates on them, and says how much shorter the scans would be. It needs 20 patients.",
    "  conrecon assess export --match chest --target psnr:35 -o assessment\n",
    1,
    1,
    run};
