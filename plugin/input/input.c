#include "plugin/input/input.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "plugin/input/mayo.h"
#include "plugin/input/mrd_file.h"
#include "plugin/input/mrd_stream.h"
#include "recon/files.h"

static bool read_file(const char *path, Intake *intake, Error *error) {
    size_t size;
    if (!file_size(path, &size, error))
        return false;
    int file = open(path, O_RDONLY | O_CLOEXEC);
    uint16_t first = 0;
    bool read = pread(file, &first, sizeof first, 0) == sizeof first && mrd_stream_starts_with(first)
                    ? mrd_stream_read(file, intake, error)
                    : mrd_file_read(path, intake, error);
    if (file >= 0)
        close(file);
    return read;
}

static bool read_any(const char *path, Intake *intake, Error *error) {
    struct stat status;
    if (strcmp(path, "-") == 0)
        return mrd_stream_read(STDIN_FILENO, intake, error);
    return (stat(path, &status) == 0 && S_ISDIR(status.st_mode) ? mayo_read : read_file)(path, intake, error);
}

static bool read_noise(const char *path, Intake *noise, Error *error) {
    return (read_any(path, noise, error) &&
            (noise->scan->noise.count || FAIL(error, "it has no noise readouts (flag 19)"))) ||
           FAIL_IN(error, "the noise scan %s", path);
}

Scan *input_read(const char *path, InputOptions options, Error *error) {
    Intake noise = {{NO_CORRECTIONS, .on_row = options.on_row, options.context}, .noise_only = true},
           intake = {.options = options};
    bool read = !options.noise_path || read_noise(options.noise_path, &noise, error);
    intake.noise = noise.scan;
    read = read && read_any(path, &intake, error);
    scan_free(noise.scan);
    if (options.on_row)
        options.on_row(options.context, true);
    if (read && scan_finish(intake.scan, error))
        return intake.scan;
    error_prefix(error, "%s", strcmp(path, "-") == 0 ? "standard input" : path);
    scan_free(intake.scan);
    return NULL;
}
