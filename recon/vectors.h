/* Arithmetic on flat arrays. Sums are formed in a fixed order, so no result depends on the number of threads.
 * All but the maximum and the quantile work on the thread's device. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define MAX(a, b) ((a) > (b) ? (a) : (b))
#define CLAMP(value, low, high) MIN(MAX(value, low), high)

static inline int round_up(int value, int multiple) { return (value + multiple - 1) / multiple * multiple; }

double vector_dot(const float *a, const float *b, size_t count);
double vector_sum(const float *a, size_t count);
double vector_norm(const float *a, size_t count);
double vector_distance(const float *a, const float *b, size_t count);
float vector_max(const float *a, size_t count);
bool vector_is_finite(const float *a, size_t count);
void vector_fill(float *out, float value, size_t count);
void vector_scale(float *out, float factor, size_t count);
void vector_copy_scaled(float *out, const float *a, float factor, size_t count);
void vector_multiply(float *out, const float *a, const float *b, size_t count);

/* One for each part of the arrays, into an array beside them. */
void vector_dots(const float *a, const float *b, size_t parts, size_t length, double *out);

/* out = a + factor * b; `out` may be either input. */
void vector_add_scaled(float *out, const float *a, float factor, const float *b, size_t count);

/* The value below which `fraction` of them lie. Reorders `values`. */
float vector_quantile(float *values, size_t count, double fraction);
