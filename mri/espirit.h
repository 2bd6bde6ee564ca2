/* Coil maps by ESPIRiT (Uecker et al. 2014). training/mri_twin.py is the twin. */
#pragma once

#include "mri/centre.h"

enum { ESPIRIT_MIN_LINES = 6 };

/* maps[rows][coils][columns] have unit norm at every pixel and carry the object's smooth phase, so that the image is
 * nearly real. They are not cropped to the object. `noise` is that of one sample. False when memory runs out. */
bool espirit_maps(const Centre *centre, float noise, Complex *maps);
