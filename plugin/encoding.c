#include "plugin/encoding.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

#include "recon/vectors.h"

static const NumberRule MATRIX = {1, 65535, true, NAN}, LENGTH = {1e-6, 1e6, false, NAN}, TIME = {0, 1e7, false, 0},
                        SWITCH = {0, 1, true, 0};
static const double SAME_PIXEL = 0.005;

static double number(Xml *xml, xmlNode *node, NumberRule rule, const char *format, const char *part, int axis) {
    char path[96];
    snprintf(path, sizeof path, format, part, 'x' + axis);
    return xml_number(xml, xml_text(xml, node, path), path, rule);
}

typedef struct {
    int matrix[3];
    double fov[3];
} Space;

/* A single slice need not state its thickness. */
static Space read_space(Xml *xml, xmlNode *encoding, const char *name) {
    Space space;
    for (int axis = 0; axis < 3; axis++) {
        space.matrix[axis] =
            (int)fmax(1, number(xml, encoding, axis < 2 ? MATRIX : (NumberRule){0, MAX_MATRIX, true, 1},
                                "%s/matrixSize/%c", name, axis));
        space.fov[axis] = axis < 2 || space.matrix[axis] > 1
                              ? number(xml, encoding, LENGTH, "%s/fieldOfView_mm/%c", name, axis)
                              : xml_remark(xml, xml_find(encoding, name), "fieldOfView_mm/z");
    }
    return space;
}

/* Writers mix up long and double parameters, so either kind serves. */
static double parameter(Xml *xml, xmlNode *description, const char *name, NumberRule rule) {
    const char *kinds[] = {"userParameterLong", "userParameterDouble"}, *text = "";
    for (int kind = 0; kind < COUNT(kinds); kind++)
        for (xmlNode *node = xml_find(description, kinds[kind]); node; node = xml_next_named(node)) {
            if (strcmp(xml_text(xml, node, "name"), name) != 0)
                continue;
            if (*text && strcmp(text, xml_text(xml, node, "value")) != 0)
                XML_FAIL(xml, "the header gives %s twice, with different values", name);
            text = xml_text(xml, node, "value");
        }
    return xml_number(xml, text, name, rule);
}

static void read_ct(Xml *xml, xmlNode *description, Space image, Encoding *out) {
    static const char *const KINDS[] = {"ct-parallel", "ct-fan-flat", "ct-fan-arc", "ct-cone-flat", "ct-cone-arc"};
    int kind = 0;
    while (kind < COUNT(KINDS) && strcmp(out->trajectory, KINDS[kind]) != 0)
        kind++;
    if (kind == COUNT(KINDS))
        XML_FAIL(xml, "the CT geometry '%.40s' is not supported", out->trajectory);
    double convention = parameter(xml, description, "ct_convention", (NumberRule){1, 1e6, true, NAN});
    if (convention > 2)
        XML_FAIL(xml, "only ct_convention 1 and 2 are supported");
    CtScan *ct = &out->ct;
    CtGeometry *geometry = &ct->geometry;
    ct->is_cone = kind > BEAM_FAN_ARC;
    *geometry = (CtGeometry){ct->is_cone ? kind - 2 : kind,
                             .columns = image.matrix[0],
                             image.matrix[1],
                             {out->grid.pixel[0], out->grid.pixel[1]}};
    geometry->pitch = parameter(xml, description, "detector_pitch_mm", LENGTH);
    geometry->centre = parameter(xml, description, "detector_center", (NumberRule){0, 65535, false, -1});
    if (geometry->beam != BEAM_PARALLEL) {
        geometry->source_to_axis = parameter(xml, description, "source_to_isocenter_mm", LENGTH);
        geometry->source_to_detector = parameter(xml, description, "source_to_detector_mm", LENGTH);
    }
    ct->mu_water = parameter(xml, description, "mu_water_per_mm",
                             (NumberRule){LENGTH.low, LENGTH.high, false, convention < 2 ? NAN : 0});
    ct->photons = parameter(xml, description, "photons_per_ray", (NumberRule){0, 1e30, false, 0});
    ct->has_counts = parameter(xml, description, "photon_counts", SWITCH) > 0;
    ct->lacks_centre = geometry->centre < 0;
    ct->row_pitch = parameter(xml, description, "detector_row_pitch_mm",
                              (NumberRule){LENGTH.low, LENGTH.high, false, ct->is_cone ? NAN : 0});
    ct->centre_row = parameter(xml, description, "detector_center_row", (NumberRule){-65535, 65535, false, INFINITY});
    out->grid.lacks_lengths = parameter(xml, description, "lengths_in_pixels", SWITCH) > 0;
    out->grid.lacks_water = ct->mu_water == 0;
    if (image.matrix[2] > 1 && !ct->is_cone)
        XML_FAIL(xml,
                 "reconSpace/matrixSize/z is above 1, which only a cone beam (ct-cone-flat, ct-cone-arc) can fill");
    out->planes = ct->planes = image.matrix[2];
    if (!out->grid.thickness)
        out->grid.thickness =
            ct->row_pitch * (ct->is_cone ? geometry->source_to_axis / geometry->source_to_detector : 1);
    ct->thickness = out->grid.thickness;
}

