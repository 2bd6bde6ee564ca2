#include "mri/problem.h"

#include "mri/assembly.h"
#include "mri/coils.h"
#include "mri/espirit.h"
#include "recon/vectors.h"

const char *const UNFOLDING_NAMES[4] = {"auto", "sense", "grappa", NULL};

bool mri_is_undersampled(const MriScan *scan, Readouts readouts) {
    SCRATCH(scratch);
    Lines lines;
    if (scan->trajectory_unit)
        return gridded_coverage(scan, readouts) < FULL_COVERAGE;
    bool undersampled = !lines_survey(scan, readouts, LINES_FOR_IMAGE, &scratch, &lines) || lines.has_gaps;
    const KSpace *space = mri_space(scan);
    for (int axis = 1; axis < 3 && !undersampled; axis++)
        undersampled =
            lines.bands[axis].below < MIN(space->centre[axis] - space->low[axis], scan->grid[axis] / 2) ||
            lines.bands[axis].above < MIN(space->high[axis] - space->centre[axis], (scan->grid[axis] - 1) / 2);
    return undersampled;
}

bool mri_lacks_calibration(const MriScan *scan, Readouts readouts) {
    SCRATCH(scratch);
    Lines lines;
    if (scan->trajectory_unit)
        return mri_is_undersampled(scan, readouts);
    return lines_survey(scan, readouts, LINES_FOR_MAPS, &scratch, &lines) &&
           centre_region(&lines).size[0] < MIN(ESPIRIT_MIN_LINES, lines.total);
}

Problem *mri_problem_create(const MriScan *scan, Readouts readouts, MriOptions options, Error *error) {
    Arena arena = {0};
    MriProblem *self = NEW(&arena, MriProblem, 1);
    if (self) {
        *self = (MriProblem){.problem.arena = arena, .scan = *scan, .options = options};
        self->scan.coils = readouts.items->channels;
        self->scan.whitener = self->scan.coils == scan->coils ? scan->whitener : NULL;
    }
    if (self ? (scan->trajectory_unit ? gridded_build : cartesian_build)(self, readouts, error) : OUT_OF_MEMORY(error))
        return &self->problem;
    problem_free((Problem *)self);
    return NULL;
}

size_t mri_working_bytes(const MriScan *scan, Readouts readouts, bool direct_only) {
    size_t channels = readouts.count ? readouts.items->channels : 0, coils = coils_kept(scan, (int)channels),
           samples = 0;
    size_t voxels = (size_t)scan->matrix[0] * scan->grid[1] * scan->grid[2];
    for (int i = 0; i < readouts.count; i++)
        samples += readouts.items[i].count;
    if (scan->trajectory_unit)
        return (size_t)4 * scan->matrix[0] * scan->matrix[1] * (400 + 8 * (channels + coils)) +
               samples * (160 + 8 * (channels + 3 * coils));
    size_t lines = MIN((size_t)readouts.count * scan->matrix[0], voxels);
    return direct_only && !mri_is_undersampled(scan, readouts)
               ? 48 * voxels + MIN(8 * channels * lines, (size_t)256 << 20)
               : voxels * (80 + 8 * coils) + 32 * coils * lines;
}
