/* The run-time choice of vector code. CMake compiles each *kernels.c once for every path. */
#pragma once

#include <stddef.h>

typedef enum { CPU_PLAIN, CPU_AVX2, CPU_AVX512 } CpuPath;

extern const char *const CPU_PATH_NAMES[3];

/* The best path of this processor, or the lower one that the environment variable CONRECON_CPU names. */
CpuPath cpu_path(void);

/* Physical memory, or less where a container limits it; in bytes. */
size_t machine_memory(void);

#if defined(__x86_64__)
#define DECLARE_KERNELS(type, name) extern const type name##_plain, name##_avx2, name##_avx512
#define SELECT_KERNELS(name) \
    (cpu_path() == CPU_AVX512 ? &name##_avx512 : cpu_path() == CPU_AVX2 ? &name##_avx2 : &name##_plain)
#else
#define DECLARE_KERNELS(type, name) extern const type name##_plain
#define SELECT_KERNELS(name) (&name##_plain)
#endif

#if defined(__AVX512F__)
#define THESE_KERNELS(name) name##_avx512
#elif defined(__AVX2__)
#define THESE_KERNELS(name) name##_avx2
#else
#define THESE_KERNELS(name) name##_plain
#endif
