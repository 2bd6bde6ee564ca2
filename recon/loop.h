/* Loops that run on the CPU and on a device from one source, which is both C and CUDA.
 *
 * LOOP(name, fields) { body } defines one. The body has its fields in `a`, and covers the places from `first` to `end`
 * of one `row`: on the CPU a whole row, so that it vectorises, and on a device a single place.
 * MAP(name, rows, width, values of the fields) runs it. */
#pragma once

#include <math.h>
#include <stdint.h>

#include "recon/device.h"

#ifdef __CUDACC__
#define SHARED_CODE static inline __host__ __device__
#define EACH(i) for (size_t i = first; (i) < end; (i)++)
#else
#define SHARED_CODE static inline
#define EACH(i) _Pragma("omp simd") for (size_t i = first; i < end; i++) // NOLINT(bugprone-macro-parentheses)
#endif

#ifndef LIST_LOOP /* a device's module makes its table with this */
#define LIST_LOOP(name)
#endif

#define LOOP_HEAD(name) \
    SHARED_CODE void name(name##_Fields a, __attribute__((unused)) size_t row, size_t first, size_t end)
#define LOOP(name, ...) \
    typedef struct {    \
        __VA_ARGS__;    \
    } name##_Fields;    \
    LOOP_HEAD(name);    \
    LIST_LOOP(name)     \
    LOOP_HEAD(name)

#define MAP(name, rows, width, ...)                                                                            \
    do {                                                                                                       \
        name##_Fields fields_ = {__VA_ARGS__};                                                                 \
        size_t rows_ = (rows), width_ = (width);                                                               \
        if (current_device)                                                                                    \
            current_device->map(#name, &fields_, rows_, width_);                                               \
        else if (rows_ == 1)                                                                                   \
            name(fields_, 0, 0, width_);                                                                       \
        else                                                                                                   \
            _Pragma("omp parallel for if (rows_ * width_ > 4096)") for (size_t row_ = 0; row_ < rows_; row_++) \
                name(fields_, row_, 0, width_);                                                                \
    } while (0)
