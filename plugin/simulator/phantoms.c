#include "plugin/simulator/phantoms.h"

#include <math.h>
#include <string.h>

const char *const PHANTOM_NAMES[4] = {"shepp-logan", "water", "random", NULL};

static const double FIELD_OF_VIEW_MM = 256;
enum { MOST_ELLIPSOIDS = 72, SUBSAMPLES = 3 };

/* Lengths are in half fields of view. Where ellipsoids overlap their values add; water is 1. */
typedef struct {
    double value[2]; /* CT, MRI */
    double centre[3], radii[3], degrees;
} Ellipsoid;

/* Shepp and Logan (1974), with Toft's contrasts for MRI. */
static const Ellipsoid SHEPP_LOGAN[] = {{{2, 1}, {0, 0, 0}, {0.69, 0.92, 0.81}, 0},
                                        {{-0.98, -0.8}, {0, 0.0184, 0}, {0.6624, 0.874, 0.78}, 0},
                                        {{-0.02, -0.2}, {0.22, 0, 0}, {0.11, 0.31, 0.22}, 18},
                                        {{-0.02, -0.2}, {-0.22, 0, 0}, {0.16, 0.41, 0.28}, -18},
                                        {{0.01, 0.1}, {0, -0.35, 0}, {0.21, 0.25, 0.41}, 0},
                                        {{0.01, 0.1}, {0, -0.1, 0}, {0.046, 0.046, 0.05}, 0},
                                        {{0.01, 0.1}, {0, 0.1, 0}, {0.046, 0.046, 0.05}, 0},
                                        {{0.01, 0.1}, {-0.08, 0.605, 0}, {0.046, 0.023, 0.05}, 0},
                                        {{0.01, 0.1}, {0, 0.606, 0}, {0.023, 0.023, 0.02}, 0},
                                        {{0.01, 0.1}, {0.06, 0.605, 0}, {0.023, 0.046, 0.02}, 0}};
static const Ellipsoid WATER = {{1, 1}, {0, 0, 0}, {0.8, 0.8, 1e6}, 0};

/* A shell around a soft interior with inserts. Their number and contrast vary, and with them the difficulty. */
static int draw_head(Random *random, Ellipsoid *out) {
    double wall = random_uniform(random, 0.03, 0.07), contrast = random_uniform(random, 0.1, 0.5);
    out[0] = (Ellipsoid){{1.8, 1}, {0}, {0, 0, 0.8}, random_uniform(random, -15, 15)};
    out[0].radii[0] = random_uniform(random, 0.55, 0.75);
    out[0].radii[1] = random_uniform(random, 0.7, 0.88);
    out[1] =
        (Ellipsoid){{-0.77, -0.55}, {0}, {out[0].radii[0] - wall, out[0].radii[1] - wall, 0.8 - wall}, out[0].degrees};
    int count = (int)random_uniform(random, 20, MOST_ELLIPSOIDS);
    for (Ellipsoid *insert = out + 2; insert < out + count; insert++) {
        insert->value[0] = insert->value[1] = contrast * random_uniform(random, -0.7, 1);
        insert->degrees = random_uniform(random, 0, 180);
        for (int axis = 0; axis < 3; axis++) {
            insert->centre[axis] = random_uniform(random, -0.5, 0.5) * out[1].radii[axis];
            insert->radii[axis] =
                axis < 2 ? exp(random_uniform(random, log(0.015), log(0.16))) : random_uniform(random, 0.1, 0.3);
        }
    }
    return count;
}

static void add_ellipsoid(const Ellipsoid *shape, double z, const Volume *volume, float *slice) {
    double height = (z - shape->centre[2]) / shape->radii[2], room = 1 - height * height;
    double cosine = cos(shape->degrees * M_PI / 180), sine = sin(shape->degrees * M_PI / 180);
    double reach = fmax(shape->radii[0], shape->radii[1]), step = 2.0 / (volume->columns * SUBSAMPLES);
    int fine = volume->columns * SUBSAMPLES;
    for (int row = 0; room > 0 && row < fine; row++) {
        double y = (row + 0.5) * step - 1 - shape->centre[1];
        for (int column = 0; fabs(y) < reach && column < fine; column++) {
            double x = (column + 0.5) * step - 1 - shape->centre[0];
            double u = (x * cosine + y * sine) / shape->radii[0], v = (y * cosine - x * sine) / shape->radii[1];
            if (u * u + v * v < room)
                slice[row / SUBSAMPLES * volume->columns + column / SUBSAMPLES] +=
                    (float)(shape->value[volume->modality] / (SUBSAMPLES * SUBSAMPLES));
        }
    }
}

bool phantom_render(Phantom phantom, Modality modality, int size, int slices, double extent, Random random,
                    Arena *arena, Volume *volume) {
    Ellipsoid shapes[MOST_ELLIPSOIDS] = {WATER};
    int count = phantom == PHANTOM_RANDOM  ? draw_head(&random, shapes)
                : phantom == PHANTOM_WATER ? 1
                                           : COUNT(SHEPP_LOGAN);
    if (phantom == PHANTOM_SHEPP_LOGAN)
        memcpy(shapes, SHEPP_LOGAN, sizeof SHEPP_LOGAN);
    double pixel = FIELD_OF_VIEW_MM / size, gap = 1.6 * extent / slices;
    *volume = (Volume){modality,
                       size,
                       size,
                       slices,
                       {pixel, pixel},
                       gap * FIELD_OF_VIEW_MM / 2,
                       NEW(arena, Frame, slices),
                       .values = NEW(arena, float, (size_t)slices *size *size)};
    if (arena->failed)
        return false;
#pragma omp parallel for
    for (int slice = 0; slice < slices; slice++) {
        double z = (slice - (slices - 1) / 2.0) * gap, corner = -pixel * (size - 1) / 2;
        float *values = volume_slice(volume, slice);
        volume->frames[slice] = (Frame){{corner, corner, z * FIELD_OF_VIEW_MM / 2}, {1, 0, 0}, {0, 1, 0}, {0, 0, 1}};
        for (int i = 0; i < count; i++)
            add_ellipsoid(&shapes[i], z, volume, values);
        for (int i = 0; i < size * size; i++)
            values[i] = modality == MODALITY_CT ? 1000 * (fmaxf(values[i], 0) - 1) : fmaxf(values[i], 0);
    }
    return true;
}
