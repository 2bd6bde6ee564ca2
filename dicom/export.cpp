#include "dicom/export.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <filesystem>
#include <map>
#include <set>

#include "dicom/reading.hpp"
#include "dicom/text.hpp"

namespace {

namespace fs = std::filesystem;

constexpr long MAX_FRAMES = 65535;

struct File {
    double depth;
    long instance;
    std::string path;
    std::vector<SourceImage> frames;
};

struct Group {
    ExportSeries series;
    long number;
    std::array<double, 6> orientation;
    std::vector<File> files;
};

// A multi-frame file keeps these in sequences.
std::string value(DcmItem &data, const DcmTagKey &tag, bool nested = false) {
    OFString text;
    data.findAndGetOFStringArray(tag, text, nested);
    return {text.data(), text.size()};
}

double number(DcmItem &data, const DcmTagKey &tag, unsigned index) {
    double found = 0;
    return data.findAndGetFloat64(tag, found, index, true).good() && std::isfinite(found) ? found : 0;
}

long whole(DcmItem &data, const DcmTagKey &tag) { return std::strtol(value(data, tag).c_str(), nullptr, 10); }

class Sorter {
  public:
    explicit Sorter(Arena *arena) : arena(arena) {}

    void add(const fs::path &path) {
        DcmFileFormat file;
        bool sound = file.loadFile(path.c_str()).good();
        DcmDataset &data = *file.getDataset();
        if (value(data, DCM_SeriesInstanceUID).empty() || (sound && !data.tagExists(DCM_PixelData))) {
            unreadable += !sound && dicom::looks_like_dicom(path.c_str());
            return;
        }
        std::string uid = value(data, DCM_SOPInstanceUID);
        if (!sound) {
            damaged[value(data, DCM_SeriesInstanceUID)] = path.filename();
        } else if (!seen.insert(uid + value(data, DCM_ImagePositionPatient) + value(data, DCM_SeriesInstanceUID))
                        .second) {
            return;
        }
        Group &group = group_of(data);
        group.files.push_back(describe(data, path, group));
    }

    Export finish() {
        std::vector<Group *> order;
        for (auto &[key, alike] : groups)
            for (Group &group : alike)
                order.push_back(&group);
        std::stable_sort(order.begin(), order.end(), [](const Group *a, const Group *b) {
            auto key = [](const Group *group) {
                return std::tuple(std::string_view(group->series.study.patient_id),
                                  std::string_view(group->series.study.uid), group->number, ~group->files.size());
            };
            return key(a) < key(b);
        });
        Export found = {NEW(arena, ExportSeries, order.size()), 0, unreadable};
        std::map<long, int> uses;
        for (Group *group : order) {
            int use = ++uses[group->number];
            group->series.label = keep(std::to_string(group->number) + (use > 1 ? "." + std::to_string(use) : ""));
            list_files(*group);
            if (arena->failed)
                throw std::bad_alloc();
            found.series[found.count++] = group->series;
        }
        return found;
    }

  private:
    Arena *arena;
    std::map<std::string, std::vector<Group>> groups;
    std::map<std::string, std::string> damaged; // a file of each such series
    std::set<std::string> seen;
    int unreadable = 0;

    const char *keep(const std::string &text) {
        const char *copy = arena_print(arena, "%s", text.c_str());
        return copy ? copy : throw std::bad_alloc();
    }

    Group &group_of(DcmDataset &data) {
        std::array<double, 6> orientation{};
        for (unsigned i = 0; i < 6; i++)
            orientation[i] = number(data, DCM_ImageOrientationPatient, i);
        bool localiser = value(data, DCM_ImageType).find("LOCALIZER") != std::string::npos;
        std::string key = value(data, DCM_SeriesInstanceUID) + (localiser ? "L" : "");
        for (const DcmTagKey &tag : {DCM_Rows, DCM_Columns, DCM_EchoNumbers})
            key += " " + value(data, tag);
        key += " " + std::to_string(std::round(1e3 * number(data, DCM_PixelSpacing, 0)));
        auto near = [](double a, double b) { return std::abs(a - b) < 0.01; };
        for (Group &group : groups[key])
            if (std::equal(orientation.begin(), orientation.end(), group.orientation.begin(), near))
                return group;
        ExportSeries series{};
        dicom::read_study(data, arena, series.study);
        std::string modality = value(data, DCM_Modality);
        series.uid = keep(value(data, DCM_SeriesInstanceUID));
        series.description = keep(dicom::text(dicom::utf8(data, DCM_SeriesDescription).c_str(), 64));
        series.modality = modality == "CT" ? MODALITY_CT : modality == "MR" ? MODALITY_MRI : MODALITY_UNKNOWN;
        series.is_localiser = localiser;
        series.lacks_lengths = !(number(data, DCM_PixelSpacing, 0) > 0);
        if (modality.rfind("RT", 0) == 0 || modality == "SEG")
            series.flaw = "it is a dose or a segmentation, not an image";
        series.columns = static_cast<int>(whole(data, DCM_Columns));
        series.rows = static_cast<int>(whole(data, DCM_Rows));
        return groups[key].emplace_back(Group{series, whole(data, DCM_SeriesNumber), orientation, {}});
    }

