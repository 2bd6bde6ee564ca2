/* The widest vectors of the path being compiled, and table look-ups that avoid gather instructions.
 * Look-ups read up to 2 * LANES + 1 entries from the lowest index on; arena allocations leave room for that. */
#pragma once

#include <string.h>

#if defined(__AVX512F__)
#define LANES 16
#elif defined(__AVX2__)
#define LANES 8
#else
#define LANES 4
#endif

#if LANES > 4
#include <immintrin.h>
#endif

#define ALWAYS_INLINE static inline __attribute__((always_inline))

typedef float Floats __attribute__((vector_size(4 * LANES)));
typedef int Ints __attribute__((vector_size(4 * LANES)));

ALWAYS_INLINE Floats simd_load(const float *source) {
    Floats value;
    memcpy(&value, source, sizeof value);
    return value;
}

ALWAYS_INLINE void simd_store(float *target, Floats value) { memcpy(target, &value, sizeof value); }
ALWAYS_INLINE Floats simd_splat(float value) { return value - (Floats){0}; }
ALWAYS_INLINE Ints simd_truncate(Floats value) { return __builtin_convertvector(value, Ints); }
ALWAYS_INLINE Floats simd_to_floats(Ints value) { return __builtin_convertvector(value, Floats); }

/* NaN becomes `low`. */
ALWAYS_INLINE Floats simd_clamp(Floats value, float low, float high) {
#if LANES == 16
    return _mm512_min_ps(_mm512_max_ps(value, simd_splat(low)), simd_splat(high));
#elif LANES == 8
    return _mm256_min_ps(_mm256_max_ps(value, simd_splat(low)), simd_splat(high));
#else
    Ints above = value > low, below = value < high;
    Ints limit = ((Ints)simd_splat(high) & above) | ((Ints)simd_splat(low) & ~above);
    return (Floats)(((Ints)value & above & below) | (limit & ~(above & below)));
#endif
}

/* Abramowitz and Stegun 4.4.49: within 2e-8 on [-1, 1]. */
ALWAYS_INLINE Floats simd_arc_tangent(Floats x) {
    static const float SERIES[] = {-0.0161657367F, 0.0429096138F, -0.0752896400F, 0.1065626393F,
                                   -0.1420889944F, 0.1999355085F, -0.3333314528F, 1};
    Floats square = x * x, sum = simd_splat(0.0028662257F);
    for (int i = 0; i < 8; i++)
        sum = sum * square + SERIES[i];
    return sum * x;
}

ALWAYS_INLINE Floats simd_gather(const float *table, Ints index) {
    Floats value;
    for (int lane = 0; lane < LANES; lane++)
        value[lane] = table[index[lane]];
    return value;
}

/* Two tables at one index. Fast when lane `lowest` has the smallest index and the rest lie within LANES of it. */
ALWAYS_INLINE void simd_look_up_near(const float *first, const float *second, Ints index, int lowest, Floats out[2]) {
#if LANES == 16
    Ints base = (Ints)_mm512_permutexvar_epi32(_mm512_set1_epi32(lowest), (__m512i)index);
    __m512i near = (__m512i)(index - base);
    if (__builtin_expect(!_mm512_test_epi32_mask(near, _mm512_set1_epi32(-LANES)), 1)) {
        out[0] = _mm512_permutexvar_ps(near, simd_load(first + base[0]));
        out[1] = _mm512_permutexvar_ps(near, simd_load(second + base[0]));
        return;
    }
#elif LANES == 8
    Ints base = (Ints)_mm256_permutevar8x32_epi32((__m256i)index, _mm256_set1_epi32(lowest));
    __m256i near = (__m256i)(index - base);
    if (__builtin_expect(_mm256_testz_si256(near, _mm256_set1_epi32(-LANES)), 1)) {
        out[0] = _mm256_permutevar8x32_ps(simd_load(first + base[0]), near);
        out[1] = _mm256_permutevar8x32_ps(simd_load(second + base[0]), near);
        return;
    }
#else
    (void)lowest;
#endif
    out[0] = simd_gather(first, index);
    out[1] = simd_gather(second, index);
}

/* table[index] and table[index + 1]. Fast when lane `lowest` has the smallest index and the rest lie within
 * 2 * LANES of it. */
ALWAYS_INLINE void simd_look_up_pairs(const float *table, Ints index, int lowest, Floats out[2]) {
#if LANES == 16
    Ints base = (Ints)_mm512_permutexvar_epi32(_mm512_set1_epi32(lowest), (__m512i)index);
    __m512i near = (__m512i)(index - base);
    if (__builtin_expect(!_mm512_test_epi32_mask(near, _mm512_set1_epi32(-2 * LANES)), 1)) {
        const float *window = table + base[0];
        out[0] = _mm512_permutex2var_ps(simd_load(window), near, simd_load(window + LANES));
        out[1] = _mm512_permutex2var_ps(simd_load(window + 1), near, simd_load(window + LANES + 1));
        return;
    }
#elif LANES == 8
    Ints base = (Ints)_mm256_permutevar8x32_epi32((__m256i)index, _mm256_set1_epi32(lowest));
    __m256i near = (__m256i)(index - base);
    if (__builtin_expect(_mm256_testz_si256(near, _mm256_set1_epi32(-2 * LANES)), 1)) {
        __m256 in_upper_half = (__m256)_mm256_slli_epi32(near, 28);
        for (int next = 0; next < 2; next++) {
            const float *window = table + base[0] + next;
            out[next] = _mm256_blendv_ps(_mm256_permutevar8x32_ps(simd_load(window), near),
                                         _mm256_permutevar8x32_ps(simd_load(window + LANES), near), in_upper_half);
        }
        return;
    }
#else
    (void)lowest;
#endif
    out[0] = simd_gather(table, index);
    out[1] = simd_gather(table + 1, index);
}
