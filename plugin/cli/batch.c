#include <fcntl.h>
#include <math.h>
#include <omp.h>
#include <signal.h>
#include <stdio.h>
#include <sys/file.h>

#include "plugin/batch/summary.h"
#include "plugin/cli/commands.h"
#include "plugin/cli/process.h"
#include "plugin/cli/reconstruction.h"
#include "plugin/cli/workers.h"
#include "plugin/staging.h"
#include "recon/files.h"

/* Under a lock that ends with the process, in case another batch has come to the same scan. */
static int run_item(void *context, const Item *item, int threads) {
    Reconstruction job = *(Reconstruction *)context;
    Error error;
    if (!staging_check(item->output, (const char *[]){NULL}, true, &error))
        return process_fail(&error);
    SCRATCH(scratch);
    flock(open(path_join(&scratch, item->output, ".lock"), O_RDWR | O_CREAT | O_CLOEXEC, 0666), LOCK_EX);
    ItemStatus status = item_status(item);
    if (status.state == ITEM_DONE && !job.sampler.overwrite)
        return EXIT_DONE;
    job.folder.path = item->output;
    job.batch_mark = item_mark(item);
    job.sampler.threads = threads;
    job.sampler.overwrite |= !status.is_foreign;
    return reconstruction_run(&job, &BATCH_COMMAND, item->path);
}

static double number_of(const Option *option) {
    return option->integer ? *option->integer : option->number ? *option->number : option->flag && *option->flag;
}

enum { SHARED_OPTIONS = 1 + RECONSTRUCTION_OPTIONS - PACS_OPTIONS };

static void declare(Reconstruction *job, Option *table) {
    reconstruction_declare(job, table + 1);
    table[0] = parameters_option(&job->sampler.parameters, "metric");
    table[1].help = "where scans/, summary.csv and summary.html go";
}

/* The options that shape the output, and the files that they name. Those left at their defaults do not count, so that
 * a later version's new ones change nothing. */
static const char *describe_settings(const Reconstruction *job, const Option *options, Arena *arena) {
    Reconstruction plain;
    Option defaults[SHARED_OPTIONS + PACS_OPTIONS];
    declare(&plain, defaults);
    const char *text = "";
    for (int i = 0; text && i < SHARED_OPTIONS; i++) {
        const Option *option = &options[i];
        const char *value = option->text && option->text != &job->folder.path ? *option->text : NULL,
                   *stamp = inventory_stamp(value, arena);
        bool only_how = option->integer == &job->sampler.threads || option->flag == &job->sampler.overwrite ||
                        option->integer == &job->sampler.parameters.device;
        double number = number_of(option), usual = number_of(&defaults[i]);
        if (value)
            text = arena_print(arena, "%s %s=%s", text, option->name, *stamp ? stamp : value);
        else if (!only_how && number != usual && !(isnan(number) && isnan(usual)))
            text = arena_print(arena, "%s %s=%.17g", text, option->name, number);
        for (int k = 0; text && option->list && k < option->list->count; k++)
            text = arena_print(arena, "%s %s=%s", text, option->name, option->list->items[k]);
    }
    return text;
}

/* Or each scan would fail for the same cause. */
static bool check_files(const Reconstruction *job, Error *error) {
    const char *paths[] = {job->sampler.model_path, job->sampler.noise_path, job->sampler.parameters.perceptual};
    size_t size;
    for (int i = 0; i < COUNT(paths); i++)
        if (paths[i] && !file_size(paths[i], &size, error))
            return FAIL_IN(error, "%s", paths[i]);
    Calibration calibration = {0};
    bool sound = !job->calibration_path || calibration_read(job->calibration_path, &calibration, error);
    calibration_close(&calibration);
    return sound;
}

static bool run_batch(Reconstruction *job, Workers *workers, Inventory *inventory, Shard shard, Error *error) {
    const Item **due = NEW(&inventory->arena, const Item *, inventory->count);
    int count = 0, earlier = 0, scans = 0;
    for (const Item *item = inventory->items; due && item < inventory->items + inventory->count; item++)
        if (item->is_scan && shard_owns(shard, scans++)) {
            ItemStatus status = item_status(item);
            json_decref(status.report);
            due[count] = item;
            *(status.state == ITEM_DONE && !job->sampler.overwrite ? &earlier : &count) += 1;
        }
    if (!due || !scans)
        return due ? FAIL(error, "the folder holds no raw scans") : OUT_OF_MEMORY(error);
    dicom_warm_up();
    signal(SIGCHLD, SIG_DFL);
    if (!workers_run(workers, due, count, error) ||
        (!shard.count && !summary_write(inventory, job->folder.path, error)))
        return false;
    printf("%s: %d done, %d failed, %d done earlier%s\n", job->folder.path, count - workers->failed, workers->failed,
           earlier, shard.count ? "" : "; see summary.html");
    return true;
}

static int run(int argc, char **argv) {
    enum { OWN = 2 };
    Reconstruction job;
    const char *shard_text = NULL;
    int memory_mib = (int)(budget_shared_limit() >> 20);
    Option options[OWN + SHARED_OPTIONS + PACS_OPTIONS] = {
        shard_option(&shard_text),
        {"memory", "MIB", "for the scans at work together (default: three quarters of the machine's)",
         .integer = &memory_mib, .low = 1, .high = 1 << 30}};
    declare(&job, options + OWN);
    const char *folder = options_parse(&BATCH_COMMAND, options, OWN + SHARED_OPTIONS, argc, argv).items[0];
    Shard shard = shard_parse(&BATCH_COMMAND, shard_text);
    Error error;
    if (!parameters_goal(&job.sampler.parameters, job.calibration_path, &job.request.goal, &error))
        usage_error(&BATCH_COMMAND, "%s", error.message);
    job.certify = certification_of_scan;

    Inventory inventory = {0};
    Workers workers = {job.sampler.threads ? job.sampler.threads : omp_get_max_threads(), (size_t)memory_mib << 20,
                       run_item, .context = &job};
    const char *settings = describe_settings(&job, options + OWN, &inventory.arena);
    bool done = (settings || OUT_OF_MEMORY(&error)) && check_files(&job, &error) &&
                inventory_take(&inventory, folder, job.folder.path, settings, &error) &&
                run_batch(&job, &workers, &inventory, shard, &error);
    arena_free(&inventory.arena);
    return !done ? process_fail(&error) : workers.failed ? EXIT_FAILED : EXIT_DONE;
}

const Command BATCH_COMMAND = {
    "batch",
    "FOLDER -o DIR [options]",
    "Reconstructs every raw scan below FOLDER as recon would, and goes on past bad files. A second run does\n"
    "only what failed, or whose file or options changed.",
    "  conrecon batch scans -o study\n"
    "  conrecon batch scans -o study --shard 0/4\n",
    1,
    1,
    run};
