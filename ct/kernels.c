#include "ct/kernels.h"

#include <stdbool.h>

#include "recon/simd.h"
#include "recon/vectors.h"

/* A vector is a small tile, not a row: its points then fall within one register's width of the detector. */
enum { TILE_WIDTH = 4, TILE_HEIGHT = LANES / TILE_WIDTH, TILES_ACROSS = CT_BLOCK / TILE_WIDTH };

typedef struct {
    Floats i, j; /* of the first tile */
    int across, down;
    Floats sums[CT_BLOCK / TILE_HEIGHT][TILES_ACROSS];
} Block;

ALWAYS_INLINE Floats on_grid(const float form[3], Floats i, Floats j) { return form[0] + form[1] * i + form[2] * j; }

/* The lane that falls lowest on the detector, from the gradient of side / depth at the middle of the block. */
ALWAYS_INLINE int lowest_lane(const GatherView *view, const Block *block) {
    Floats i = block->i + 0.5F * CT_BLOCK, j = block->j + 0.5F * CT_BLOCK;
    float side = on_grid(view->side, i, j)[0], depth = on_grid(view->depth, i, j)[0];
    return (view->side[1] * depth < view->depth[1] * side ? TILE_WIDTH - 1 : 0) +
           (view->side[2] * depth < view->depth[2] * side ? LANES - TILE_WIDTH : 0);
}

/* Where points fall on the detector, and what they count for. */
ALWAYS_INLINE Floats locate(const GatherView *view, Floats i, Floats j, float last_position, Beam beam, GatherMode mode,
                            Floats *weight) {
    Floats position = (view->side[0] + view->side[2] * j) + view->side[1] * i;
    *weight = simd_splat(1);
    if (beam != BEAM_PARALLEL) {
        Floats nearness = 1 / simd_clamp((view->depth[0] + view->depth[2] * j) + view->depth[1] * i, 1e-3F, 1e3F),
               ratio = position * nearness;
        if (mode == GATHER_WEIGHTED)
            *weight = beam == BEAM_FAN_ARC ? nearness * nearness / (1 + ratio * ratio) : nearness * nearness;
        position =
            view->centre + view->gain * (beam == BEAM_FAN_ARC ? simd_arc_tangent(simd_clamp(ratio, -1, 1)) : ratio);
    }
    return simd_clamp(position, 0, last_position);
}

ALWAYS_INLINE void add_view(Block *block, GatherView view, float last_position, Beam beam, GatherMode mode) {
    int lowest = lowest_lane(&view, block), across = block->across;
    for (int down = 0; down < block->down; down++) {
        Floats i = block->i, j = block->j + (float)(down * TILE_HEIGHT), *sums = block->sums[down];
        Floats per_line = simd_clamp(1 / (j - view.source[1]), -1e6F, 1e6F);
        for (int tile = 0; tile < across; tile++, i += (float)TILE_WIDTH) {
            Floats weight, position = locate(&view, i, j, last_position, beam, mode, &weight), found[2];
            simd_look_up_near(view.offsets, view.slopes, simd_truncate(position), lowest, found);
            Floats t = beam != BEAM_PARALLEL && mode == GATHER_ADJOINT ? (i - view.source[0]) * per_line : position;
            sums[tile] += weight * (found[0] + found[1] * t);
        }
    }
}

