#include "plugin/input/tomography.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

#include "plugin/input/ct_import.h"
#include "recon/vectors.h"

enum { TEXT_SIZE = 64, BLOCK_PIXELS = 1 << 24, MAX_FRAMES = 1 << 20 };
enum { PROJECTION, FLAT, DARK }; /* as NXtomo's image_key has them */

/* A dataset's text, or with `name` that of its attribute; "" where there is none. */
static const char *read_text(hid_t group, const char *path, const char *name, char text[TEXT_SIZE]) {
    OWNED source =
        name ? H5Aopen_by_name(group, path, name, H5P_DEFAULT, H5P_DEFAULT) : H5Dopen2(group, path, H5P_DEFAULT);
    OWNED type = name ? H5Aget_type(source) : H5Dget_type(source);
    OWNED space = name ? H5Aget_space(source) : H5Dget_space(source);
    bool variable = H5Tis_variable_str(type) > 0;
    char *pointer = NULL;
    void *target = variable ? (void *)&pointer : memset(text, 0, TEXT_SIZE);
    if (H5Tget_class(type) == H5T_STRING && H5Sget_simple_extent_npoints(space) == 1 &&
        (variable || H5Tget_size(type) < TEXT_SIZE))
        (void)(name ? H5Aread(source, type, target) : H5Dread(source, type, H5S_ALL, H5S_ALL, H5P_DEFAULT, target));
    if (variable)
        snprintf(text, TEXT_SIZE, "%s", pointer ? pointer : "");
    H5free_memory(pointer);
    return text;
}

/* NULL unless there are just so many. */
static double *read_numbers(hid_t group, const char *path, int count, Arena *arena) {
    OWNED dataset = H5Dopen2(group, path, H5P_DEFAULT);
    OWNED space = H5Dget_space(dataset);
    double *values = H5Sget_simple_extent_npoints(space) == count ? NEW(arena, double, count) : NULL;
    return values && H5Dread(dataset, H5T_NATIVE_DOUBLE, H5S_ALL, H5S_ALL, H5P_DEFAULT, values) >= 0 ? values : NULL;
}

static double read_number(hid_t group, const char *path) {
    SCRATCH(scratch);
    const double *value = read_numbers(group, path, 1, &scratch);
    return value ? *value : NAN;
}

/* In millimetres; NaN where it is absent, or its unit is unknown. */
static double read_length(hid_t group, const char *path, const char *usual_unit) {
    static const struct {
        const char *start;
        double mm;
    } UNITS[] = {{"mm", 1},           {"milli", 1}, {"um", 1e-3},   {"micro", 1e-3}, {"\xC2\xB5m", 1e-3},
                 {"\xCE\xBCm", 1e-3}, {"nm", 1e-6}, {"nano", 1e-6}, {"cm", 10},      {"met", 1e3}};
    char text[TEXT_SIZE];
    const char *unit = *read_text(group, path, "units", text) ? text : usual_unit;
    double scale = strcmp(unit, "m") == 0 ? 1e3 : NAN, value = read_number(group, path);
    for (int i = 0; i < COUNT(UNITS); i++)
        scale = strncasecmp(unit, UNITS[i].start, strlen(UNITS[i].start)) == 0 ? UNITS[i].mm : scale;
    return value > 0 ? value * scale : NAN;
}

static bool to_radians(hid_t group, const char *path, const char *usual_unit, double *angles, int count, Error *error) {
    char text[TEXT_SIZE];
    const char *unit = *read_text(group, path, "units", text) ? text : usual_unit;
    bool degrees = strncasecmp(unit, "deg", 3) == 0 || strcmp(unit, "\xC2\xB0") == 0;
    if (!degrees && strncasecmp(unit, "rad", 3) != 0)
        return FAIL(error, "the units of %s must be degrees or radians, not '%s'", path, unit);
    for (int i = 0; degrees && i < count; i++)
        angles[i] *= M_PI / 180;
    return true;
}

/* A dataset of frames: [frames][rows][cells], or [rows][frames][cells]; a single one may have two dimensions. */
typedef struct {
    hid_t group;
    const char *path;
    int rank, frames, rows, cells;
    bool rows_first;
} Frames;

static bool open_frames(hid_t group, const char *path, Frames *frames, Error *error) {
    OWNED dataset = H5Dopen2(group, path, H5P_DEFAULT);
    OWNED space = H5Dget_space(dataset);
    char axes[TEXT_SIZE];
    hsize_t sizes[3] = {1, 1, 1};
    int rank = H5Sget_simple_extent_ndims(space);
    if (rank < 2 || rank > 3 || H5Sget_simple_extent_dims(space, sizes + 3 - rank, NULL) < 0)
        return FAIL(error, "%s is missing, or is not a stack of images", path);
    bool rows_first = rank == 3 && strncmp(read_text(group, path, "axes", axes), "y:", 2) == 0;
    if (rank == 3 && *axes == 'x')
        return FAIL(error, "the axes of %s must be theta:y:x or y:theta:x, not '%s'", path, axes);
    if (sizes[rows_first] > MAX_FRAMES || sizes[!rows_first] > MAX_MATRIX || sizes[2] > MAX_MATRIX ||
        !sizes[!rows_first] || !sizes[2])
        return FAIL(error, "%s must have 1 to %d pixels each way, and at most %d frames", path, MAX_MATRIX, MAX_FRAMES);
    *frames = (Frames){group, path, rank, (int)sizes[rows_first], (int)sizes[!rows_first], (int)sizes[2], rows_first};
    return true;
}

