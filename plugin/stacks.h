/* A stack is the slices of one contrast and set, with all their phases and repetitions. It gives a series of each kind.
 */
#pragma once

#include "plugin/scan.h"

/* The end of the stack that starts at this slice of a finished scan. */
int stack_end(const Scan *scan, int first);

/* From a series over all the scan's planes to that of the stack of `slice`. Its volume is left as it is. */
Series stack_series(const Scan *scan, const Slice *slice, Series series, Arena *arena);

/* The reverse. */
Series stack_whole_series(const Scan *scan, const Slice *slice, Series series, Arena *arena);

/* [planes of the stack], or NULL when memory runs out. */
const Moment *stack_moments(const Scan *scan, int first, int end, Arena *arena);

/* Counts the images of a stack from 1, as far as that can be known before the scan ends. */
int stack_image_index(const Scan *scan, const Slice *slice, int plane);
