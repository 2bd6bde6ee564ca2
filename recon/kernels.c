/* The inner loops of a Winograd convolution, compiled for each vector path. Channels run across the lanes. */
#include "recon/simd.h"
#include "recon/vectors.h"
#include "recon/winograd.h"

/* A product's sums stay in registers: up to 24 of AVX-512's 32, or else 12 of 16. */
enum { VECTORS = WINOGRAD_PANEL / LANES, TILES = LANES == 16 ? 6 : WINOGRAD_BATCH / VECTORS };
enum { MOST_PANELS = LANES == 16 ? 4 : 1 };

/* B^T, in place on six vectors that lie `step` apart. */
ALWAYS_INLINE void transform_input(Floats *d, ptrdiff_t step) {
    Floats d0 = d[0], d1 = d[step], d2 = d[2 * step], d3 = d[3 * step], d4 = d[4 * step], d5 = d[5 * step];
    Floats even = d4 - 4 * d2, odd = d3 - 4 * d1, wide_even = d4 - d2, wide_odd = 2 * (d3 - d1);
    d[0] = 4 * d0 - 5 * d2 + d4;
    d[step] = even + odd;
    d[2 * step] = even - odd;
    d[3 * step] = wide_even + wide_odd;
    d[4 * step] = wide_even - wide_odd;
    d[5 * step] = 4 * d1 - 5 * d3 + d5;
}

/* A^T, likewise; it leaves four. */
ALWAYS_INLINE void transform_output(Floats *m, ptrdiff_t step) {
    Floats sum = m[step] + m[2 * step], difference = m[step] - m[2 * step];
    Floats wide_sum = m[3 * step] + m[4 * step], wide_difference = m[3 * step] - m[4 * step];
    m[0] += sum + wide_sum;
    m[step] = difference + 2 * wide_difference;
    m[2 * step] = sum + 4 * wide_sum;
    m[3 * step] = difference + 8 * wide_difference + m[5 * step];
}

ALWAYS_INLINE void read_tile(const Winograd *layer, int top, int left, bool inside, float *points, size_t plane) {
    int rows = layer->rows, columns = layer->columns, inputs = layer->inputs;
    const float *source = layer->source;
    for (int channel = 0; channel < inputs; channel += LANES) {
        Floats d[WINOGRAD_POINTS];
        for (ptrdiff_t row = 0; row < 6; row++) {
            for (ptrdiff_t column = 0; column < 6; column++) {
                ptrdiff_t y = top + row - 1, x = left + column - 1;
                bool there = inside || (y >= 0 && y < rows && x >= 0 && x < columns);
                d[6 * row + column] = there ? simd_load(source + (y * columns + x) * inputs + channel) : (Floats){0};
            }
            transform_input(d + 6 * row, 1);
        }
        for (int column = 0; column < 6; column++) {
            transform_input(d + column, 6);
            for (int point = column; point < WINOGRAD_POINTS; point += 6)
                simd_store(points + point * plane + channel, d[point]);
        }
    }
}

ALWAYS_INLINE void write_tile(Winograd layer, int top, int left, bool inside, const float *points, size_t plane) {
    for (int channel = 0; channel < layer.outputs; channel += LANES) {
        Floats m[WINOGRAD_POINTS], offset = layer.bias ? simd_load(layer.bias + channel) : (Floats){0};
        if (layer.shift)
            offset += simd_load(layer.shift + channel);
#pragma GCC unroll 6
        for (int column = 0; column < 6; column++) {
            for (int point = column; point < WINOGRAD_POINTS; point += 6)
                m[point] = simd_load(points + point * plane + channel);
            transform_output(m + column, 6);
        }
#pragma GCC unroll 4
        for (ptrdiff_t row = 0; row < 4; row++) {
            transform_output(m + 6 * row, 1);
            for (int column = 0; column < 4 && (inside || (top + row < layer.rows && left + column < layer.columns));
                 column++) {
                size_t place = ((top + row) * layer.columns + left + column) * layer.outputs + channel;
                Floats value = m[6 * row + column] + offset;
                if (layer.residual)
                    value += simd_load(layer.residual + place);
                simd_store(layer.target + place, layer.relu ? (Floats)((Ints)value & ~(value < 0)) : value);
            }
        }
    }
}

