#include "plugin/input/input.h"

#include <fcntl.h>
#include <string.h>
#include <unistd.h>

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

Scan *input_read(const char *path, Recording *recording, Error *error) {
    Intake intake = {.recording = recording};
    bool piped = strcmp(path, "-") == 0;
    if ((piped ? mrd_stream_read(STDIN_FILENO, &intake, error) : read_file(path, &intake, error)) &&
        scan_finish(intake.scan, error))
        return intake.scan;
    error_prefix(error, "%s", piped ? "standard input" : path);
    scan_free(intake.scan);
    return NULL;
}
