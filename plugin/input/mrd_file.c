#include "plugin/input/mrd_file.h"

#include <limits.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>

#include "plugin/input/tomography.h"
#include "recon/files.h"
#include "recon/vectors.h"

enum { BLOCK_ROWS = 32, MAX_ROWS = 1 << 26, METADATA_CACHE_BYTES = 1 << 18, SMALL_FILE_BYTES = 1 << 26 };

typedef struct {
    ISMRMRD_AcquisitionHeader head;
    hvl_t traj, data;
} Row;

typedef struct {
    const char *name;
    size_t offset;
    hid_t type;
    hsize_t count;
} Field;

/* HDF5 skips a member that the file lacks, which would leave a zero that looks like data. So the first `required`
 * must be there. */
static hid_t compound(hid_t stored, size_t size, const Field *fields, int count, int required, const char **missing) {
    hid_t type = H5Tcreate(H5T_COMPOUND, size);
    for (const Field *field = fields; field < fields + count; field++) {
        OWNED member = field->count > 1 ? H5Tarray_create2(field->type, 1, &field->count) : H5Tcopy(field->type);
        H5Tinsert(type, field->name, field->offset, member);
        if (field < fields + required && H5Tget_member_index(stored, field->name) < 0)
            *missing = field->name;
    }
    return type;
}

static hid_t member_type(hid_t type, const char *name) {
    return H5Tget_member_type(type, (unsigned)H5Tget_member_index(type, name));
}