/* out[count][panels] = in[count][inputs] weights[panels][inputs]. More panels need fewer loads for each product. */
ALWAYS_INLINE void multiply(const float *in, size_t count, size_t inputs, const float *weights, size_t panels,
                            float *out, size_t out_stride) {
    size_t in_stride = (inputs + 15) & ~15, vectors = panels * VECTORS;
    for (size_t first = 0; first < count; first += TILES, in += TILES * in_stride, out += TILES * out_stride) {
        Floats sums[TILES][MOST_PANELS * VECTORS] = {0};
        for (size_t input = 0; input < inputs; input++) {
#pragma GCC unroll 6
            for (size_t tile = 0; tile < TILES; tile++)
#pragma GCC unroll 4
                for (size_t i = 0; i < vectors; i++)
                    sums[tile][i] +=
                        in[tile * in_stride + input] *
                        simd_load(weights + (i / VECTORS * inputs + input) * WINOGRAD_PANEL + i % VECTORS * LANES);
        }
#pragma GCC unroll 6
        for (size_t tile = 0; tile < TILES; tile++)
#pragma GCC unroll 4
            for (size_t i = 0; i < vectors; i++)
                simd_store(out + tile * out_stride + i * LANES, sums[tile][i]);
    }
}

/* Asks for a tile of the target, the residual or the next batch's source, so that memory works during the products. */
ALWAYS_INLINE void fetch_ahead(const Winograd *layer, int first_tile, int point) {
    int across = (layer->columns + 3) / 4, next = point < WINOGRAD_BATCH;
    int tile = first_tile + point % WINOGRAD_BATCH + next * WINOGRAD_BATCH, top = tile / across * 4 + next;
    const float *array = next ? layer->source : point < 2 * WINOGRAD_BATCH ? layer->residual : layer->target;
    size_t channels = next ? layer->inputs : layer->outputs, left = (size_t)(tile % across) * 4;
    size_t length = MIN(4, layer->columns - left) * channels;
    for (ptrdiff_t row = top; array && row < MIN(top + 4, layer->rows); row++)
        for (size_t i = 0; i < length; i += 16)
            __builtin_prefetch(array + (row * layer->columns + left) * channels + i, 0, 2);
}

ALWAYS_INLINE void multiply_points(const Winograd *layer, int first_tile, size_t count, size_t panels, const float *in,
                                   float *out) {
    size_t inputs = layer->inputs, outputs = layer->outputs;
    size_t in_plane = winograd_plane(layer->inputs), out_plane = winograd_plane(layer->outputs);
    for (size_t point = 0; point < WINOGRAD_POINTS; point++) {
        fetch_ahead(layer, first_tile, (int)point);
        for (size_t first = 0; first < outputs; first += panels * WINOGRAD_PANEL)
            multiply(in + point * in_plane, count, inputs, layer->weights + (point * outputs + first) * inputs, panels,
                     out + point * out_plane + first, outputs);
    }
}

static void read_tiles(const Winograd *layer, int first_tile, int count, float *in) {
    int across = (layer->columns + 3) / 4;
    size_t plane = winograd_plane(layer->inputs), stride = (layer->inputs + 15) & ~15;
    for (int tile = 0; tile < count; tile++) {
        int top = (first_tile + tile) / across * 4, left = (first_tile + tile) % across * 4;
        if (top > 0 && left > 0 && top + 4 < layer->rows && left + 4 < layer->columns)
            read_tile(layer, top, left, true, in + tile * stride, plane);
        else
            read_tile(layer, top, left, false, in + tile * stride, plane);
    }
}

