#include <math.h>

#include "ct/projector.h"
#include "plugin/simulator/simulator.h"
#include "recon/vectors.h"

static const double MU_WATER_PER_MM = 0.0192; /* near 70 keV */
static const double MAGNIFICATION = 1.8, SOURCE_OVER_RADIUS = 2.8;
static const float FAINTEST_OBJECT_HU = -900;

static double object_radius(const Volume *volume) {
    double radius = 0;
    for (size_t i = 0; i < volume->slices * volume_slice_size(volume); i++) {
        size_t column = i % volume->columns, row = i / volume->columns % volume->rows;
        double x = ((double)column - (volume->columns - 1) / 2.0) * volume->pixel[0];
        double y = ((double)row - (volume->rows - 1) / 2.0) * volume->pixel[1];
        if (volume->values[i] > FAINTEST_OBJECT_HU && x * x + y * y > radius * radius)
            radius = hypot(x, y);
    }
    return radius;
}

/* One ray a pixel, on a detector somewhat wider than the image and the object. */
static CtGeometry fit_scanner(const Volume *volume, Beam beam) {
    double pixel = fmin(volume->pixel[0], volume->pixel[1]);
    double width = fmax(volume->columns * volume->pixel[0], volume->rows * volume->pixel[1]);
    double radius = fmax(0.55 * width, object_radius(volume) + 6 * pixel), tilt = asin(1 / SOURCE_OVER_RADIUS);
    CtGeometry geometry = {beam, .pitch = pixel, .columns = volume->columns, .rows = volume->rows,
                           .pixel = {volume->pixel[0], volume->pixel[1]}};
    if (beam != BEAM_PARALLEL) {
        geometry.source_to_axis = SOURCE_OVER_RADIUS * radius;
        geometry.source_to_detector = MAGNIFICATION * geometry.source_to_axis;
        geometry.pitch *= MAGNIFICATION;
        radius = geometry.source_to_axis * (beam == BEAM_FAN_ARC ? tilt : tan(tilt));
    }
    geometry.cells = 2 * (int)fmin(ceil(radius / pixel), UINT16_MAX / 2.0);
    geometry.centre = (geometry.cells - 1) / 2.0;
    return geometry;
}

static const char *describe(const CtGeometry *geometry, double photons, Arena *arena) {
    const char *names[] = {"detector_pitch_mm",      "detector_center",       "mu_water_per_mm",
                           "source_to_isocenter_mm", "source_to_detector_mm", "photons_per_ray"};
    double values[] = {
        geometry->pitch, geometry->centre, MU_WATER_PER_MM, geometry->source_to_axis, geometry->source_to_detector,
        photons};
    const char *parameters = "";
    for (int i = 0; i < COUNT(names); i++)
        if (values[i] > 0)
            parameters =
                arena_print(arena, "%s<userParameterDouble><name>%s</name><value>%.9g</value></userParameterDouble>\n",
                            parameters, names[i], values[i]);
    return arena_print(
        arena,
        "<trajectory>other</trajectory>\n<trajectoryDescription><identifier>ct-%s</identifier>\n"
        "<userParameterLong><name>ct_convention</name><value>1</value></userParameterLong>\n%s</trajectoryDescription>",
        BEAM_NAMES[geometry->beam], parameters);
}

bool simulate_ct(Writer *writer, const char *path, CtProtocol protocol, Random random) {
    SCRATCH(scratch);
    const Volume *volume = writer->volume;
    CtGeometry geometry = fit_scanner(volume, protocol.beam);
    if (!ct_geometry_check(&geometry, writer->error))
        return false;
    float *angles = NEW(&scratch, float, protocol.views), *image = NEW(&scratch, float, volume_slice_size(volume));
    float *sinogram = NEW(&scratch, float, (size_t)protocol.views *geometry.cells);
    Complex *samples = NEW(&scratch, Complex, geometry.cells);
    const char *trajectory = describe(&geometry, protocol.photons, &scratch);
    for (int view = 0; angles && view < protocol.views; view++)
        angles[view] = (float)((protocol.beam == BEAM_PARALLEL ? M_PI : 2 * M_PI) * view / protocol.views);
    Operator *op = scratch.failed ? NULL : ct_projector_create(&geometry, angles, protocol.views, &scratch);
    if (!op)
        return OUT_OF_MEMORY(writer->error);
    writer->channels = 1;
    writer->samples = geometry.cells;
    bool written = writer_open(writer, path, protocol.views, trajectory);
    float water = (float)(MU_WATER_PER_MM * ct_length_unit(&geometry));
    for (int slice = 0; written && slice < volume->slices; slice++) {
        for (size_t i = 0; i < volume_slice_size(volume); i++)
            image[i] = water * MAX(1 + volume_slice(volume, slice)[i] / 1000, 0);
        op->methods->forward(op, image, sinogram);
        for (int view = 0; written && view < protocol.views; view++) {
            for (int cell = 0; cell < geometry.cells; cell++) {
                double integral = sinogram[(size_t)view * geometry.cells + cell];
                if (protocol.photons > 0)
                    integral =
                        log(protocol.photons / fmax(random_poisson(&random, protocol.photons * exp(-integral)), 0.5));
                samples[cell] = (float)integral;
            }
            written = writer_add(writer, slice, view, angles[view], samples);
        }
    }
    return written;
}
