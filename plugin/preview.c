#include "plugin/preview.h"

#include <math.h>
#include <png.h>
#include <string.h>

#include "recon/arena.h"
#include "recon/vectors.h"

enum { GAP = 4, GAP_GREY = 96, SMALLEST_SIDE = 256 };
static const double MOVES[] = {-3, -1.5, 0, 1.5, 3}; /* standard deviations */

/* The middle slice of a series, with so much of another's added. */
typedef struct {
    const Series *base, *added;
    double share;
} Panel;

static bool write_panels(const char *path, const Panel *panels, int across, int down, Error *error) {
    SCRATCH(scratch);
    const Volume *grid = panels->base->volume;
    int longest = MAX(grid->columns, grid->rows), side = longest * ((SMALLEST_SIDE + longest - 1) / longest);
    double width_mm = grid->columns * grid->pixel[0], height_mm = grid->rows * grid->pixel[1];
    double per_mm = side / fmax(width_mm, height_mm);
    int width = MAX(1, (int)lround(width_mm * per_mm)), height = MAX(1, (int)lround(height_mm * per_mm));
    png_image image = {.version = PNG_IMAGE_VERSION,
                       .width = across * (width + GAP) - GAP,
                       .height = down * (height + GAP) - GAP,
                       .format = PNG_FORMAT_GRAY,
                       .flags = PNG_IMAGE_FLAG_FAST};
    png_byte *greys = NEW(&scratch, png_byte, (size_t)image.width * image.height);
    if (!greys)
        return OUT_OF_MEMORY(error);
    memset(greys, GAP_GREY, (size_t)image.width * image.height);
    for (int i = 0; i < across * down * height; i++) {
        int index = i / height, y = i % height;
        const Panel *panel = &panels[index];
        const double *window = panel->base->window;
        size_t start = grid->slices / 2 * volume_slice_size(grid) + (size_t)(y * grid->rows / height) * grid->columns;
        png_byte *out = greys + (size_t)(index / across * (height + GAP) + y) * image.width +
                        (size_t)(index % across) * (width + GAP);
        for (int x = 0; x < width; x++) {
            size_t pixel = start + x * grid->columns / width;
            double value = panel->base->volume->values[pixel] + panel->share * panel->added->volume->values[pixel];
            out[x] = (png_byte)(255.9 * CLAMP((value - window[0]) / (window[1] - window[0]), 0, 1));
        }
    }
    return png_image_write_to_file(&image, path, 0, greys, 0, NULL) ||
           FAIL(error, "cannot write the preview: %s", image.message);
}

bool preview_write(const char *path, const Series *series, int count, Error *error) {
    SCRATCH(scratch);
    Panel *panels = NEW(&scratch, Panel, count);
    for (int i = 0; panels && i < count; i++)
        panels[i] = (Panel){&series[i], &series[i], 0};
    return panels ? write_panels(path, panels, count, 1, error) : OUT_OF_MEMORY(error);
}

bool preview_write_components(const char *path, const Series *image, const Series *components, int count,
                              Error *error) {
    SCRATCH(scratch);
    Panel *panels = NEW(&scratch, Panel, (size_t)count * COUNT(MOVES));
    for (int i = 0; panels && i < count * COUNT(MOVES); i++)
        panels[i] = (Panel){image, &components[i / COUNT(MOVES)], MOVES[i % COUNT(MOVES)]};
    return panels ? write_panels(path, panels, COUNT(MOVES), count, error) : OUT_OF_MEMORY(error);
}