static void winograd_batch(const Winograd *layer, int first_tile, int count, float *work) {
    int across = (layer->columns + 3) / 4;
    size_t out_plane = winograd_plane(layer->outputs), out_stride = layer->outputs;
    float *in = work, *out = work + WINOGRAD_POINTS * winograd_plane(layer->inputs);
    read_tiles(layer, first_tile, count, in);
    if (MOST_PANELS > 1 && layer->outputs % (4 * WINOGRAD_PANEL) == 0)
        multiply_points(layer, first_tile, count, 4, in, out);
    else if (MOST_PANELS > 1 && layer->outputs % (3 * WINOGRAD_PANEL) == 0)
        multiply_points(layer, first_tile, count, 3, in, out);
    else
        multiply_points(layer, first_tile, count, 1, in, out);
    for (int tile = 0; tile < count; tile++) {
        int top = (first_tile + tile) / across * 4, left = (first_tile + tile) % across * 4;
        if (top + 4 <= layer->rows && left + 4 <= layer->columns)
            write_tile(*layer, top, left, true, out + tile * out_stride, out_plane);
        else
            write_tile(*layer, top, left, false, out + tile * out_stride, out_plane);
    }
}

/* A, the transpose of transform_output: from four vectors to six. */
ALWAYS_INLINE void spread_output(Floats *m, ptrdiff_t step) {
    Floats even = m[0] + m[2 * step], odd = m[step] + m[3 * step];
    Floats wide_even = m[0] + 4 * m[2 * step], wide_odd = 2 * m[step] + 8 * m[3 * step];
    m[5 * step] = m[3 * step];
    m[step] = even + odd;
    m[2 * step] = even - odd;
    m[3 * step] = wide_even + wide_odd;
    m[4 * step] = wide_even - wide_odd;
}

static void read_target_tile(Winograd layer, int top, int left, float *points, size_t plane) {
    for (int channel = 0; channel < layer.outputs; channel += LANES) {
        Floats m[WINOGRAD_POINTS];
        for (ptrdiff_t row = 0; row < 4; row++) {
            for (ptrdiff_t column = 0; column < 4; column++) {
                ptrdiff_t y = top + row, x = left + column;
                m[6 * row + column] = y < layer.rows && x < layer.columns
                                          ? simd_load(layer.target + (y * layer.columns + x) * layer.outputs + channel)
                                          : (Floats){0};
            }
            spread_output(m + 6 * row, 1);
        }
        for (int column = 0; column < 6; column++) {
            spread_output(m + column, 6);
            for (int point = column; point < WINOGRAD_POINTS; point += 6)
                simd_store(points + point * plane + channel, m[point]);
        }
    }
}

/* sums[inputs][panel] += in[count][inputs]^T out[count][panel] */
ALWAYS_INLINE void correlate(const float *in, size_t inputs, const float *out, size_t out_stride, size_t count,
                             float *sums) {
    enum { HELD = 8 };
    for (size_t input = 0; input < inputs; input += HELD / VECTORS, sums += (size_t)HELD * LANES) {
        Floats held[HELD];
#pragma GCC unroll 8
        for (size_t i = 0; i < HELD; i++)
            held[i] = simd_load(sums + i * LANES);
        for (size_t tile = 0; tile < count; tile++) {
#pragma GCC unroll 8
            for (size_t i = 0; i < HELD; i++)
                held[i] +=
                    in[tile * inputs + input + i / VECTORS] * simd_load(out + tile * out_stride + i % VECTORS * LANES);
        }
#pragma GCC unroll 8
        for (size_t i = 0; i < HELD; i++)
            simd_store(sums + i * LANES, held[i]);
    }
}

static void winograd_gradient(const Winograd *layer, int first_tile, int count, float *sums, float *work) {
    int across = (layer->columns + 3) / 4;
    size_t inputs = layer->inputs, outputs = layer->outputs;
    size_t in_plane = winograd_plane(layer->inputs), out_plane = winograd_plane(layer->outputs);
    float *in = work, *out = work + WINOGRAD_POINTS * in_plane;
    read_tiles(layer, first_tile, count, in);
    for (int tile = 0; tile < count; tile++)
        read_target_tile(*layer, (first_tile + tile) / across * 4, (first_tile + tile) % across * 4,
                         out + tile * outputs, out_plane);
    for (size_t point = 0; point < WINOGRAD_POINTS; point++)
        for (size_t panel = 0; panel < outputs; panel += WINOGRAD_PANEL, sums += inputs * WINOGRAD_PANEL)
            correlate(in + point * in_plane, inputs, out + point * out_plane + panel, outputs, count, sums);
}

const ReconKernels THESE_KERNELS(recon_kernels) = {winograd_batch, winograd_gradient};
