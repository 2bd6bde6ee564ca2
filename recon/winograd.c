#include "recon/winograd.h"

#include <omp.h>

#include "recon/vectors.h"

/* G, for the points 0, 1, -1, 2, -2 and infinity. */
static void expand(const float *in, size_t in_step, float *out, size_t out_step) {
    for (int lane = 0; lane < WINOGRAD_PANEL; lane++) {
        float a = in[lane], b = in[in_step + lane], c = in[2 * in_step + lane];
        float values[6] = {a / 4, -(a + b + c) / 6, -(a - b + c) / 6, a / 24 + b / 12 + c / 6, a / 24 - b / 12 + c / 6,
                           c};
        for (int i = 0; i < 6; i++)
            out[i * out_step + lane] = values[i];
    }
}

bool winograd_prepare(Winograd *layer, const float *weights, Arena *arena) {
    size_t plane = (size_t)layer->inputs * layer->outputs;
    float *expanded = NEW(arena, float, WINOGRAD_POINTS *plane);
    if (!expanded)
        return false;
#pragma omp parallel for
    for (size_t place = 0; place < plane / WINOGRAD_PANEL; place++) {
        size_t panel = place / layer->inputs, input = place % layer->inputs;
        float taps[3][3][WINOGRAD_PANEL], half[6][3][WINOGRAD_PANEL];
        for (int tap = 0; tap < 9; tap++)
            for (size_t lane = 0; lane < WINOGRAD_PANEL; lane++)
                taps[tap / 3][tap % 3][lane] =
                    weights[((panel * WINOGRAD_PANEL + lane) * layer->inputs + input) * 9 + tap];
        for (int column = 0; column < 3; column++)
            expand(taps[0][column], sizeof *taps / sizeof(float), half[0][column], sizeof *half / sizeof(float));
        for (size_t row = 0; row < 6; row++)
            expand(half[row][0], WINOGRAD_PANEL, expanded + 6 * row * plane + place * WINOGRAD_PANEL, plane);
    }
    layer->weights = expanded;
    return true;
}

size_t winograd_work_size(const Winograd *layer) {
    return WINOGRAD_POINTS * (winograd_plane(layer->inputs) + winograd_plane(layer->outputs));
}

void winograd_run(const Winograd *layer, float *work, size_t work_stride, int threads) {
    const ReconKernels *kernels = SELECT_KERNELS(recon_kernels);
    int tiles = (layer->rows + 3) / 4 * ((layer->columns + 3) / 4);
#pragma omp parallel for num_threads(threads) schedule(guided)
    for (int first = 0; first < tiles; first += WINOGRAD_BATCH)
        kernels->winograd_batch(layer, first, MIN(WINOGRAD_BATCH, tiles - first),
                                work + omp_get_thread_num() * work_stride);
}

void winograd_add_gradient(const Winograd *layer, float *sums, float *work) {
    int tiles = (layer->rows + 3) / 4 * ((layer->columns + 3) / 4);
    for (int first = 0; first < tiles; first += WINOGRAD_BATCH)
        SELECT_KERNELS(recon_kernels)->winograd_gradient(layer, first, MIN(WINOGRAD_BATCH, tiles - first), sums, work);
}
