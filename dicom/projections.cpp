#include "dicom/projections.h"

#include <cmath>
#include <cstring>
#include <stdexcept>
#include <string>

#include "dicom/reading.hpp"
#include "recon/numbers.h"

using namespace dicom;

namespace {

constexpr int MAX_PIXELS = 4096;

template <typename Stored>
double number(DcmItem &data, Uint16 group, Uint16 tag, const char *required = nullptr, unsigned index = 0) {
    DcmElement *element = find(data, group, tag);
    std::string bytes = element && !element->isaString() ? raw_bytes(element) : "";
    OFString text;
    double value = NAN;
    Stored stored{};
    if (bytes.size() >= (index + 1) * sizeof stored)
        value = *static_cast<Stored *>(std::memcpy(&stored, bytes.data() + index * sizeof stored, sizeof stored));
    else if (element && bytes.empty() && element->getOFString(text, index).good() && number_parse(text.c_str(), &value))
        value = static_cast<Stored>(std::fmin(std::fabs(value), 1e9)) * (value < 0 ? -1.0 : 1.0);
    if (required && !std::isfinite(value)) {
        char message[128];
        std::snprintf(message, sizeof message, "it is not a DICOM-CT-PD projection: it lacks the %s (%04X,%04X)",
                      required, group, tag);
        throw std::runtime_error(message);
    }
    return std::isfinite(value) ? value : 0;
}

void read_geometry(DcmItem &data, Projection &out) {
    out.angle = number<float>(data, 0x7031, 0x1001, "angular position");
    out.z = number<float>(data, 0x7031, 0x1002, "axial position");
    out.source_to_axis = number<float>(data, 0x7031, 0x1003, "radial distance");
    out.source_to_detector = number<float>(data, 0x7031, 0x1031, "detector distance");
    out.centre = number<float>(data, 0x7031, 0x1033, "central element");
    out.centre_row = number<float>(data, 0x7031, 0x1033, "central element", 1);
    out.pitch = number<float>(data, 0x7029, 0x1002, "transverse spacing");
    out.row_pitch = number<float>(data, 0x7029, 0x1006, "axial spacing");
    out.rows = static_cast<int>(number<Uint16>(data, 0x7029, 0x1010, "number of rows"));
    out.cells = static_cast<int>(number<Uint16>(data, 0x7029, 0x1011, "number of columns"));
    out.angular_shift = number<float>(data, 0x7033, 0x100B);
    out.axial_shift = number<float>(data, 0x7033, 0x100C);
    out.radial_shift = number<float>(data, 0x7033, 0x100D);
    std::string shape = text_of(find(data, 0x7029, 0x100B));
    out.is_arc = shape == "CYLINDRICAL";
    if (!number_parse(text_of(find(data, 0x7041, 0x1001)).c_str(), &out.mu_water))
        out.mu_water = 0;
    if (!out.is_arc && shape != "FLAT")
        throw std::runtime_error("the detector's shape (7029,100B) must be CYLINDRICAL or FLAT");
    if (number<Uint16>(data, 0x7033, 0x1061) > 1)
        throw std::runtime_error("scans with two sources are not supported");
    if (text_of(find(data, 0x7039, 0x1009)) == "NO")
        throw std::runtime_error("its values are not logarithms (7039,1009), and the format has no flat field");
    if (out.rows < 1 || out.cells < 1 || out.rows > MAX_PIXELS || out.cells > MAX_PIXELS ||
        !(std::fmin(std::fmin(out.pitch, out.row_pitch), std::fmin(out.source_to_axis, out.source_to_detector)) > 0))
        throw std::runtime_error("its detector's size, spacing or distances cannot be right");
}

// The public data have one detector column in each row of the image. The other way round is taken too.
void read_values(DcmDataset &data, Arena *arena, Projection &out) {
    const Uint16 *stored = nullptr;
    unsigned long count = 0;
    Uint16 height = 0, is_signed = 0;
    double slope = 1, intercept = 0;
    size_t rows = out.rows, cells = out.cells;
    if (data.findAndGetUint16Array(DCM_PixelData, stored, &count).bad() || !stored || count != rows * cells ||
        data.findAndGetUint16(DCM_Rows, height).bad() || (height != cells && height != rows))
        throw std::runtime_error("its pixels are compressed, or are not one 16-bit value for each detector element");
    if (data.findAndGetFloat64(DCM_RescaleSlope, slope).bad() ||
        data.findAndGetFloat64(DCM_RescaleIntercept, intercept).bad())
        throw std::runtime_error("it lacks RescaleSlope or RescaleIntercept");
    data.findAndGetUint16(DCM_PixelRepresentation, is_signed);
    out.values = NEW(arena, float, count);
    for (size_t row = 0; out.values && row < rows; row++)
        for (size_t cell = 0; cell < cells; cell++) {
            Uint16 value = stored[height == cells ? cell * rows + row : row * cells + cell];
            out.values[row * cells + cell] =
                static_cast<float>(slope * (is_signed ? static_cast<Sint16>(value) : value) + intercept);
        }
}

} // namespace

ProjectionFile dicom_read_projection(const char *path, bool with_values, Arena *arena, Projection *projection,
                                     Error *error) {
    try {
        DcmFileFormat file;
        if (!silence() || (!with_values && !looks_like_dicom(path)))
            return FILE_OTHER;
        if (file.loadFile(path).bad())
            throw std::runtime_error("the DICOM file is damaged");
        *projection = Projection{};
        projection->series = arena_print(arena, "%s", text_of(find(*file.getDataset(), 0x0020, 0x000E)).c_str());
        read_geometry(*file.getDataset(), *projection);
        with_values ? read_values(*file.getDataset(), arena, *projection)
                    : read_study(*file.getDataset(), arena, projection->study);
        if (arena->failed)
            throw std::bad_alloc();
        return FILE_PROJECTION;
    } catch (const std::exception &failure) {
        error_set(error, "%s", failure.what());
        return FILE_REFUSED;
    }
}

bool dicom_is_other_than_projection(const char *path) {
    DcmFileFormat file;
    return silence() && file.loadFile(path).good() && !find(*file.getDataset(), 0x7031, 0x1001);
}
