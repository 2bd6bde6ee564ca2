#include "ct/sinogram.h"

#include <math.h>
#include <stdlib.h>

#include "recon/arena.h"
#include "recon/vectors.h"

enum { STRETCH = 16, CLASSES = 6, MOST_VIEWS = 64, SMOOTHING = 4 };

/* Where the quietest fifth of stretches end under pure noise, over the variance. */
static const double QUIET_FRACTION = 0.2, QUIET_BIAS = 0.52;
static const double MOST_DRIFT = 25; /* times the white variance; more is the edge of an object */

typedef struct {
    float integral, roughness;
} Stretch;

static int by_integral(const void *a, const void *b) {
    float first = ((const Stretch *)a)->integral, second = ((const Stretch *)b)->integral;
    return (first > second) - (first < second);
}

static Stretch measure_stretch(const float *p) {
    Stretch stretch = {0};
    for (int i = 2; i < STRETCH + 2; i++) {
        float fourth_difference = p[i - 2] - 4 * p[i - 1] + 6 * p[i] - 4 * p[i + 1] + p[i + 2];
        stretch.roughness += fourth_difference * fourth_difference / (70 * STRETCH);
        stretch.integral += p[i] / STRETCH;
    }
    return stretch;
}

/* The variance that a quantile of the outermost column's magnitudes implies, on the quieter side. */
static double edge_variance(const float *sinogram, int views, int cells, double fraction, double deviations,
                            float *work) {
    double lowest = INFINITY;
    for (int side = 0; side < 2; side++) {
        for (size_t view = 0; view < (size_t)views; view++)
            work[view] = fabsf(sinogram[view * cells + (side ? cells - 1 : 0)]);
        lowest = fmin(lowest, vector_quantile(work, views, fraction) / deviations);
    }
    return lowest * lowest;
}

/* Anatomy only adds roughness. So stretches of detector are classed by attenuation, and each form of noise gets the
 * largest strength that the quiet stretches of every class allow. */
bool ct_estimate_noise(const float *sinogram, int views, int cells, CtNoise *noise) {
    SCRATCH(scratch);
    int per_view = (cells - 4) / STRETCH, used_views = MIN(views, MOST_VIEWS), count = per_view * used_views;
    Stretch *stretches = NEW(&scratch, Stretch, count);
    float *values = NEW(&scratch, float, MAX(count, views));
    *noise = (CtNoise){0};
    if (scratch.failed || count < CLASSES)
        return !scratch.failed;
    for (int i = 0; i < count; i++) {
        size_t view = (size_t)(i / per_view) * views / used_views;
        stretches[i] = measure_stretch(sinogram + view * cells + (size_t)(i % per_view) * STRETCH);
    }
    qsort(stretches, count, sizeof *stretches, by_integral);
    double lowest[2] = {INFINITY, INFINITY};
    for (int class = 0; class < CLASSES; class ++)
        for (int poisson = 0; poisson < 2; poisson++) {
            int first = class * count / CLASSES, members = (class + 1) * count / CLASSES - first;
            for (int i = 0; i < members; i++)
                values[i] =
                    stretches[first + i].roughness * (poisson ? expf(-MAX(stretches[first + i].integral, 0)) : 1);
            lowest[poisson] = fmin(lowest[poisson], vector_quantile(values, members, QUIET_FRACTION) / QUIET_BIAS);
        }
    /* The edge columns see air. They cap the estimate where no stretch is free of anatomy, and they show the slow
     * drift of real detectors, which roughness misses. */
    double cap = 3 * edge_variance(sinogram, views, cells, 0.8, 1.2816, values);
    double drift = edge_variance(sinogram, views, cells, 0.5, 0.6745, values);
    bool sees_air = sqrt(drift) < 0.15 * stretches[count - 1].integral;
    double constant = sees_air && drift > 2 * lowest[0] ? fmin(drift, MOST_DRIFT * lowest[0]) : lowest[0];
    *noise = (CtNoise){fmin(constant, cap), fmin(lowest[1], cap)};
    return true;
}

double ct_noise_variance(CtNoise noise, double integral) {
    double counted = noise.per_photon > 0 ? noise.per_photon * expf((float)fmin(integral, 50)) : 0;
    return fmax(noise.constant, fmin(counted, 2)); /* no ray counts less than half a photon */
}

static double air_limit(CtNoise noise) { return 6 * sqrt(ct_noise_variance(noise, 0) / SMOOTHING); }

void ct_find_overhang(const float *sinogram, int views, int cells, CtNoise noise, bool is_cut[2]) {
    double limit = 0.15 * vector_max(sinogram, (size_t)views * cells) + 2 * air_limit(noise);
    for (const float *p = sinogram; p < sinogram + (size_t)views * cells; p += cells) {
        is_cut[0] |= (p[0] + p[1]) / 2 > limit;
        is_cut[1] |= (p[cells - 1] + p[cells - 2]) / 2 > limit;
    }
}

double ct_object_radius(const CtGeometry *geometry, const float *sinogram, int views, CtNoise noise) {
    int cells = geometry->cells, first = cells, last = -1;
    double peak = vector_max(sinogram, (size_t)views * cells), air = air_limit(noise);
    for (const float *p = sinogram; p < sinogram + (size_t)views * cells; p += cells) {
        double threshold = SMOOTHING * (0.01 * peak + air);
        for (int i = 0; i < MIN(first, cells - SMOOTHING); i++)
            if (p[i] + p[i + 1] + p[i + 2] + p[i + 3] > threshold)
                first = i;
        for (int i = cells - 1; i > MAX(last, SMOOTHING); i--)
            if (p[i] + p[i - 1] + p[i - 2] + p[i - 3] > threshold)
                last = i;
    }
    double farthest =
        fmax(-ct_ray_offset(geometry, first + SMOOTHING - 1), ct_ray_offset(geometry, last - SMOOTHING + 1));
    return last < 0 ? 0 : CLAMP(farthest, 0, ct_measured_radius(geometry));
}