static void read_limits(Xml *xml, xmlNode *encoding, int axis, KSpace *space) {
    char path[96];
    int length = snprintf(path, sizeof path, "encodingLimits/kspace_encoding_step_%d/", axis),
        middle = space->size[axis] / 2;
    const char *const NAMES[] = {"center", "minimum", "maximum"};
    int values[3];
    for (int i = 0; i < COUNT(NAMES); i++) {
        snprintf(path + length, sizeof path - length, "%s", NAMES[i]);
        values[i] =
            (int)xml_number(xml, xml_text(xml, encoding, path), path, (NumberRule){0, 65535, true, i ? 0 : middle});
    }
    bool stated = values[2] > values[1];
    space->centre[axis] = values[0];
    space->low[axis] = stated ? values[1] : values[0] - middle;
    space->high[axis] = stated ? values[2] : values[0] - middle + space->size[axis] - 1;
}

static void read_ramps(Xml *xml, xmlNode *description, Trapezoid *ramps) {
    *ramps =
        (Trapezoid){parameter(xml, description, "rampUpTime", TIME), parameter(xml, description, "flatTopTime", TIME),
                    parameter(xml, description, "rampDownTime", TIME),
                    parameter(xml, description, "acqDelayTime", TIME), parameter(xml, description, "dwellTime", TIME)};
    ramps->down = ramps->down ? ramps->down : ramps->up;
}

static void read_mri(Xml *xml, xmlNode *encoding, Space image, Encoding *out) {
    Space encoded = read_space(xml, encoding, "encodedSpace");
    MriScan *mri = &out->mri;
    KSpace *space = &mri->spaces[0];
    if (encoded.matrix[2] > 1 && out->is_gridded)
        XML_FAIL(xml, "3D non-Cartesian scans are not supported (encodedSpace/matrixSize/z is above 1)");
    if (out->is_gridded && fabs(out->grid.pixel[0] / out->grid.pixel[1] - 1) > SAME_PIXEL)
        XML_FAIL(xml, "a non-Cartesian scan needs square pixels in reconSpace");
    for (int axis = 0; axis < 3; axis++) {
        space->size[axis] = encoded.matrix[axis];
        space->fov[axis] = encoded.fov[axis];
        if (axis)
            read_limits(xml, encoding, axis, space);
        bool flat = axis == 2 && encoded.matrix[2] == 1;
        double pixels =
            flat ? 1 : encoded.fov[axis] / (image.fov[axis] ? image.fov[axis] : encoded.fov[axis]) * image.matrix[axis];
        pixels = out->is_gridded ? CLAMP(pixels, image.matrix[axis], 2 * image.matrix[axis]) : pixels;
        if (pixels > 2 * MAX_MATRIX || (axis < 2 && pixels < 7.5) || pixels < 0.5)
            XML_FAIL(xml, "encodedSpace/fieldOfView_mm/%c is %.3g of reconSpace's pixels; check the units", 'x' + axis,
                     pixels);
        mri->matrix[axis] = flat ? 1 : image.matrix[axis];
        mri->grid[axis] = xml->failed || flat ? 1
                          : fabs(pixels / encoded.matrix[axis] - 1) <= SAME_PIXEL
                              ? MIN(encoded.matrix[axis], 2 * MAX_MATRIX)
                              : (int)lround(pixels);
        if (!flat && !out->is_gridded)
            *(axis < 2 ? &out->grid.pixel[axis] : &out->grid.thickness) = encoded.fov[axis] / mri->grid[axis];
    }
    out->planes = mri->matrix[2];
    if ((mri->is_epi = strcmp(out->trajectory, "epi") == 0))
        read_ramps(xml, xml_find(encoding, "trajectoryDescription"), &mri->ramps);
    const char *mode = xml_text(xml, encoding, "parallelImaging/calibrationMode");
    out->separate_calibration = strcmp(mode, "separate") == 0 || strcmp(mode, "external") == 0;
}

