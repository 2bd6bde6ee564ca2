/* Which slices of an arriving scan can be reconstructed already, and what became of them. A result is used again only
 * if its slice has gained no readout since, so working early never changes an image. */
#pragma once

#include "plugin/session.h"

typedef struct Early Early;

/* `show` gets each direct image once it is believed final, and again if that proves wrong. */
Early *early_create(void (*show)(void *context, const Result *result, int slice, bool by_grappa), void *context);
void early_free(Early *early);

/* For Settings.hooks. */
const SliceHooks *early_hooks(Early *early);

/* Due before early_next, and before a run with the hooks. `closed` says that no more readouts will come. False when
 * memory runs out. */
bool early_track(Early *early, const Scan *scan, bool closed);

/* A snapshot of the slices to reconstruct next, or NULL. `direct_only` may be set by the caller, and is set where
 * direct images would otherwise wait. Of a closed scan, only such slices are given: the rest is for its final run. */
Scan *early_next(Early *early, const Scan *scan, int threads, bool *direct_only);
