#include "dicom/volume_reader.h"

#include <algorithm>
#include <cmath>
#include <filesystem>
#include <gdcmTrace.h>
#include <itkGDCMImageIO.h>
#include <itkImageFileReader.h>
#include <itkMetaDataObject.h>
#include <itkMetaImageIO.h>
#include <itkNiftiImageIO.h>
#include <itkPNGImageIO.h>
#include <stdexcept>

namespace {

using Image = itk::Image<float, 3>;
using Names = std::vector<std::string>;

constexpr double MAX_VOXELS = 1 << 30;
constexpr size_t NIFTI_HEADER_BYTES = 352;

// It has no geometry, and its colours become their luminance.
bool is_picture(const itk::ImageIOBase &io) { return dynamic_cast<const itk::PNGImageIO *>(&io); }

itk::ImageIOBase::Pointer open_format(const std::string &path) {
    for (const itk::ImageIOBase::Pointer &io : std::initializer_list<itk::ImageIOBase::Pointer>{
             itk::NiftiImageIO::New().GetPointer(), itk::MetaImageIO::New().GetPointer(),
             itk::PNGImageIO::New().GetPointer(), itk::GDCMImageIO::New().GetPointer()}) {
        if (!io->CanReadFile(path.c_str()))
            continue;
        io->SetFileName(path);
        io->ReadImageInformation();
        if (io->GetNumberOfComponents() != 1 && !is_picture(*io))
            throw std::runtime_error("colour and vector images are not supported");
        if (io->GetNumberOfDimensions() > 3 && io->GetDimensions(3) > 1)
            throw std::runtime_error("images of more than three dimensions are not supported");
        return io;
    }
    throw std::runtime_error("it is not a DICOM, NIfTI, MetaImage or PNG image");
}

Modality modality_of(const itk::ImageIOBase &io) {
    std::string modality;
    itk::ExposeMetaData(io.GetMetaDataDictionary(), "0008|0060", modality);
    return modality == "CT" ? MODALITY_CT : modality == "MR" ? MODALITY_MRI : MODALITY_UNKNOWN;
}

// Viewers expect an image axis to run to the patient's left, back or feet.
bool runs_backwards(const Image &image, unsigned axis) {
    const auto &direction = image.GetDirection();
    unsigned main = 0;
    for (unsigned i = 1; i < 3; i++)
        main = std::abs(direction[i][axis]) > std::abs(direction[main][axis]) ? i : main;
    return (direction[main][axis] < 0) != (main == 2);
}

void append_slices(const Image &image, Volume &volume) {
    bool flip[2] = {runs_backwards(image, 0), runs_backwards(image, 1)};
    for (long slice = 0; slice < static_cast<long>(image.GetLargestPossibleRegion().GetSize(2)); slice++) {
        auto index = [&](long column, long row) {
            return Image::IndexType{
                {flip[0] ? volume.columns - 1 - column : column, flip[1] ? volume.rows - 1 - row : row, slice}};
        };
        Frame &frame = volume.frames[volume.slices];
        Image::PointType corner;
        image.TransformIndexToPhysicalPoint(index(0, 0), corner);
        for (unsigned axis = 0; axis < 3; axis++) {
            frame.corner[axis] = corner[axis];
            frame.across[axis] = image.GetDirection()[axis][0] * (flip[0] ? -1 : 1);
            frame.down[axis] = image.GetDirection()[axis][1] * (flip[1] ? -1 : 1);
        }
        frame_set_normal(&frame);
        float *out = volume_slice(&volume, volume.slices++);
        for (long row = 0; row < volume.rows; row++)
            for (long column = 0; column < volume.columns; column++)
                *out++ = image.GetPixel(index(column, row));
    }
}

// File by file, so that each slice keeps its own position where a series is unevenly spaced.
void read(const Names &names, Arena *arena, Volume &volume) {
    if (!std::filesystem::exists(names[0]))
        throw std::runtime_error("No such file or directory");
    Image::SizeType first{};
    for (const std::string &name : names) {
        auto reader = itk::ImageFileReader<Image>::New();
        auto io = open_format(name);
        reader->SetImageIO(io);
        reader->SetFileName(name);
        reader->UpdateOutputInformation();
        const Image &image = *reader->GetOutput();
        Image::SizeType size = image.GetLargestPossibleRegion().GetSize();
        if (&name == names.data()) {
            first = size;
            size_t slices = size[2] * names.size();
            if (static_cast<double>(size[0]) * static_cast<double>(size[1]) * static_cast<double>(slices) > MAX_VOXELS)
                throw std::runtime_error("it has more than 2^30 voxels");
            volume = {modality_of(*io),
                      static_cast<int>(size[0]),
                      static_cast<int>(size[1]),
                      0,
                      {image.GetSpacing()[0], image.GetSpacing()[1]},
                      image.GetSpacing()[2],
                      NEW(arena, Frame, slices),
                      NEW(arena, float, size[0] * size[1] * slices),
                      is_picture(*io),
                      false};
            std::string thickness;
            if (itk::ExposeMetaData(io->GetMetaDataDictionary(), "0018|0050", thickness) && !thickness.empty())
                volume.thickness = std::strtod(thickness.c_str(), nullptr);
        }
        if (arena->failed)
            throw std::bad_alloc();
        if (size != first)
            throw std::runtime_error("the images of the series differ in size");
        reader->Update();
        append_slices(image, volume);
    }
}

void write(const char *path, const Volume &volume, int depth, const char *note) {
    const Frame &frame = *volume.frames;
    auto io = itk::NiftiImageIO::New();
    unsigned axes = volume.slices > depth ? 4 : 3;
    double step = depth > 1 ? dot3(volume.frames[1].corner, frame.normal) - dot3(frame.corner, frame.normal) : 0;
    double sign = step < 0 ? -1 : 1, spacing[] = {volume.pixel[0], volume.pixel[1],
                                                  step != 0              ? sign * step
                                                  : volume.thickness > 0 ? volume.thickness
                                                                         : 1,
                                                  1};
    int lengths[] = {volume.columns, volume.rows, depth, volume.slices / depth};
    const double *directions[] = {frame.across, frame.down, frame.normal};
    itk::ImageIORegion region(axes);
    io->SetNumberOfDimensions(axes);
    for (unsigned axis = 0; axis < axes; axis++) {
        std::vector<double> direction(axes, 0);
        for (unsigned i = 0; i < axes; i++)
            direction[i] = axis < 3 && i < 3 ? directions[axis][i] * (axis == 2 ? sign : 1) : axis == i;
        io->SetDimensions(axis, lengths[axis]);
        io->SetSpacing(axis, spacing[axis]);
        io->SetOrigin(axis, axis < 3 ? frame.corner[axis] : 0);
        io->SetDirection(axis, direction);
        region.SetSize(axis, lengths[axis]);
    }
    itk::EncapsulateMetaData<std::string>(io->GetMetaDataDictionary(), "ITK_FileNotes", note);
    io->SetPixelTypeInfo(volume.values);
    io->SetIORegion(region);
    io->SetFileName(path);
    io->Write(volume.values);
    // ITK does not notice a full disk.
    if (!std::filesystem::exists(path) ||
        std::filesystem::file_size(path) <
            volume.slices * volume_slice_size(&volume) * sizeof(float) + NIFTI_HEADER_BYTES)
        throw std::runtime_error("it could not be written whole");
}

template <typename Work> bool attempt(const char *path, Error *error, Work work) {
    try {
        itk::Object::GlobalWarningDisplayOff();
        gdcm::Trace::WarningOff();
        work();
        return true;
    } catch (const itk::ExceptionObject &failure) {
        return FAIL(error, "%s: %s", path, failure.GetDescription());
    } catch (const std::exception &failure) {
        return FAIL(error, "%s: %s", path, failure.what());
    }
}

} // namespace

bool volume_read(const char *const *paths, int count, Arena *arena, Volume *volume, Error *error) {
    return attempt(*paths, error, [&] { read(Names(paths, paths + count), arena, *volume); });
}

bool volume_write(const char *path, const Volume *volume, int depth, const char *note, Error *error) {
    return attempt(path, error, [&] { write(path, *volume, depth, note); });
}
