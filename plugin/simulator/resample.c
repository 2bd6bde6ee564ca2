#include "plugin/simulator/resample.h"

#include <math.h>
#include <string.h>

#include "recon/vectors.h"

/* A mean under a tent as wide as the larger of the two pixels. */
static float sample(const Volume *source, const float *slice, const double centre[2], const double reach[2]) {
    double sum = 0, total = 0, air = source->modality == MODALITY_CT ? -1000 : 0;
    for (int y = (int)ceil(centre[1] - reach[1]); y <= centre[1] + reach[1]; y++)
        for (int x = (int)ceil(centre[0] - reach[0]); x <= centre[0] + reach[0]; x++) {
            double weight = (reach[0] - fabs(x - centre[0])) * (reach[1] - fabs(y - centre[1]));
            bool inside = x >= 0 && x < source->columns && y >= 0 && y < source->rows;
            sum += weight * (inside ? slice[(size_t)y * source->columns + x] : air);
            total += weight;
        }
    return (float)(sum / total);
}

bool volume_resample(Volume *volume, int size, Arena *arena) {
    const Volume source = *volume;
    double pixel = fmax(source.columns * source.pixel[0], source.rows * source.pixel[1]) / size;
    double steps[2] = {pixel / source.pixel[0], pixel / source.pixel[1]},
           reach[2] = {fmax(steps[0], 1), fmax(steps[1], 1)};
    double first[2] = {(source.columns - 1 - (size - 1) * steps[0]) / 2, (source.rows - 1 - (size - 1) * steps[1]) / 2};
    volume->columns = volume->rows = size;
    volume->pixel[0] = volume->pixel[1] = pixel;
    if (!(volume->values = NEW(arena, float, volume->slices *volume_slice_size(volume))))
        return false;
#pragma omp parallel for
    for (int slice = 0; slice < source.slices; slice++) {
        Frame *frame = &volume->frames[slice];
        for (int axis = 0; axis < 3; axis++)
            frame->corner[axis] +=
                first[0] * source.pixel[0] * frame->across[axis] + first[1] * source.pixel[1] * frame->down[axis];
        float *out = volume_slice(volume, slice);
        for (int row = 0; row < size; row++)
            for (int column = 0; column < size; column++)
                *out++ = sample(&source, volume_slice(&source, slice),
                                (double[]){first[0] + column * steps[0], first[1] + row * steps[1]}, reach);
    }
    return true;
}

void volume_keep_slices(Volume *volume, int wanted, double extent) {
    int range = MAX(1, (int)(volume->slices * extent)), count = wanted ? MIN(wanted, range) : range,
        step = range / count;
    int first = (volume->slices - (count - 1) * step) / 2;
    for (int i = 0; i < count; i++) {
        volume->frames[i] = volume->frames[first + i * step];
        memmove(volume_slice(volume, i), volume_slice(volume, first + i * step),
                volume_slice_size(volume) * sizeof(float));
    }
    volume->slices = count;
}
