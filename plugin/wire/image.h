/* Pictures as MRD images, with the attributes that scanners expect. */
#pragma once

#include "plugin/live.h"
#include "plugin/wire/message.h"

/* Of one scan. Zero it, then set the first two. */
typedef struct {
    bool integers;   /* 16-bit, as a scanner takes them; otherwise floats in DICOM's units */
    int bits;        /* that the integers of an MRI image may fill */
    double gains[2]; /* for images, and for spreads: MRI's units are arbitrary, so the first image sets them */
} ImageFormat;

/* The image points into the arena and the picture. False when memory runs out. */
bool image_describe(const Picture *picture, ImageFormat *format, Arena *arena, ISMRMRD_Image *image);

bool image_send(Channel *channel, const Picture *picture, ImageFormat *format);

/* Of an image that image_send made with floats: its series, with texts in the arena, and its pixels in the message. */
bool image_parse(const Message *message, const Volume *grid, Arena *arena, Series *series, const void **pixels,
                 Error *error);
