/* The order in which a multi-round MRI scan acquires its lines. Every start of it is a good variable-density pattern.
 */
#pragma once

#include <stdbool.h>

/* Fills order[total] with each k-space row once; the centre is total / 2. False when memory runs out. */
bool line_order(int total, int *order);
