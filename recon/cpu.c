#include "recon/cpu.h"

#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

const char *const CPU_PATH_NAMES[3] = {"plain", "avx2", "avx512"};

static CpuPath best_path(void) {
#if defined(__x86_64__)
    if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl"))
        return CPU_AVX512;
    if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"))
        return CPU_AVX2;
#endif
    return CPU_PLAIN;
}

CpuPath cpu_path(void) {
    const char *limit = getenv("CONRECON_CPU");
    CpuPath best = best_path();
    for (CpuPath path = CPU_PLAIN; limit && path < best; path++)
        if (strcmp(limit, CPU_PATH_NAMES[path]) == 0)
            return path;
    return best;
}

static size_t find_memory(void) {
    size_t physical = (size_t)sysconf(_SC_PHYS_PAGES) * (size_t)sysconf(_SC_PAGESIZE);
    char text[32];
    FILE *file = fopen("/sys/fs/cgroup/memory.max", "re");
    size_t limit = file && fgets(text, sizeof text, file) ? strtoull(text, NULL, 10) : 0;
    if (file)
        fclose(file);
    return limit && limit < physical ? limit : physical;
}

size_t machine_memory(void) {
    static atomic_size_t memory;
    if (!memory)
        memory = find_memory();
    return memory;
}
