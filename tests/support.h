/* What the unit tests share. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <math.h>

#include "recon/arena.h"
#include "recon/cpu.h"
#include "recon/operator.h"
#include "recon/random.h"
#include "recon/vectors.h"

#define TEST(name) static void name(void **state __attribute__((unused)))

#define assert_below(value, limit) check_below(value, limit, #value, __FILE__, __LINE__)
#define assert_near(value, expected, tolerance) assert_below(fabs((double)(value) - (expected)), tolerance)
void check_below(double value, double limit, const char *text, const char *file, int line);

/* For `for (path = 0; use_path(path); path++)`: false, and back to the best, past this processor's last path. */
bool use_path(int path);

float *random_array(Arena *arena, size_t count, uint64_t seed);
double relative_error(const float *value, const float *reference, size_t count);

/* The adjoint identity, normal = adjoint forward, and that the regularised solve reaches its minimum. */
void check_operator(Operator *op);