    File describe(DcmDataset &data, const fs::path &path, Group &group) {
        File file{0, whole(data, DCM_InstanceNumber), path, {}};
        SourceImage image{keep(value(data, DCM_SOPClassUID)), keep(value(data, DCM_SOPInstanceUID)), 0, false, {}};
        std::set<std::string> scales;
        long frames = std::clamp(whole(data, DCM_NumberOfFrames), 1L, MAX_FRAMES);
        for (long frame = 0; frame < frames; frame++) {
            DcmItem *own = nullptr;
            data.findAndGetSequenceItem(DCM_PerFrameFunctionalGroupsSequence, own, frame);
            image.frame = frames > 1 ? static_cast<int>(frame + 1) : 0;
            image.has_position = own && own->tagExists(DCM_ImagePositionPatient, true);
            for (unsigned axis = 0; axis < 3; axis++)
                image.position[axis] = number(image.has_position ? *own : data, DCM_ImagePositionPatient, axis);
            for (const DcmTagKey &tag : {DCM_RescaleSlope, DCM_RescaleIntercept, DCM_ImageOrientationPatient})
                scales.insert(tag.toString() + (own ? value(*own, tag, true) : ""));
            file.frames.push_back(image);
        }
        if (scales.size() > 3)
            group.series.flaw = "the frames of a file differ in their rescale or orientation, which is not supported";
        Frame plane{};
        std::copy_n(group.orientation.begin(), 3, plane.across);
        std::copy_n(group.orientation.begin() + 3, 3, plane.down);
        frame_set_normal(&plane);
        file.depth = dot3(plane.normal, file.frames[0].position);
        return file;
    }

    void list_files(Group &group) {
        ExportSeries &series = group.series;
        std::sort(group.files.begin(), group.files.end(), [](const File &a, const File &b) {
            return std::tie(a.depth, a.instance, a.path) < std::tie(b.depth, b.instance, b.path);
        });
        std::vector<const char *> files;
        std::vector<SourceImage> sources;
        for (const File &file : group.files) {
            files.push_back(keep(file.path));
            sources.insert(sources.end(), file.frames.begin(), file.frames.end());
        }
        series.file_count = static_cast<int>(files.size());
        series.slices = static_cast<int>(sources.size());
        series.files = static_cast<const char **>(arena_copy(arena, files.data(), files.size(), sizeof(const char *)));
        series.sources =
            static_cast<SourceImage *>(arena_copy(arena, sources.data(), sources.size(), sizeof(SourceImage)));
        if (damaged.count(series.uid))
            series.flaw = keep("its file " + damaged[series.uid] + " is damaged");
    }
};

} // namespace

bool dicom_sort_export(const char *path, Arena *arena, Export *found, Error *error) {
    try {
        dicom::silence();
        Sorter sorter(arena);
        fs::path root = fs::path(path).filename() == "DICOMDIR" ? fs::absolute(path).parent_path() : fs::path(path);
        std::set<fs::path> files;
        if (fs::is_directory(root))
            for (const auto &entry : fs::recursive_directory_iterator(root))
                files.insert(entry.path());
        for (const fs::path &file : fs::is_directory(root) ? files : std::set{root})
            if (fs::is_regular_file(file))
                sorter.add(file);
        *found = sorter.finish();
        return true;
    } catch (const std::exception &failure) {
        return FAIL(error, "%s: %s", path, failure.what());
    }
}
