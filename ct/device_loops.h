/* The projector for a device, with a thread for each ray or pixel in place of kernels.c's vectors; and the loops of
 * its preconditioner. */
#pragma once

#include "ct/kernels.h"
#include "recon/loop.h"

typedef struct {
    GatherView gather; /* with no tables */
    int axis;
    float shear, sharpening;
} DeviceView;

/* As in ct/projector_tables.h. */
typedef struct {
    const DeviceView *views;
    const float *rays; /* [views][2][stride]: rays, then lengths */
    const Span *spans[2];
    float *running[2], *tables, *sinogram;
    size_t stride;
    int view_count, cells, size[2]; /* columns and rows */
    Beam beam;
} DeviceTables;

/* A row is an axis, and a place a line. */
LOOP(running_sum_loop, DeviceTables t; const float *image) {
    size_t length = a.t.size[row], along = row ? a.t.size[0] : 1, across = row ? 1 : a.t.size[0];
    for (size_t line = first; line < end && line < (size_t)a.t.size[!row]; line++) {
        Span span = a.t.spans[row][line];
        float sum = 0;
        for (int i = 0; i <= (int)length; i++) {
            a.t.running[row][line * (length + 1) + i] = sum;
            sum += i >= span.first && i < span.end ? a.image[line * across + i * along] : 0;
        }
    }
}

SHARED_CODE float look_up(const float *table, int length, float crossing) {
    crossing = fminf(fmaxf(crossing, 0), (float)length);
    int index = (int)crossing < length ? (int)crossing : length - 1;
    return table[index] + (crossing - (float)index) * (table[index + 1] - table[index]);
}

/* From here on, a row is a view and a place a cell. */
LOOP(project_loop, DeviceTables t) {
    DeviceView view = a.t.views[row];
    const float *rays = a.t.rays + 2 * row * a.t.stride;
    int length = a.t.size[view.axis];
    bool fan = a.t.beam != BEAM_PARALLEL;
    for (size_t cell = first; cell < end; cell++) {
        float total = 0;
        for (int line = 0; line < a.t.size[!view.axis]; line++) {
            const float *table = a.t.running[view.axis] + (size_t)line * (length + 1);
            float scale = fan ? (float)line - view.gather.source[1] : 1,
                  shift = fan ? view.gather.source[0] : view.shear * (float)line;
            if (a.t.spans[view.axis][line].end)
                total += (look_up(table, length, shift + scale * rays[cell + 1]) -
                          look_up(table, length, shift + scale * rays[cell])) /
                         scale;
        }
        a.t.sinogram[row * a.t.cells + cell] = total * rays[a.t.stride + cell] / (rays[cell + 1] - rays[cell]);
    }
}

LOOP(sharpen_loop, DeviceTables t; const float *in; float *out) {
    const float *in = a.in + row * a.t.cells;
    float amount = a.t.views[row].sharpening;
    for (size_t cell = first; cell < end; cell++)
        a.out[row * a.t.cells + cell] =
            (1 + 2 * amount) * in[cell] -
            amount * ((cell ? in[cell - 1] : 0) + (cell + 1 < (size_t)a.t.cells ? in[cell + 1] : 0));
}

/* The running sum of a view along the detector, as one straight piece a cell. `behind` is how far the middle line is
 * beyond a fan's source. The CPU's projector shares it. */
SHARED_CODE void tabulate_running_sum(const float *values, const float *rays, const float *lengths, int cells,
                                      bool parallel, float behind, float *offsets, float *slopes) {
    float sign = copysignf(1, (rays[1] - rays[0]) * (parallel ? 1 : behind));
    double sum = 0;
    for (int cell = 0; cell < cells; cell++) {
        float rise = sign * values[cell] * lengths[cell];
        slopes[cell + 1] = parallel ? rise : rise / (rays[cell + 1] - rays[cell]);
        offsets[cell + 1] = (float)(sum - slopes[cell + 1] * (parallel ? cell + 1.0 : rays[cell]));
        sum += rise;
    }
    offsets[cells + 1] = (float)sum;
}

/* A place is a view. */
LOOP(tabulate_loop, DeviceTables t) {
    for (size_t view = first; view < end; view++) {
        const float *rays = a.t.rays + 2 * view * a.t.stride;
        float *table = a.t.tables + 2 * view * (a.t.cells + 2);
        tabulate_running_sum(a.t.sinogram + view * a.t.cells, rays, rays + a.t.stride, a.t.cells,
                             a.t.beam == BEAM_PARALLEL,
                             (float)a.t.size[!a.t.views[view].axis] / 2 - a.t.views[view].gather.source[1], table,
                             table + a.t.cells + 2);
    }
}

SHARED_CODE float gather_point(const GatherView *view, const float *table, int cells, Beam beam, float i, float j) {
    float position = view->side[0] + view->side[2] * j + view->side[1] * i;
    if (beam != BEAM_PARALLEL) {
        float ratio = position / fminf(fmaxf(view->depth[0] + view->depth[2] * j + view->depth[1] * i, 1e-3F), 1e3F);
        position = view->centre + view->gain * (beam == BEAM_FAN_ARC ? atanf(fminf(fmaxf(ratio, -1), 1)) : ratio);
    }
    position = fminf(fmaxf(position, 0), (float)cells + 1.5F);
    float t =
        beam == BEAM_PARALLEL ? position : (i - view->source[0]) * fminf(fmaxf(1 / (j - view->source[1]), -1e6F), 1e6F);
    return table[(int)position] + table[cells + 2 + (int)position] * t;
}

/* This and the next are over pixels. */
LOOP(back_project_loop, DeviceTables t; float *image) {
    Span span = a.t.spans[0][row];
    for (int column = (int)first; column < (int)end; column++) {
        float sum = 0;
        for (int index = 0; index < a.t.view_count && column >= span.first && column < span.end; index++) {
            const DeviceView *view = &a.t.views[index];
            const float *table = a.t.tables + (size_t)2 * index * (a.t.cells + 2);
            float i = view->axis ? (float)row : (float)column, j = view->axis ? (float)column : (float)row;
            sum += gather_point(&view->gather, table, a.t.cells, a.t.beam, i + 1, j) -
                   gather_point(&view->gather, table, a.t.cells, a.t.beam, i, j);
        }
        a.image[row * a.t.size[0] + column] = sum;
    }
}

LOOP(clear_loop, DeviceTables t; float *image) {
    for (int column = (int)first; column < (int)end; column++)
        if (column < a.t.spans[0][row].first || column >= a.t.spans[0][row].end)
            a.image[row * a.t.size[0] + column] = 0;
}

LOOP(ray_variance_loop, float *scale; float gain) {
    EACH(i)
        a.scale[i] = a.gain * (a.scale[i] > 0 ? a.scale[i] : 0);
}
LOOP(ray_scale_loop, float *scale; const float *variance; float floor) {
    EACH(i)
        a.scale[i] = 1 / sqrtf(a.scale[i] + a.variance[i] + a.floor);
}

/* Between views and complex rows of a filter's length. */
LOOP(widen_loop, float *wide, *views; size_t cells, length; bool back) {
    EACH(i) {
        float *pair = a.wide + 2 * (row * a.length + i);
        if (a.back)
            a.views[row * a.cells + i] = pair[0] / (float)a.length;
        else
            pair[0] = a.views[row * a.cells + i];
    }
}

LOOP(respond_loop, float *wide; const float *response; size_t length) {
    EACH(i)
        a.wide[2 * row * a.length + i] *= a.response[i / 2];
}
