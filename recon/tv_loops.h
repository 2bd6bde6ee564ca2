/* The loops of tv.c. A row counts through all planes, and a place is a pixel. */
#pragma once

#include "recon/loop.h"

typedef struct {
    float *image, *extrapolated, *gradient;
    float *across, *down, *deep; /* the TV term's dual, an image each; the last only for a volume */
    int planes, rows, columns, channels;
    float plane_weight, lowest;
    float reach; /* how far the TV term moves a pixel in one iteration */
    float step, gain;
} TvImages;

SHARED_CODE void update_edges(TvImages tv, size_t row, size_t first, size_t end, size_t channels, bool volume) {
    size_t width = tv.columns * channels, start = row * width, rows = tv.rows;
    const float *here = tv.extrapolated + start, *below = (row + 1) % rows ? here + width : here;
    const float *behind = row + rows < tv.planes * rows ? here + rows * width : here;
    float *across = tv.across + start, *down = tv.down + start, *deep = volume ? tv.deep + start : NULL;
    for (size_t i = first * channels, last = (end - (end == (size_t)tv.columns)) * channels; i < last; i++)
        across[i] += tv.gain * (here[i + channels] - here[i]);
    for (size_t i = first * channels; i < end * channels; i++)
        down[i] += tv.gain * (below[i] - here[i]);
    for (size_t i = first * channels; volume && i < end * channels; i++)
        deep[i] += tv.gain * tv.plane_weight * (behind[i] - here[i]);
    for (size_t i = first * channels; i < end * channels; i += channels) {
        float square = 0;
        for (size_t c = 0; c < channels; c++)
            square +=
                across[i + c] * across[i + c] + down[i + c] * down[i + c] + (volume ? deep[i + c] * deep[i + c] : 0);
        float shrink = 1 / sqrtf(square > 1 ? square : 1);
        for (size_t c = 0; c < channels; c++) {
            across[i + c] *= shrink;
            down[i + c] *= shrink;
            if (volume)
                deep[i + c] *= shrink;
        }
    }
}

LOOP(tv_edge_loop, TvImages tv) {
    if (a.tv.deep) /* constant arguments vectorise */
        a.tv.channels == 1 ? update_edges(a.tv, row, first, end, 1, true)
                           : update_edges(a.tv, row, first, end, 2, true);
    else
        a.tv.channels == 1 ? update_edges(a.tv, row, first, end, 1, false)
                           : update_edges(a.tv, row, first, end, 2, false);
}

LOOP(tv_image_loop, TvImages tv) {
    TvImages tv = a.tv;
    size_t channels = tv.channels, width = tv.columns * channels, rows = tv.rows, start = row * width;
    float *moved = tv.gradient;
    first = start + first * channels;
    end = start + end * channels;
    EACH(i)
        moved[i] = tv.image[i] - tv.step * moved[i] + tv.reach * (tv.across[i] + tv.down[i]);
    for (size_t i = first > start ? first : first + channels; i < end; i++)
        moved[i] -= tv.reach * tv.across[i - channels];
    if (row % rows > 0) {
        EACH(i)
            moved[i] -= tv.reach * tv.down[i - width];
    }
    if (tv.deep) {
        EACH(i)
            moved[i] += tv.reach * tv.plane_weight * tv.deep[i];
    }
    if (tv.deep && row >= rows) {
        EACH(i)
            moved[i] -= tv.reach * tv.plane_weight * tv.deep[i - rows * width];
    }
    EACH(i) {
        float value = moved[i] > tv.lowest ? moved[i] : tv.lowest;
        tv.extrapolated[i] = 2 * value - tv.image[i];
        tv.image[i] = value;
    }
}

enum { MISFITS_A_ROW = 1 << 14 };

LOOP(tv_misfit_loop, float *misfit; const float *dual, *variance, *data; size_t count; float sign, even) {
    first += row * MISFITS_A_ROW;
    end = end + row * MISFITS_A_ROW < a.count ? end + row * MISFITS_A_ROW : a.count;
    for (size_t i = first; i < end; i++)
        a.misfit[i] += a.sign * (a.variance ? a.variance[i] : a.even) * a.dual[i] - (a.data ? a.data[i] : 0);
}