static int stated_count(Xml *xml, xmlNode *encoding, const char *counter) {
    static const NumberRule COUNTER = {0, 65535, true, -1};
    int low = (int)fmax(0, number(xml, encoding, COUNTER, "encodingLimits/%s/minimum", counter, 0));
    return MAX(0, (int)number(xml, encoding, COUNTER, "encodingLimits/%s/maximum", counter, 0) - low + 1);
}

static void read_counters(Xml *xml, xmlNode *node, Encoding *out) {
    const char *const FRAMES[] = {"contrast", "set", "repetition", "phase"};
    out->stated_slices = stated_count(xml, node, "slice");
    out->averages = (int)fmax(1, stated_count(xml, node, "average"));
    out->frames = 1;
    for (int i = 0; i < COUNT(FRAMES); i++) {
        out->phases = (int)fmax(1, stated_count(xml, node, FRAMES[i]));
        out->frames = (int)fmin((double)out->frames * out->phases, 1 << 20);
    }
}

void encoding_read(Xml *xml, xmlNode *node, Encoding *out) {
    static const char *const TRAJECTORIES[] = {"cartesian", "epi", "radial", "goldenangle", "spiral", "other"};
    const char *trajectory = xml_text(xml, node, "trajectory"),
               *identifier = xml_text(xml, node, "trajectoryDescription/identifier");
    bool ct = strncmp(identifier, "ct-", strlen("ct-")) == 0;
    int kind = 0;
    while (kind < COUNT(TRAJECTORIES) && strcasecmp(trajectory, TRAJECTORIES[kind]) != 0)
        kind++;
    if (!*trajectory)
        XML_FAIL(xml, "the header lacks encoding/trajectory");
    if (kind == COUNT(TRAJECTORIES))
        XML_FAIL(xml, "the trajectory is not one of ISMRMRD's: '%.40s'", trajectory);
    Space image = read_space(xml, node, "reconSpace");
    for (int axis = 0; axis < 2; axis++)
        if (image.matrix[axis] < 8 || image.matrix[axis] > MAX_MATRIX)
            XML_FAIL(xml, "reconSpace/matrixSize/%c is %d; it must be from 8 to %d", 'x' + axis, image.matrix[axis],
                     MAX_MATRIX);
    *out = (Encoding){{ct ? MODALITY_CT : MODALITY_MRI, image.matrix[0], image.matrix[1],
                       .pixel = {image.fov[0] / image.matrix[0], image.fov[1] / image.matrix[1]},
                       image.fov[2] / image.matrix[2]},
                      .trajectory = ct ? identifier : TRAJECTORIES[kind % COUNT(TRAJECTORIES)],
                      !ct && kind > 1};
    read_counters(xml, node, out);
    if (ct)
        read_ct(xml, xml_find(node, "trajectoryDescription"), image, out);
    else
        read_mri(xml, node, image, out);
}

static void scale_lengths(Encoding *encoding, double factor) {
    CtScan *ct = &encoding->ct;
    double *lengths[] = {&ct->geometry.pitch,      &ct->geometry.source_to_axis, &ct->geometry.source_to_detector,
                         &ct->geometry.pixel[0],   &ct->geometry.pixel[1],       &ct->row_pitch,
                         &ct->thickness,           &encoding->grid.pixel[0],     &encoding->grid.pixel[1],
                         &encoding->grid.thickness};
    for (int i = 0; i < COUNT(lengths); i++)
        *lengths[i] *= factor;
    encoding->grid.lacks_lengths = false;
}

bool encoding_correct(Encoding *encoding, Corrections given, Error *error) {
    bool ct = encoding->grid.modality == MODALITY_CT;
    if (ct ? given.centre_line >= 0 : given.axis_column >= 0 || given.mu_water > 0 || given.pixel_mm > 0)
        return FAIL(error, ct ? "centre-line is for MRI" : "axis-column, water and pixel-size are for CT");
    if (given.pixel_mm > 0 && !encoding->grid.lacks_lengths)
        return FAIL(error, "pixel-size is for a file that states none, and this one does");
    if (given.pixel_mm > 0)
        scale_lengths(encoding, given.pixel_mm);
    if (given.mu_water > 0 && encoding->grid.lacks_lengths)
        return FAIL(error, "water is per millimetre, so this file also needs pixel-size");
    if (given.mu_water > 0) {
        encoding->ct.mu_water = given.mu_water;
        encoding->grid.lacks_water = false;
    }
    if (given.axis_column >= 0) {
        encoding->ct.geometry.centre = given.axis_column;
        encoding->ct.lacks_centre = false;
    }
    if (given.centre_line >= 0)
        encoding->mri.spaces[encoding->mri.space].centre[1] = given.centre_line;
    return true;
}
