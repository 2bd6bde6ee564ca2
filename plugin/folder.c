#include "plugin/folder.h"

#include <errno.h>
#include <fcntl.h>
#include <omp.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "plugin/plot.h"
#include "plugin/preview.h"
#include "plugin/staging.h"

/* The report comes last, so a folder that has one is complete. */
static const char *const ENTRIES[] = {"series-1",   "series-2",    "series-3",    "preview.png",
                                      "rounds.svg", FOR_PACS_MARK, "report.json", NULL};

bool folder_check(Folder folder, Error *error) { return staging_check(folder.path, ENTRIES, folder.overwrite, error); }

static bool write_report(const char *path, const Output *output, Error *error) {
    json_object_set_new(output->report, "seconds", json_real(omp_get_wtime() - output->started));
    return json_dump_file(output->report, path, REPORT_JSON_FLAGS) == 0 ||
           FAIL(error, "cannot write the report: %s", strerror(errno));
}

static bool write_mark(const char *path, Error *error) {
    int file = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0666);
    return (file >= 0 && close(file) == 0) || FAIL(error, "cannot mark the output for the PACS: %s", strerror(errno));
}

static bool write_entries(const char *root, const Output *output, bool for_pacs, Error *error) {
    SCRATCH(scratch);
    for (const Series *series = output->series; series < output->series + output->series_count; series++) {
        const char *path = arena_print(&scratch, "%s/series-%d", root, series->number);
        if (!path || mkdir(path, 0777))
            return FAIL(error, "cannot write series %d: %s", series->number, strerror(errno));
        if (!dicom_write_series(path, &output->study, series, error))
            return false;
    }
    return preview_write(path_join(&scratch, root, "preview.png"), output->series, output->series_count, error) &&
           (!output->round_count || plot_write(path_join(&scratch, root, "rounds.svg"), output, error)) &&
           (!for_pacs || write_mark(path_join(&scratch, root, FOR_PACS_MARK), error)) &&
           write_report(path_join(&scratch, root, "report.json"), output, error);
}

bool folder_write(Folder folder, const Output *output, Error *error) {
    Staging staging;
    bool written = staging_open(&staging, folder.path, error) &&
                   write_entries(staging.hidden, output, folder.for_pacs, error) &&
                   staging_commit(&staging, ENTRIES, folder.overwrite, folder.for_pacs, error);
    staging_close(&staging);
    return written;
}

bool folder_write_inside(Folder folder, const char *name, const Output *output, Error *error) {
    Staging staging;
    bool opened = staging_open(&staging, folder.path, error);
    const char *root = opened ? staging_path(&staging, name) : NULL;
    bool written = opened && (mkdir(root, 0777) == 0 || FAIL(error, "cannot write the output: %s", strerror(errno))) &&
                   write_entries(root, output, folder.for_pacs, error) &&
                   staging_commit(&staging, (const char *[]){name, NULL}, false, true, error);
    staging_close(&staging);
    return written;
}
