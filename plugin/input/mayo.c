/* The format's angle is ours. Its columns run the other way, and its axial position grows towards the feet. */
#include "plugin/input/mayo.h"

#include <dirent.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "ct/cone.h"
#include "dicom/projections.h"
#include "plugin/input/ct_import.h"
#include "plugin/staging.h"
#include "recon/vectors.h"

enum { LARGEST_MATRIX = 512 };

typedef struct {
    Arena arena;
    const char **paths;
    int count, capacity;
    Projection first;
    double lowest, highest, turned; /* axial positions; the angle between them */
} Survey;

static bool same_scan(const Projection *a, const Projection *b) {
    return strcmp(a->series, b->series) == 0 && a->cells == b->cells && a->rows == b->rows &&
           a->source_to_axis == b->source_to_axis && a->source_to_detector == b->source_to_detector &&
           a->centre == b->centre && a->centre_row == b->centre_row;
}

/* Files that are not DICOM, such as a licence, are passed over. */
static bool survey_file(Survey *survey, const char *folder, const char *name, Readout **views, Error *error) {
    SCRATCH(scratch);
    const char *path = path_join(&survey->arena, folder, name);
    Projection view;
    ProjectionFile kind =
        *name == '.' || strcmp(name, "DICOMDIR") == 0
            ? FILE_OTHER
            : dicom_read_projection(path, false, survey->count ? &scratch : &survey->arena, &view, error);
    if (kind != FILE_PROJECTION)
        return kind == FILE_OTHER || FAIL_IN(error, "%s", name);
    survey->first = survey->count ? survey->first : view;
    if (!same_scan(&survey->first, &view))
        return FAIL(error, "%s is of another series or geometry; a folder holds one scan", name);
    *views = arena_grow(&survey->arena, *views, survey->count, &(int){survey->capacity}, sizeof **views);
    survey->paths = arena_grow(&survey->arena, survey->paths, survey->count, &survey->capacity, sizeof path);
    if (survey->arena.failed)
        return OUT_OF_MEMORY(error);
    (*views)[survey->count] = (Readout){.angle = (float)view.angle, .z = (float)-view.z};
    survey->paths[survey->count++] = path;
    survey->lowest = fmin(survey->lowest, -view.z);
    survey->highest = fmax(survey->highest, -view.z);
    return true;
}

static bool survey_folder(Survey *survey, const char *folder, Error *error) {
    struct dirent **entries = NULL;
    int count = scandir(folder, &entries, NULL, versionsort);
    Readout *views = NULL;
    bool fine = count >= 0 || FAIL(error, "the folder cannot be read");
    for (int i = 0; i < count; i++) {
        fine = fine && survey_file(survey, folder, entries[i]->d_name, &views, error);
        free(entries[i]);
    }
    free(entries);
    Helix helix;
    if (!fine || !(survey->count || FAIL(error, "it is a folder with no DICOM-CT-PD projections")))
        return false;
    if (!helix_find((Readouts){views, survey->count}, &survey->arena, &helix))
        return OUT_OF_MEMORY(error);
    survey->turned = helix.span;
    return true;
}

/* The format has no image grid. This one holds what the detector sees, in slices about as thick as the pixels are wide.
 */
static CtFacts describe(const Survey *survey) {
    const Projection *view = &survey->first;
    CtFacts facts = {view->is_arc ? "ct-cone-arc" : "ct-cone-flat",
                     view->study,
                     view->cells,
                     view->rows,
                     MIN(view->cells, LARGEST_MATRIX),
                     .pitch = view->pitch,
                     view->row_pitch,
                     view->cells - view->centre,
                     view->centre_row - 1,
                     view->source_to_axis,
                     view->source_to_detector,
                     view->mu_water > 0 ? view->mu_water : NAN};
    CtGeometry geometry = {
        view->is_arc ? BEAM_FAN_ARC : BEAM_FAN_FLAT,   facts.cells, facts.pitch, facts.centre, facts.source_to_axis,
        .source_to_detector = facts.source_to_detector};
    double radius = ct_measured_radius(&geometry),
           row = view->row_pitch * view->source_to_axis / view->source_to_detector;
    double travel = survey->highest - survey->lowest, height = row * view->rows;
    facts.pixel = 2 * radius / facts.matrix;
    facts.thickness = row * fmax(1, round(facts.pixel / row));
    if (survey->turned > 0)
        height =
            travel - 2 * helix_margin(travel / survey->turned, asin(fmin(1, radius / view->source_to_axis)), height);
    facts.planes = (int)CLAMP(height / facts.thickness, 1, MAX_MATRIX);
    return facts;
}

static bool read_view(const Survey *survey, const CtFacts *facts, int index, float *work, Intake *intake,
                      Error *error) {
    SCRATCH(scratch);
    Projection view;
    if (dicom_read_projection(survey->paths[index], true, &scratch, &view, error) != FILE_PROJECTION ||
        !(same_scan(&survey->first, &view) || FAIL(error, "it has changed")))
        return false;
    for (float *row = view.values; row < view.values + (size_t)view.rows * view.cells; row += view.cells)
        for (int cell = 0; cell < view.cells / 2; cell++) {
            float mirrored = row[view.cells - 1 - cell];
            row[view.cells - 1 - cell] = row[cell];
            row[cell] = mirrored;
        }
    ISMRMRD_AcquisitionHeader head = ct_import_head(facts, index, view.angle);
    double radius = view.source_to_axis + view.radial_shift;
    head.position[2] = (float)-view.z;
    head.user_float[2] = (float)(radius * sin(view.angular_shift));
    head.user_float[3] = (float)-view.axial_shift;
    head.user_float[4] = (float)(radius * cos(view.angular_shift) - view.source_to_axis);
    return ct_import_view(intake, head, view.values, view.cells, work, error);
}

bool mayo_read(const char *folder, Intake *intake, Error *error) {
    Survey survey = {.lowest = INFINITY, .highest = -INFINITY};
    bool fine = survey_folder(&survey, folder, error);
    CtFacts facts = fine ? describe(&survey) : ct_import_unknown();
    float *work = NEW(&survey.arena, float, (size_t)2 * facts.rows * facts.cells);
    fine = fine && (work || OUT_OF_MEMORY(error)) && ct_import_header(intake, &facts, error);
    for (int i = 0; fine && i < survey.count; i++)
        fine = read_view(&survey, &facts, i, work, intake, error) ||
               FAIL_IN(error, "%s", strrchr(survey.paths[i], '/') + 1);
    if (fine)
        warnings_add(&intake->scan->warnings, "DICOM-CT-PD does not tie its axes to the patient's, so the orientation "
                                              "is that of a head-first, supine scan");
    arena_free(&survey.arena);
    return fine;
}
