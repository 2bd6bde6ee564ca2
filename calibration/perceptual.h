/* Perceptual distances, from the outputs of a feature network: LPIPS (Zhang et al. 2018), DISTS (Ding et al. 2020), or
 * either's formula on another network. training/perceptual.py writes the files. */
#pragma once

#include "recon/graph.h"

typedef struct {
    Graph *graph;
    const char *name;   /* what the file calls its metric */
    bool by_statistics; /* DISTS's formula; otherwise LPIPS's */
    float *weights;
    int weight_count;
} Perceptual;

/* Immutable, so threads share it. */
Perceptual *perceptual_load(const char *path, Error *error);
void perceptual_free(Perceptual *self);

/* Both images are [rows][columns], and are cut to between 0 and the peak. */
bool perceptual_distance(const Perceptual *self, int rows, int columns, const float *image, const float *other,
                         double peak, double *distance, Error *error);
