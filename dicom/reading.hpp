// What the readers of projections and of exports share.
#pragma once

#include <dcmtk/dcmdata/dctk.h>
#include <string>

#include "dicom/series.h"
#include "recon/arena.h"

namespace dicom {

// NULL where it is absent or empty.
DcmElement *find(DcmItem &data, Uint16 group, Uint16 number);

std::string raw_bytes(DcmElement *element);
std::string text_of(DcmElement *element);

std::string utf8(DcmDataset &data, const DcmTagKey &tag);
void read_study(DcmDataset &data, Arena *arena, Study &study);

bool looks_like_dicom(const char *path);

// Turns DCMTK's logging off. Always true.
bool silence();

} // namespace dicom
