#include "ct/kernels.h"

#include <stdbool.h>

#include "recon/simd.h"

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

ALWAYS_INLINE void add_view(Block *block, GatherView view, float last_position, Beam beam, GatherMode mode) {
    int lowest = lowest_lane(&view, block), across = block->across;
    for (int down = 0; down < block->down; down++) {
        Floats i = block->i, j = block->j + (float)(down * TILE_HEIGHT), *sums = block->sums[down];
        Floats side_start = view.side[0] + view.side[2] * j, depth_start = view.depth[0] + view.depth[2] * j;
        Floats per_line = simd_clamp(1 / (j - view.source[1]), -1e6F, 1e6F);
        for (int tile = 0; tile < across; tile++, i += (float)TILE_WIDTH) {
            Floats position = side_start + view.side[1] * i, weight = simd_splat(1), found[2];
            if (beam != BEAM_PARALLEL) {
                Floats nearness = 1 / simd_clamp(depth_start + view.depth[1] * i, 1e-3F, 1e3F),
                       ratio = position * nearness;
                if (mode == GATHER_WEIGHTED)
                    weight = beam == BEAM_FAN_ARC ? nearness * nearness / (1 + ratio * ratio) : nearness * nearness;
                position = view.centre +
                           view.gain * (beam == BEAM_FAN_ARC ? simd_arc_tangent(simd_clamp(ratio, -1, 1)) : ratio);
            }
            position = simd_clamp(position, 0, last_position);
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

const CtKernels THESE_KERNELS(ct_kernels) = {gather_block, sum_lines};
