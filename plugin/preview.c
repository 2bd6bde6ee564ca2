#include "plugin/preview.h"

#include <math.h>
#include <png.h>

#include "recon/arena.h"
#include "recon/vectors.h"

enum { GAP = 4, GAP_GREY = 96, SMALLEST_SIDE = 256 };

bool preview_write(const char *path, const Series *series, int count, Error *error) {
    SCRATCH(scratch);
    const Volume *grid = series[0].volume;
    int longest = MAX(grid->columns, grid->rows), side = longest * ((SMALLEST_SIDE + longest - 1) / longest);
    double width_mm = grid->columns * grid->pixel[0], height_mm = grid->rows * grid->pixel[1];
    double per_mm = side / fmax(width_mm, height_mm);
    int width = MAX(1, (int)lround(width_mm * per_mm)), height = MAX(1, (int)lround(height_mm * per_mm));
    png_image image = {.version = PNG_IMAGE_VERSION,
                       .width = count * (width + GAP) - GAP,
                       .height = height,
                       .format = PNG_FORMAT_GRAY,
                       .flags = PNG_IMAGE_FLAG_FAST};
    png_byte *greys = NEW(&scratch, png_byte, (size_t)image.width * height), *out = greys;
    if (!greys)
        return OUT_OF_MEMORY(error);
    for (int y = 0; y < height; y++)
        for (const Series *one = series; one < series + count; one++) {
            const float *row =
                volume_slice(one->volume, grid->slices / 2) + (size_t)(y * grid->rows / height) * grid->columns;
            for (int x = 0; x < width; x++) {
                double shade = (row[x * grid->columns / width] - one->window[0]) / (one->window[1] - one->window[0]);
                *out++ = (png_byte)(255.9 * CLAMP(shade, 0, 1));
            }
            for (int x = 0; x < GAP && one + 1 < series + count; x++)
                *out++ = GAP_GREY;
        }
    return png_image_write_to_file(&image, path, 0, greys, 0, NULL) ||
           FAIL(error, "cannot write the preview: %s", image.message);
}