static void gather_block(const Gather *gather, int i, int j, int width, int height, float *out, size_t stride) {
    Block block = {.across = (width + TILE_WIDTH - 1) / TILE_WIDTH, .down = (height + TILE_HEIGHT - 1) / TILE_HEIGHT};
    for (int lane = 0; lane < LANES; lane++) {
        int row = lane / TILE_WIDTH;
        block.i[lane] = (float)(i + lane % TILE_WIDTH);
        block.j[lane] = (float)(j + row);
    }
    bool weighted = gather->mode == GATHER_WEIGHTED;
    for (const GatherView *view = gather->views; view < gather->views + gather->view_count; view++) {
        if (gather->beam == BEAM_PARALLEL) /* constant arguments give each case a loop of its own */
            add_view(&block, *view, gather->last_position, BEAM_PARALLEL, GATHER_WEIGHTED);
        else if (gather->beam == BEAM_FAN_FLAT && weighted)
            add_view(&block, *view, gather->last_position, BEAM_FAN_FLAT, GATHER_WEIGHTED);
        else if (gather->beam == BEAM_FAN_FLAT)
            add_view(&block, *view, gather->last_position, BEAM_FAN_FLAT, GATHER_ADJOINT);
        else if (weighted)
            add_view(&block, *view, gather->last_position, BEAM_FAN_ARC, GATHER_WEIGHTED);
        else
            add_view(&block, *view, gather->last_position, BEAM_FAN_ARC, GATHER_ADJOINT);
    }
    for (int row = 0; row < height; row++)
        for (int column = 0; column < width; column++)
            out[row * stride + column] =
                block
                    .sums[row / TILE_HEIGHT][column / TILE_WIDTH][row % TILE_HEIGHT * TILE_WIDTH + column % TILE_WIDTH];
}

static void sum_lines(const CrossedLine *lines, int line_count, int length, const float *rays, int ray_count,
                      float *sums) {
    int lowest = lines[0].scale * (rays[1] - rays[0]) < 0 ? LANES - 1 : 0;
    for (int ray = 0; ray < ray_count; ray += LANES) {
        Floats these = simd_load(rays + ray), sum = {0}, pair[2];
        for (const CrossedLine *line = lines; line < lines + line_count; line++) {
            Floats crossing = simd_clamp(line->shift + line->scale * these, 0, (float)length);
            Ints index = simd_truncate(crossing);
            simd_look_up_pairs(line->table, index, lowest, pair);
            sum += line->weight * (pair[0] + (crossing - simd_to_floats(index)) * (pair[1] - pair[0]));
        }
        simd_store(sums + ray, sum);
    }
}

typedef float Stack __attribute__((vector_size(CT_STACK * sizeof(float)), aligned(4), may_alias));
enum { VIEWS_AT_ONCE = 6, POINTS_AT_ONCE = 8 };

/* Positions are found a vector at a time, and then read back one by one. */
typedef union {
    Floats vectors[CT_BLOCK / LANES];
    Ints whole[CT_BLOCK / LANES];
    float values[CT_BLOCK];
    unsigned indices[CT_BLOCK];
} Row;

/* Hides where three arrays are. Otherwise the compiler extracts their lanes, and keeps a counter for each point. */
#define READ_BACK(a, b, c) __asm__("" : "+r"(a), "+r"(b), "+r"(c) : : "memory")

ALWAYS_INLINE void add_views_to_row(const GatherView *views, int count, Floats i, Floats j, float last_position,
                                    Beam beam, Span wanted, Stack *sums) {
    Row positions[VIEWS_AT_ONCE], weights[VIEWS_AT_ONCE], places[VIEWS_AT_ONCE];
    for (int v = 0; v < count; v++) {
        GatherView view = views[v];
#pragma GCC unroll 8
        for (int part = 0; part < CT_BLOCK / LANES; part++) {
            Floats weight,
                position = locate(&view, i + (float)(part * LANES), j, last_position, beam, GATHER_WEIGHTED, &weight);
            positions[v].vectors[part] = position;
            places[v].whole[part] = simd_truncate(position) * (2 * CT_STACK);
            if (beam != BEAM_PARALLEL)
                weights[v].vectors[part] = weight;
        }
    }
    for (int first = wanted.first; first < wanted.end; first += POINTS_AT_ONCE) {
        Stack held[POINTS_AT_ONCE];
#pragma GCC unroll 8
        for (int p = 0; p < POINTS_AT_ONCE; p++)
            held[p] = sums[first + p];
        for (int v = 0; v < count; v++) {
            const unsigned *place = places[v].indices + first;
            const float *position = positions[v].values + first, *weight = weights[v].values + first;
            READ_BACK(place, position, weight);
#pragma GCC unroll 8
            for (int p = 0; p < POINTS_AT_ONCE; p++) {
                const Stack *cell = (const Stack *)(views[v].offsets + place[p]);
                held[p] += (beam == BEAM_PARALLEL ? 1 : weight[p]) * (cell[0] + cell[1] * position[p]);
            }
        }
#pragma GCC unroll 8
        for (int p = 0; p < POINTS_AT_ONCE; p++)
            sums[first + p] = held[p];
    }
}

