#include "recon/vectors.h"

#include <float.h>
#include <math.h>

#include "recon/vector_loops.h"

enum { PARTIAL_SUMS = 16, FLOAT_RUN = 512 }; /* short runs add up in float, which vectorises, and the runs in double */

/* Without `b`, the sum. It waits for the device. */
static double device_dot(const float *a, const float *b, size_t count) {
    SCRATCH(scratch);
    double total = NAN, *there = (double *)array_new(&scratch, 2);
    if (there) {
        current_device->dots(a, b, 1, count, there);
        current_device->copy(&total, there, sizeof total);
    }
    return total;
}

void vector_dots(const float *a, const float *b, size_t parts, size_t length, double *out) {
    if (current_device)
        current_device->dots(a, b, parts, length, out);
    for (size_t part = 0; !current_device && part < parts; part++)
        out[part] = vector_dot(a + part * length, b + part * length, length);
}

double vector_sum(const float *a, size_t count) {
    if (current_device)
        return device_dot(a, NULL, count);
    double total = 0;
    for (size_t i = 0; i < count; i++)
        total += a[i];
    return total;
}

double vector_dot(const float *a, const float *b, size_t count) {
    if (current_device)
        return device_dot(a, b, count);
    double total = 0;
    size_t i = 0;
    while (count - i >= PARTIAL_SUMS) {
        float sums[PARTIAL_SUMS] = {0};
        for (size_t end = MIN(count, i + FLOAT_RUN); i + PARTIAL_SUMS <= end; i += PARTIAL_SUMS) {
#pragma omp simd
            for (int lane = 0; lane < PARTIAL_SUMS; lane++)
                sums[lane] += a[i + lane] * b[i + lane];
        }
        for (int lane = 0; lane < PARTIAL_SUMS; lane++)
            total += sums[lane];
    }
    for (; i < count; i++)
        total += a[i] * b[i];
    return total;
}

double vector_norm(const float *a, size_t count) { return sqrt(vector_dot(a, a, count)); }

double vector_distance(const float *a, const float *b, size_t count) {
    SCRATCH(scratch);
    size_t most = current_device ? count : FLOAT_RUN;
    float own[FLOAT_RUN], *difference = current_device ? array_new(&scratch, count) : own;
    double total = difference ? 0 : NAN;
    for (size_t i = 0; difference && i < count; i += most) {
        size_t run = MIN(count - i, most);
        vector_add_scaled(difference, a + i, -1, b + i, run);
        total += vector_dot(difference, difference, run);
    }
    return sqrt(total);
}

float vector_max(const float *a, size_t count) {
    float largest = -FLT_MAX;
#pragma omp simd reduction(max : largest)
    for (size_t i = 0; i < count; i++)
        largest = MAX(largest, a[i]);
    return largest;
}

bool vector_is_finite(const float *a, size_t count) {
    if (current_device)
        return isfinite(device_dot(a, NULL, count));
    int finite = 1;
    for (size_t i = 0; i < count; i++)
        finite &= fabsf(a[i]) <= FLT_MAX;
    return finite;
}

void vector_fill(float *out, float value, size_t count) { MAP(fill_loop, 1, count, out, value); }
void vector_scale(float *out, float factor, size_t count) { vector_copy_scaled(out, out, factor, count); }
void vector_copy_scaled(float *out, const float *a, float factor, size_t count) {
    MAP(scale_loop, 1, count, out, a, factor);
}
void vector_multiply(float *out, const float *a, const float *b, size_t count) {
    MAP(multiply_loop, 1, count, out, a, b);
}

void vector_add_scaled(float *out, const float *a, float factor, const float *b, size_t count) {
    MAP(add_scaled_loop, 1, count, out, a, b, factor);
}

float vector_quantile(float *values, size_t count, double fraction) {
    ptrdiff_t rank = (ptrdiff_t)(fraction * (double)(count - 1) + 0.5), low = 0, high = (ptrdiff_t)count - 1;
    while (low < high) {
        float pivot = values[rank];
        ptrdiff_t i = low, j = high;
        while (i <= j) {
            while (values[i] < pivot)
                i++;
            while (pivot < values[j])
                j--;
            if (i <= j) {
                float swapped = values[i];
                values[i++] = values[j];
                values[j--] = swapped;
            }
        }
        low = j < rank ? i : low;
        high = rank < i ? j : high;
    }
    return values[rank];
}
