#include "plugin/folder.h"

#include <ctype.h>
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <omp.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "plugin/page.h"
#include "plugin/plot.h"
#include "plugin/preview.h"
#include "plugin/staging.h"
#include "recon/vectors.h"

static int is_series(const struct dirent *entry) {
    const char *number = entry->d_name + strlen("series-");
    return strncmp(entry->d_name, "series-", strlen("series-")) == 0 && isdigit(*number) &&
           (!number[strspn(number, "0123456789")] || strcmp(number + strspn(number, "0123456789"), NIFTI_SUFFIX) == 0);
}

/* The output's series, if it is given; those of an earlier run; and last the report, so that a folder which has one is
 * complete. NULL when memory runs out. */
static const char **list_entries(const char *path, const Output *output, Arena *arena) {
    static const char *const REST[] = {"preview.png", "components.png", "rounds.svg",  MRD_IMAGES,
                                       "report.html", FOR_PACS_MARK,    "report.json", NULL};
    struct dirent **old = NULL;
    int found = scandir(path, &old, is_series, versionsort), own = output ? 2 * output->series_count : 0, count = 0;
    const char **names = NEW(arena, const char *, own + MAX(found, 0) + COUNT(REST));
    for (; names && count < own; count++)
        names[count] =
            arena_print(arena, "series-%d%s", output->series[count / 2].number, count % 2 ? NIFTI_SUFFIX : "");
    for (int i = 0; i < found; i++) {
        if (names)
            names[count++] = arena_print(arena, "%s", old[i]->d_name);
        free(old[i]);
    }
    free(old);
    if (names)
        memcpy(names + count, REST, sizeof REST);
    return arena->failed ? NULL : names;
}

bool folder_check(Folder folder, Error *error) {
    SCRATCH(scratch);
    const char **entries = list_entries(folder.path, NULL, &scratch);
    return entries ? staging_check(folder.path, entries, folder.overwrite, error) : OUT_OF_MEMORY(error);
}

static bool write_report(const char *path, const Output *output, Error *error) {
    json_object_set_new(output->report, "seconds", json_real(omp_get_wtime() - output->started));
    return json_dump_file(output->report, path, REPORT_JSON_FLAGS) == 0 ||
           FAIL(error, "cannot write the report: %s", strerror(errno));
}

static bool write_mark(const char *path, Error *error) {
    int file = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0666);
    return (file >= 0 && close(file) == 0) || FAIL(error, "cannot mark the output for the PACS: %s", strerror(errno));
}

static bool write_series(const char *root, const Output *output, Error *error) {
    SCRATCH(scratch);
    for (const Series *series = output->series; series < output->series + output->series_count; series++) {
        const char *path = arena_print(&scratch, "%s/series-%d", root, series->number);
        if (!path || mkdir(path, 0777))
            return FAIL(error, "cannot write series %d: %s", series->number, strerror(errno));
        if (!dicom_write_series(path, &output->study, series, error))
            return false;
    }
    return true;
}

static bool write_pictures(const char *root, const Output *output, bool identifies, Error *error) {
    SCRATCH(scratch);
    int shown = 0, components = 0; /* of the first stack */
    for (int kind = 0; kind < SERIES_OF_ANY; kind++)
        *(kind + 1 < SERIES_OF_COMPONENT ? &shown : &components) += output->whole[kind].volume != NULL;
    const char *plot = output->round_count ? path_join(&scratch, root, "rounds.svg") : NULL;
    return preview_write(path_join(&scratch, root, "preview.png"), output->series, shown, error) &&
           (!components || preview_write_components(path_join(&scratch, root, "components.png"), output->series + 1,
                                                    output->series + shown, components, error)) &&
           (!plot || plot_write(plot, output, error)) &&
           page_write(path_join(&scratch, root, "report.html"), output, plot, identifies, error);
}

static bool write_entries(const char *root, const Output *output, const Folder *folder, Error *error) {
    SCRATCH(scratch);
    if (folder->add_formats && !folder->add_formats(root, folder, output, error))
        return false;
    Error other;
    bool series = false, pictures = false;
#pragma omp parallel sections
    {
        series = write_series(root, output, error);
#pragma omp section
        pictures = write_pictures(root, output, folder->identifies, &other);
    }
    return series && (pictures || FAIL(error, "%s", other.message)) &&
           (!folder->for_pacs || write_mark(path_join(&scratch, root, FOR_PACS_MARK), error)) &&
           write_report(path_join(&scratch, root, "report.json"), output, error);
}

bool folder_write(Folder folder, const Output *output, Error *error) {
    Staging staging;
    const char **entries = NULL;
    bool written = staging_open(&staging, folder.path, error) &&
                   write_entries(staging.hidden, output, &folder, error) &&
                   ((entries = list_entries(folder.path, output, &staging.arena)) || OUT_OF_MEMORY(error)) &&
                   staging_commit(&staging, entries, folder.overwrite, folder.for_pacs, error);
    staging_close(&staging);
    return written;
}

bool folder_write_inside(Folder folder, const char *name, const Output *output, Error *error) {
    Staging staging;
    bool opened = staging_open(&staging, folder.path, error);
    const char *root = opened ? staging_path(&staging, name) : NULL;
    bool written = opened && (mkdir(root, 0777) == 0 || FAIL(error, "cannot write the output: %s", strerror(errno))) &&
                   write_entries(root, output, &folder, error) &&
                   staging_commit(&staging, (const char *[]){name, NULL}, false, true, error);
    staging_close(&staging);
    return written;
}