static void gather_stack_block(const Gather *gather, int i, int j, int width, int height, float *out, size_t stride) {
    _Alignas(64) Stack sums[CT_BLOCK][CT_BLOCK] = {0};
    Span wanted[CT_BLOCK];
    for (int row = 0; row < height; row++) {
        Span span = ct_measured_span(gather->geometry, 0, j + row);
        wanted[row] = (Span){MAX(span.first - i, 0) / POINTS_AT_ONCE * POINTS_AT_ONCE, MIN(span.end - i, CT_BLOCK)};
        if (gather->resumes)
            memcpy(sums[row], out + row * stride * CT_STACK, width * sizeof(Stack));
    }
    Floats columns;
    for (int lane = 0; lane < LANES; lane++)
        columns[lane] = (float)(i + lane);
    for (int first = 0; first < gather->view_count; first += VIEWS_AT_ONCE) {
        const GatherView *views = gather->views + first;
        int count = MIN(VIEWS_AT_ONCE, gather->view_count - first);
        for (int row = 0; row < height; row++) {
            if (wanted[row].first >= wanted[row].end)
                continue;
            Floats line = simd_splat((float)(j + row));
            if (gather->beam == BEAM_PARALLEL)
                add_views_to_row(views, count, columns, line, gather->last_position, BEAM_PARALLEL, wanted[row],
                                 sums[row]);
            else if (gather->beam == BEAM_FAN_FLAT)
                add_views_to_row(views, count, columns, line, gather->last_position, BEAM_FAN_FLAT, wanted[row],
                                 sums[row]);
            else
                add_views_to_row(views, count, columns, line, gather->last_position, BEAM_FAN_ARC, wanted[row],
                                 sums[row]);
        }
    }
    for (size_t row = 0; row < (size_t)height; row++)
        memcpy(out + row * stride * CT_STACK, sums[row], width * sizeof(Stack));
}

static void sum_stack_lines(const CrossedLine *lines, int line_count, int length, const float *rays, int ray_count,
                            float *sums) {
    for (int start = 0; start < ray_count; start += CT_BLOCK) {
        Row places[CT_LINES], before[CT_LINES], after[CT_LINES];
        for (int k = 0; k < line_count; k++)
#pragma GCC unroll 8
            for (size_t part = 0; part < CT_BLOCK / LANES; part++) {
                Floats crossing = simd_clamp(lines[k].shift + lines[k].scale * simd_load(rays + start + part * LANES),
                                             0, (float)length);
                Ints index = simd_truncate(crossing);
                places[k].whole[part] = index * CT_STACK;
                after[k].vectors[part] = lines[k].weight * (crossing - simd_to_floats(index));
                before[k].vectors[part] = lines[k].weight - after[k].vectors[part];
            }
        for (int first = 0; first < MIN(CT_BLOCK, ray_count - start); first += POINTS_AT_ONCE) {
            Stack held[POINTS_AT_ONCE] = {0};
            for (int k = 0; k < line_count; k++) {
                const unsigned *place = places[k].indices + first;
                const float *left = before[k].values + first, *right = after[k].values + first;
                READ_BACK(place, left, right);
#pragma GCC unroll 8
                for (int p = 0; p < POINTS_AT_ONCE; p++) {
                    const Stack *entry = (const Stack *)(lines[k].table + place[p]);
                    held[p] += entry[0] * left[p];
                    held[p] += entry[1] * right[p];
                }
            }
#pragma GCC unroll 8
            for (int p = 0; p < POINTS_AT_ONCE; p++)
                ((Stack *)sums)[start + first + p] = held[p];
        }
    }
}

const CtKernels THESE_KERNELS(ct_kernels) = {gather_block, sum_lines, gather_stack_block, sum_stack_lines};
