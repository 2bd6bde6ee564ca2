/* Cone beams: FDK for a circle, weighted FBP for a helix, and the operator for both. Images are [planes][rows][columns]
 * of attenuation per millimetre. */
#pragma once

#include "ct/cone_kernels.h"
#include "ct/detector.h"
#include "ct/fbp.h"

typedef struct {
    CtGeometry plane; /* the detector's columns, and the image's rows and columns */
    int detector_rows, planes;
    double row_pitch, centre_row, thickness;
    double first_z; /* of the first plane's middle, on the scale of Readout.z */
} Cone;

/* The source's path. */
typedef struct {
    double feed;    /* along the axis, for each radian; 0 for a circle */
    double start;   /* z at the angle 0 */
    double *turned; /* [views]: the angles, unwrapped */
    double span;    /* of those */
} Helix;

bool helix_find(Readouts views, Arena *arena, Helix *helix);

/* How far from a helix's ends a plane is seen from every direction. `fan` is half the fan's angle, and `height` the
 * detector's, at the axis. */
double helix_margin(double feed, double fan, double height);

/* Refuses what helix_reconstruct would get wrong; `warning` is set where the end planes lack some views. */
bool helix_check(const Cone *cone, Readouts views, const Helix *helix, const char **warning, Error *error);

/* Both are false when memory runs out. */
bool cone_fdk(const Cone *cone, const Detector *detector, const Coverage *coverage, FbpFilter filter, float *image);
bool helix_reconstruct(const Cone *cone, const Detector *detector, const Helix *helix, FbpFilter filter, float *image);

/* The detector rows [first, end) of a view whose rays stay between the end planes while they cross the object. */
Span cone_rows_within(const Cone *cone, const Readout *view, double object_radius);

/* Data are [views][detector rows][cells], and zero outside those rows. Lives in the arena; NULL when memory runs out.
 */
Operator *cone_projector_create(const Cone *cone, Readouts views, double object_radius, Arena *arena);

/* What they share. */

ConeOptics cone_optics(const Cone *cone);
ConeView cone_view(const Cone *cone, const Readout *readout);

/* Of the angle between a ray and the plane of the source. */
float *cone_cosines(const Cone *cone, Arena *arena);

/* One view's line integrals [detector rows][cells], times `cosines`, and averaged over rows to the planes' thickness.
 * `work` has room for another view. */
void cone_read_view(const Cone *cone, const Detector *detector, int view, const float *cosines, float *out,
                    float *work);

/* from[rows][columns], whose rows are `from_stride` apart, to to[columns][rows]. */
void cone_transpose(const float *from, size_t rows, size_t columns, size_t from_stride, float *to, size_t to_stride);

/* Calls `fill` for each tile of image columns within the measured circle. It adds to sums[CONE_TILE^2][optics.depth],
 * and has `extra` floats of its thread's after those. */
bool cone_fill_tiles(const Cone *cone, size_t extra,
                     void (*fill)(const void *context, int column, int row, float *sums), const void *context,
                     float *image);