/* Each frame is of the kind in `keys` or, without those, of `kind`. `brightest` gets the largest value. */
static bool read_frames(const Frames *frames, const CtFacts *facts, const double *angles, const double *keys, int kind,
                        Intake *intake, float *brightest, Error *error) {
    SCRATCH(scratch);
    if (frames->rows != facts->rows || frames->cells != facts->cells)
        return FAIL(error, "%s has another size than the projections", frames->path);
    size_t pixels = (size_t)frames->rows * frames->cells;
    int most = (int)MAX(1, BLOCK_PIXELS / pixels);
    float *block = NEW(&scratch, float, MIN(most, frames->frames) * pixels), *work = NEW(&scratch, float, 2 * pixels);
    OWNED dataset = H5Dopen2(frames->group, frames->path, H5P_DEFAULT);
    OWNED selection = H5Dget_space(dataset);
    for (int first = 0, count; first < frames->frames; first += count) {
        hsize_t start[3] = {0}, sizes[3] = {frames->rows, frames->rows, frames->cells};
        start[frames->rows_first] = first;
        sizes[frames->rows_first] = count = MIN(most, frames->frames - first);
        OWNED target = H5Screate_simple(frames->rank, sizes + 3 - frames->rank, NULL);
        if (scratch.failed ||
            H5Sselect_hyperslab(selection, H5S_SELECT_SET, start + 3 - frames->rank, NULL, sizes + 3 - frames->rank,
                                NULL) < 0 ||
            H5Dread(dataset, H5T_NATIVE_FLOAT, target, selection, H5P_DEFAULT, block) < 0)
            return FAIL(error, "%s cannot be read: it is damaged, or needs an HDF5 filter that is not installed",
                        frames->path);
        *brightest = fmaxf(*brightest, vector_max(block, count * pixels));
        for (int i = 0; i < count; i++) {
            double key = keys ? keys[first + i] : kind;
            ISMRMRD_AcquisitionHeader head =
                ct_import_head(facts, first + i, key == PROJECTION ? angles[first + i] : 0);
            head.flags = key == FLAT ? FLAG(IS_PARALLEL_CALIBRATION) : key == DARK ? FLAG(IS_NOISE_MEASUREMENT) : 0;
            if ((key == PROJECTION || head.flags) &&
                !ct_import_view(intake, head, block + i * (frames->rows_first ? (size_t)frames->cells : pixels),
                                (size_t)frames->cells * (frames->rows_first ? count : 1), work, error))
                return false;
        }
    }
    return true;
}

static CtFacts describe(const Frames *frames, double pitch, double row_pitch) {
    CtFacts facts = ct_import_unknown();
    facts.identifier = "ct-parallel";
    facts.cells = facts.matrix = frames->cells;
    facts.rows = frames->rows;
    facts.has_counts = true;
    facts.lacks_lengths = isnan(pitch);
    facts.pitch = facts.pixel = facts.lacks_lengths ? 1 : pitch;
    facts.row_pitch = facts.thickness = facts.lacks_lengths || isnan(row_pitch) ? facts.pitch : row_pitch;
    return facts;
}

/* Data with no flat field are taken only if they are transmissions already. */
static bool add_unit_flat(const CtFacts *facts, float brightest, Intake *intake, Error *error) {
    SCRATCH(scratch);
    float *ones = NEW(&scratch, float, facts->cells),
          *work = NEW(&scratch, float, (size_t)2 * facts->rows * facts->cells);
    if (scratch.failed)
        return OUT_OF_MEMORY(error);
    if (brightest > 2)
        return FAIL(error, "the file has counts but no flat fields");
    vector_fill(ones, 1, facts->cells);
    ISMRMRD_AcquisitionHeader head = ct_import_head(facts, 0, 0);
    head.flags = FLAG(IS_PARALLEL_CALIBRATION);
    return ct_import_view(intake, head, ones, 0, work, error);
}

static double exchange_pitch(hid_t file) {
    double actual = read_length(file, "/measurement/instrument/detector/actual_pixel_size_x", "m");
    double magnification = read_number(file, "/measurement/instrument/objective/magnification");
    return !isnan(actual) ? actual
                          : read_length(file, "/measurement/instrument/detector/pixel_size_x", "m") /
                                (magnification > 0 ? magnification : 1);
}

