#include "recon/vectors.h"

#include <float.h>
#include <math.h>

enum { PARTIAL_SUMS = 16, FLOAT_RUN = 512 }; /* short runs add up in float, which vectorises, and the runs in double */

double vector_dot(const float *a, const float *b, size_t count) {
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
    double total = 0;
    float difference[FLOAT_RUN];
    for (size_t i = 0; i < count; i += FLOAT_RUN) {
        size_t run = MIN(count - i, FLOAT_RUN);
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
    int finite = 1;
    for (size_t i = 0; i < count; i++)
        finite &= fabsf(a[i]) <= FLT_MAX;
    return finite;
}

void vector_fill(float *out, float value, size_t count) {
    for (size_t i = 0; i < count; i++)
        out[i] = value;
}

void vector_scale(float *out, float factor, size_t count) {
    for (size_t i = 0; i < count; i++)
        out[i] *= factor;
}

void vector_copy_scaled(float *restrict out, const float *restrict a, float factor, size_t count) {
    for (size_t i = 0; i < count; i++)
        out[i] = factor * a[i];
}

void vector_add_scaled(float *out, const float *a, float factor, const float *b, size_t count) {
#pragma omp simd
    for (size_t i = 0; i < count; i++)
        out[i] = a[i] + factor * b[i];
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
