/* The directions in which posterior samples differ most. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* From samples[count][size] to the first `wanted` principal components. Each is one standard deviation
 * long, and its largest entry is positive. False when memory runs out. */
bool components_find(const float *samples, int count, size_t size, int wanted, float *const *out);