static bool read_exchange(hid_t file, Intake *intake, Error *error) {
    static const char *const PATHS[] = {"/exchange/data", "/exchange/data_white", "/exchange/data_dark"},
                             THETA[] = "/exchange/theta";
    SCRATCH(scratch);
    Frames frames;
    if (!open_frames(file, PATHS[PROJECTION], &frames, error))
        return false;
    bool stated = H5Lexists(file, THETA, H5P_DEFAULT) > 0, has_flats = false;
    double *angles = stated ? read_numbers(file, THETA, frames.frames, &scratch) : NEW(&scratch, double, frames.frames);
    if (!angles)
        return FAIL(error, "%s must hold one angle for each of the %d projections", THETA, frames.frames);
    for (int view = 0; !stated && view < frames.frames; view++)
        angles[view] = M_PI * view / MAX(1, frames.frames - 1);
    CtFacts facts = describe(&frames, exchange_pitch(file), NAN);
    float brightest = 0;
    if ((stated && !to_radians(file, THETA, "degrees", angles, frames.frames, error)) ||
        !ct_import_header(intake, &facts, error))
        return false;
    if (!stated)
        warnings_add(&intake->scan->warnings,
                     "the file has no angles, so they were taken as even from 0 to 180 degrees");
    for (int kind = PROJECTION; kind <= DARK; kind++) {
        if (H5Lexists(file, PATHS[kind], H5P_DEFAULT) <= 0)
            continue;
        if (!open_frames(file, PATHS[kind], &frames, error) ||
            !read_frames(&frames, &facts, angles, NULL, kind, intake, &brightest, error))
            return false;
        has_flats |= kind == FLAT && frames.frames;
    }
    return has_flats || add_unit_flat(&facts, brightest, intake, error);
}

static bool read_nexus(hid_t entry, Intake *intake, Error *error) {
    static const char ANGLES[] = "sample/rotation_angle", KEYS[] = "instrument/detector/image_key";
    SCRATCH(scratch);
    Frames frames;
    if (!open_frames(entry, "instrument/detector/data", &frames, error))
        return false;
    double *angles = read_numbers(entry, ANGLES, frames.frames, &scratch),
           *keys = read_numbers(entry, KEYS, frames.frames, &scratch), widest = 0;
    if (!angles || !keys)
        return FAIL(error, "%s must hold one value for each of the %d frames", angles ? KEYS : ANGLES, frames.frames);
    bool has_flats = false;
    for (int frame = 0; frame < frames.frames; frame++) {
        has_flats |= keys[frame] == FLAT;
        widest = keys[frame] == PROJECTION ? fmax(widest, fabs(angles[frame])) : widest;
    }
    CtFacts facts = describe(&frames, read_length(entry, "instrument/detector/x_pixel_size", ""),
                             read_length(entry, "instrument/detector/y_pixel_size", ""));
    double centre = read_number(entry, "instrument/detector/x_rotation_axis_pixel_position");
    facts.centre = centre > 0 ? centre : NAN;
    float brightest = 0;
    return to_radians(entry, ANGLES, widest > 4 * M_PI ? "degrees" : "", angles, frames.frames, error) &&
           ct_import_header(intake, &facts, error) &&
           read_frames(&frames, &facts, angles, keys, 0, intake, &brightest, error) &&
           (has_flats || add_unit_flat(&facts, brightest, intake, error));
}

typedef struct {
    const char *wanted;
    char name[256];
    int count, depth;
} Entries;

/* An entry, or a subentry of one. */
static herr_t note_entry(hid_t parent, const char *name, const H5L_info_t *link,
                         void *context) { // NOLINT(misc-no-recursion): two levels
    (void)link;
    Entries *entries = context;
    OWNED group = H5Gopen2(parent, name, H5P_DEFAULT);
    char definition[TEXT_SIZE];
    if (group >= 0 && strcmp(read_text(group, "definition", NULL, definition), "NXtomo") == 0) {
        if ((!entries->wanted || strcmp(entries->wanted, name) == 0) && !entries->count++)
            H5Iget_name(group, entries->name, sizeof entries->name);
    } else if (group >= 0 && entries->depth == 0) {
        entries->depth++;
        H5Literate(group, H5_INDEX_NAME, H5_ITER_NATIVE, NULL, note_entry, entries);
        entries->depth--;
    }
    return 0;
}

bool tomography_read(hid_t file, Intake *intake, bool *found, Error *error) {
    Entries entries = {.wanted = intake->options.group};
    *found = true;
    if (H5Lexists(file, "exchange", H5P_DEFAULT) > 0 && H5Lexists(file, "exchange/xml", H5P_DEFAULT) <= 0)
        return read_exchange(file, intake, error);
    H5Literate(file, H5_INDEX_NAME, H5_ITER_NATIVE, NULL, note_entry, &entries);
    if (entries.count > 1)
        return FAIL(error, "the file holds %d NXtomo entries, the first %s; choose one with --group", entries.count,
                    entries.name);
    OWNED entry = entries.count ? H5Gopen2(file, entries.name, H5P_DEFAULT) : -1;
    return (*found = entries.count) && read_nexus(entry, intake, error);
}
