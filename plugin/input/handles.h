/* What the readers of HDF5 files share. */
#pragma once

#include <hdf5.h>

static inline void hdf5_release(const hid_t *id) {
    if (*id >= 0)
        H5Idec_ref(*id);
}

#define OWNED __attribute__((cleanup(hdf5_release))) hid_t