static hid_t row_type(hid_t stored_row, const char **missing) {
#define COUNTER(name) {#name, offsetof(ISMRMRD_EncodingCounters, name), H5T_NATIVE_UINT16, 1}
#define HEAD(name, type, count) \
    { #name, offsetof(ISMRMRD_AcquisitionHeader, name), type, count }
    OWNED stored_head = member_type(stored_row, "head");
    OWNED stored_counters = member_type(stored_head, "idx");
    Field counters[] = {COUNTER(kspace_encode_step_1),
                        COUNTER(kspace_encode_step_2),
                        COUNTER(slice),
                        COUNTER(contrast),
                        COUNTER(phase),
                        COUNTER(repetition),
                        COUNTER(set),
                        COUNTER(average),
                        COUNTER(segment)};
    OWNED idx = compound(stored_counters, sizeof(ISMRMRD_EncodingCounters), counters, COUNT(counters), 7, missing);
    hid_t u16 = H5T_NATIVE_UINT16, u32 = H5T_NATIVE_UINT32, real = H5T_NATIVE_FLOAT;
    Field heads[] = {HEAD(flags, H5T_NATIVE_UINT64, 1),
                     HEAD(number_of_samples, u16, 1),
                     HEAD(active_channels, u16, 1),
                     HEAD(discard_pre, u16, 1),
                     HEAD(discard_post, u16, 1),
                     HEAD(center_sample, u16, 1),
                     HEAD(encoding_space_ref, u16, 1),
                     HEAD(sample_time_us, real, 1),
                     HEAD(position, real, 3),
                     HEAD(read_dir, real, 3),
                     HEAD(phase_dir, real, 3),
                     HEAD(idx, idx, 1),
                     HEAD(user_float, real, 8),
                     HEAD(scan_counter, u32, 1),
                     HEAD(measurement_uid, u32, 1),
                     HEAD(acquisition_time_stamp, u32, 1),
                     HEAD(physiology_time_stamp, u32, 3),
                     HEAD(trajectory_dimensions, u16, 1),
                     HEAD(slice_dir, real, 3),
                     HEAD(patient_table_position, real, 3)};
    OWNED head = compound(stored_head, sizeof(ISMRMRD_AcquisitionHeader), heads, COUNT(heads), 13, missing);
    OWNED data = H5Tvlen_create(real);
    Field row[] = {{"data", offsetof(Row, data), data, 1},
                   {"head", offsetof(Row, head), head, 1},
                   {"traj", offsetof(Row, traj), data, 1}};
    return compound(stored_row, sizeof(Row), row, COUNT(row), 2, missing);
#undef COUNTER
#undef HEAD
}

/* Variable-length values go to an arena, and cannot be much larger than the file that holds them. */
typedef struct {
    Arena arena;
    size_t allowance;
} Heap;

static void free_heap(Heap *heap) { arena_free(&heap->arena); }

static void *heap_allocate(size_t size, void *context) {
    Heap *heap = context;
    if (size > heap->allowance)
        return NULL;
    heap->allowance -= size;
    return arena_allocate(&heap->arena, size, 1);
}

static void heap_keep(void *pointer, void *context) { (void)pointer, (void)context; }

static bool read_range(hid_t dataset, hid_t type, hsize_t first, hsize_t count, Heap *heap, void *out) {
    OWNED transfer = H5Pcreate(H5P_DATASET_XFER);
    OWNED selection = H5Dget_space(dataset);
    OWNED target = H5Screate_simple(1, &count, NULL);
    size_t conversion_bytes = MAX(count * 1024, 2 * H5Tget_size(type)); /* HDF5 clears it on every read */
    return (H5Sget_simple_extent_npoints(selection) == 1 ||
            H5Sselect_hyperslab(selection, H5S_SELECT_SET, &first, NULL, &count, NULL) >= 0) &&
           H5Pset_vlen_mem_manager(transfer, heap_allocate, heap, heap_keep, NULL) >= 0 &&
           H5Pset_buffer(transfer, conversion_bytes, NULL, NULL) >= 0 &&
           H5Dread(dataset, type, target, selection, transfer, out) >= 0;
}

static hssize_t list_length(hid_t dataset) {
    OWNED space = H5Dget_space(dataset);
    return H5Sget_simple_extent_ndims(space) <= 1 ? H5Sget_simple_extent_npoints(space) : -1;
}

/* Of the file that holds it, which a link may have led to. */
static size_t file_bytes(hid_t dataset) {
    OWNED file = H5Iget_file_id(dataset);
    hsize_t bytes = 0;
    H5Fget_filesize(file, &bytes);
    return bytes;
}

static bool read_header(hid_t group, Intake *intake, Error *error) {
    OWNED dataset = H5Dopen2(group, "xml", H5P_DEFAULT);
    __attribute__((cleanup(free_heap))) Heap heap = {.allowance = file_bytes(dataset)};
    OWNED type = H5Dget_type(dataset);
    char *text = NULL;
    bool variable = H5Tis_variable_str(type) > 0;
    if (H5Tget_class(type) != H5T_STRING || list_length(dataset) != 1 ||
        !(variable || (text = heap_allocate(H5Tget_size(type) + 1, &heap))) ||
        !read_range(dataset, type, 0, 1, &heap, variable ? (void *)&text : text) || !text)
        return FAIL(error, "the XML header cannot be read: the file is damaged");
    return intake_header(intake, text, strlen(text), error);
}

static bool read_rows(hid_t dataset, Intake *intake, Error *error) {
    if (dataset < 0)
        return FAIL(error, "the file has a header but no readouts");
    const char *missing = NULL;
    OWNED stored = H5Dget_type(dataset);
    OWNED type = row_type(stored, &missing);
    hssize_t rows = list_length(dataset);
    if (missing || rows < 0)
        return FAIL(error, "the data are not a list of ISMRMRD acquisitions: they lack '%s'",
                    missing ? missing : "one dimension");
    if (rows > MAX_ROWS)
        return FAIL(error, "the file has more than %d rows", MAX_ROWS);
    size_t allowance = 4 * file_bytes(dataset);
    for (hssize_t first = 0; first < rows; first += BLOCK_ROWS) {
        __attribute__((cleanup(free_heap))) Heap heap = {.allowance = allowance};
        hssize_t count = MIN(rows - first, BLOCK_ROWS);
        Row *block = NEW(&heap.arena, Row, count);
        if (!block || !read_range(dataset, type, first, count, &heap, block))
            return FAIL(error, "rows %lld to %lld cannot be read: the file is damaged", (long long)first,
                        (long long)(first + count - 1));
        for (const Row *row = block; row < block + count; row++)
            if (!intake_row(intake, &(Acquisition){row->head, row->traj.p, row->data.p, row->traj.len, row->data.len},
                            error))
                return false;
    }
    return true;
}

typedef struct {
    char name[256];
    int count;
} Groups;

static bool is_scan(hid_t file, const char *name) {
    OWNED group = H5Gopen2(file, name, H5P_DEFAULT);
    return group >= 0 && H5Lexists(group, "xml", H5P_DEFAULT) > 0;
}

static herr_t note_group(hid_t file, const char *name, const H5L_info_t *link, void *context) {
    Groups *groups = context;
    if (link->type == H5L_TYPE_HARD && is_scan(file, name) && groups->count++ == 0)
        snprintf(groups->name, sizeof groups->name, "%s", name);
    return 0;
}

static bool find_group(hid_t file, const char *wanted, Groups *groups, Error *error) {
    snprintf(groups->name, sizeof groups->name, "%s", wanted ? wanted : "dataset");
    if (is_scan(file, groups->name))
        return true;
    if (wanted)
        return FAIL(error, "the file has no scan in the group '%.80s'", wanted);
    H5Lvisit(file, H5_INDEX_NAME, H5_ITER_INC, note_group, groups);
    if (groups->count > 1)
        return FAIL(error, "the file holds %d scans, the first in '%s'; choose one with --group", groups->count,
                    groups->name);
    return groups->count ||
           FAIL(error, "it is HDF5 but not ISMRMRD, Data Exchange or NXtomo: no group has an 'xml' header");
}

static void *image_allocate(size_t size, H5FD_file_image_op_t purpose, void *arena) {
    (void)purpose;
    return arena_allocate(arena, size, 1);
}

static herr_t image_keep(void *image, H5FD_file_image_op_t purpose, void *arena) {
    (void)image, (void)purpose, (void)arena;
    return 0;
}

static void *share_arena(void *arena) { return arena; }

static herr_t keep_arena(void *arena) {
    (void)arena;
    return 0;
}

/* With an `image`, the whole file is read into it at once, in place of three system calls a row. The arena's large
 * pages are what makes that copy cheap. */
static hid_t file_access(Arena *image) {
    hid_t access = H5Pcreate(H5P_FILE_ACCESS);
    H5Pset_file_locking(access, false, true);
    /* Each row's samples are an entry of this cache, and are read once. A small one stays in the processor's. */
    H5AC_cache_config_t cache = {.version = H5AC__CURR_CACHE_CONFIG_VERSION};
    H5Pget_mdc_config(access, &cache);
    cache.initial_size = cache.min_size = cache.max_size = METADATA_CACHE_BYTES;
    H5Pset_mdc_config(access, &cache);
    if (image) {
        H5Pset_fapl_core(access, 1, false);
        H5Pset_file_image_callbacks(access, &(H5FD_file_image_callbacks_t){.image_malloc = image_allocate,
                                                                           .image_free = image_keep,
                                                                           .udata_copy = share_arena,
                                                                           .udata_free = keep_arena,
                                                                           .udata = image});
    }
    return access;
}

/* A file in memory cannot follow links to others. */
static bool lies_in(hid_t dataset, const char *path) {
    char name[PATH_MAX];
    OWNED creation = H5Dget_create_plist(dataset);
    return H5Pget_layout(creation) == H5D_CHUNKED && H5Fget_name(dataset, name, sizeof name) > 0 &&
           strcmp(name, path) == 0;
}

static bool read_data(const char *path, const char *name, hid_t group, Intake *intake, Error *error) {
    SCRATCH(image);
    OWNED on_disk = H5Dopen2(group, "data", H5P_DEFAULT);
    if (file_bytes(on_disk) > SMALL_FILE_BYTES || !lies_in(on_disk, path))
        return read_rows(on_disk, intake, error);
    OWNED access = file_access(&image);
    OWNED file = H5Fopen(path, H5F_ACC_RDONLY, access);
    OWNED copy = H5Gopen2(file, name, H5P_DEFAULT);
    OWNED in_memory = H5Dopen2(copy, "data", H5P_DEFAULT);
    return read_rows(in_memory < 0 ? on_disk : in_memory, intake, error);
}

static bool read_file(const char *path, Intake *intake, Error *error) {
    size_t bytes;
    if (!file_size(path, &bytes, error))
        return false;
    OWNED access = file_access(NULL);
    OWNED file = H5Fopen(path, H5F_ACC_RDONLY, access);
    if (file < 0)
        return FAIL(error, H5Fis_hdf5(path) > 0 ? "the HDF5 file is truncated or damaged" : "it is not an HDF5 file");
    Groups groups = {0};
    bool is_tomography, read = tomography_read(file, intake, &is_tomography, error);
    if (is_tomography)
        return read;
    if (!find_group(file, intake->options.group, &groups, error))
        return false;
    OWNED group = H5Gopen2(file, groups.name, H5P_DEFAULT);
    return read_header(group, intake, error) && read_data(path, groups.name, group, intake, error);
}

bool mrd_file_read(const char *path, Intake *intake, Error *error) {
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER; /* HDF5 need not be built thread-safe */
    bool read;
    pthread_mutex_lock(&lock);
    H5E_BEGIN_TRY { read = read_file(path, intake, error); }
    H5E_END_TRY
    pthread_mutex_unlock(&lock);
    return read;
}
