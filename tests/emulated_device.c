/* A device on the CPU, for testing all but the calls to CUDA. Its memory cannot be touched between operations, its
 * loops run place by place in a scrambled order, and it refuses the host's pointers. For one thread. */
#include <complex.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "recon/fft.h"

typedef struct {
    const char *name;
    void (*run)(const void *fields, size_t row, size_t place);
} Loop;

static Loop loops[64];
static int loop_count;

#define LIST_LOOP(name)                                                    \
    static void name##_run(const void *fields, size_t row, size_t place) { \
        name(*(const name##_Fields *)fields, row, place, place + 1);       \
    }                                                                      \
    __attribute__((constructor)) static void name##_list(void) { loops[loop_count++] = (Loop){#name, name##_run}; }

#include "plugin/cuda/loops.h"

static const size_t CAPACITY = (size_t)1 << 30, PRIME = 1000003;
static char *memory;
static size_t used;
static const char *failure;

static void unlock(bool open) { mprotect(memory, CAPACITY, open ? PROT_READ | PROT_WRITE : PROT_NONE); }

static bool owns(const void *pointer) { return (uintptr_t)pointer - (uintptr_t)memory < CAPACITY; }

static void *allocate(size_t bytes) {
    used += (bytes + 63) / 64 * 64;
    return used <= CAPACITY ? memory + used - (bytes + 63) / 64 * 64 : NULL;
}

static void release(void *unused) { (void)unused; }

static void copy(void *to, const void *from, size_t bytes) {
    unlock(true);
    memcpy(to, from, bytes);
    unlock(false);
}

static void map(const char *name, const void *fields, size_t rows, size_t width) {
    const Loop *loop = loops;
    while (strcmp(loop->name, name) != 0)
        loop++;
    failure = owns(*(void *const *)fields) ? failure : name; /* every loop's first field is an array */
    unlock(true);
    for (size_t i = 0; i < rows * width; i++)
        loop->run(fields, i * PRIME % (rows * width) / width, i * PRIME % (rows * width) % width);
    unlock(false);
}

static void dots(const float *a, const float *b, size_t parts, size_t length, double *out) {
    failure = owns(a) && owns(out) && (!b || owns(b)) ? failure : "dots";
    unlock(true);
    memset(out, 0, parts * sizeof *out);
    for (size_t i = 0; i < parts * length; i++)
        out[i / length] += (double)a[i] * (b ? b[i] : 1);
    unlock(false);
}

static void transform(float *rows, size_t count, int length, bool inverse) {
    SCRATCH(scratch);
    Complex *in = NEW(&scratch, Complex, length), *out = NEW(&scratch, Complex, length);
    unlock(true);
    for (Complex *row = (Complex *)rows; row < (Complex *)rows + count * length; row += length) {
        (inverse ? fft_inverse : fft_forward)(fft_plan(length), memcpy(in, row, length * sizeof *in), out);
        memcpy(row, out, length * sizeof *out);
    }
    unlock(false);
}

static void convolve(const DeviceConvolution *c) {
    unlock(true);
    for (int i = 0; i < c->result_rows * c->result_columns * c->outputs; i++) {
        float sum = 0;
        for (int tap = 0; tap < c->height * c->width; tap++) {
            int y = i / c->outputs / c->result_columns * c->strides[0] + tap / c->width - c->pads[0];
            int x = i / c->outputs % c->result_columns * c->strides[1] + tap % c->width - c->pads[1];
            if (y < 0 || y >= c->rows || x < 0 || x >= c->columns)
                continue;
            const float *source = c->source + ((size_t)y * c->columns + x) * c->inputs,
                        *weights = c->weights + ((size_t)(i % c->outputs) * c->height * c->width + tap) * c->inputs;
#pragma omp simd reduction(+ : sum)
            for (int k = 0; k < c->inputs; k++)
                sum += source[k] * weights[k];
        }
        c->target[i] = sum;
    }
    unlock(false);
}

static void repeat(void **recording, void (*work)(void *), void *context) {
    (void)recording;
    work(context);
}

static bool finish(Error *error) { return !failure || FAIL(error, "%s got the host's memory", failure); }

__attribute__((visibility("default"))) const Device *device_open(Error *error) {
    static const Device EMULATED = {allocate, release, copy, map, dots, transform, convolve, repeat, release, finish};
    memory = mmap(NULL, CAPACITY, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    return memory != MAP_FAILED || OUT_OF_MEMORY(error) ? &EMULATED : NULL;
}
