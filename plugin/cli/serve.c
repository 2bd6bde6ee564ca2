#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "plugin/budget.h"
#include "plugin/cli/commands.h"
#include "plugin/cli/pacs_options.h"
#include "plugin/cli/process.h"
#include "plugin/parameters.h"
#include "plugin/sample_store.h"
#include "plugin/server/server.h"
#include "plugin/wire/address.h"
#include "recon/vectors.h"

__attribute__((format(printf, 1, 2))) static void write_log(const char *format, ...) {
    char stamp[32], line[1024];
    strftime(stamp, sizeof stamp, "%FT%TZ", gmtime_r(&(time_t){time(NULL)}, &(struct tm){0}));
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);
    fprintf(stderr, "%s %s\n", stamp, line);
}

static bool load_models(const TextList *paths, Models *models, Error *error) {
    for (int i = 0; i < paths->count; i++)
        if (!models_load_file(models, paths->items[i], error))
            return false;
    return models_complete(models, NULL, error);
}

static int run(int argc, char **argv) {
    SCRATCH(scratch);
    ServerSettings settings = {.max_connections = 64, .idle_seconds = 600, .log = write_log};
    PacsOptions pacs;
    TextList models = {0};
    const char *host = "127.0.0.1";
    int port = 9002, memory_mib = (int)(budget_shared_limit() / 3 * 2 >> 20);
    Parameters own = parameters_default();
    Option options[11 + PACS_OPTIONS] = {
        {"port", "N", "(default 9002; 0 for any free one)", .integer = &port, .high = 65535},
        {"bind", "ADDRESS", "(default 127.0.0.1; 0.0.0.0 lets every host in)", .text = &host},
        {"output", "DIR", "also write DICOM, and keep the raw data of unfinished scans", .text = &settings.output},
        {"calibrations", "DIR", "from which clients choose by name (default: the shipped models' folder)",
         .text = &settings.calibrations},
        {"model", "FILE", "in place of the shipped one of its modality and method; may repeat", .list = &models},
        {"perceptual", "FILE", "the feature network for clients that ask for a perceptual metric",
         .text = &settings.perceptual},
        parameters_option(&own, "device"),
        {"threads", "N", "(default: all cores)", .integer = &settings.threads, .low = 1, .high = 1024},
        {"max-connections", "N", "at a time (default 64)", .integer = &settings.max_connections, .low = 1, .high = 256},
        {"max-memory", "MIB", "for a scan (default: half of the machine's)", .integer = &memory_mib, .low = 1,
         .high = 1 << 30},
        {"idle", "SECONDS", "after which a silent client is dropped (default 600)", .number = &settings.idle_seconds,
         .low = 0.1, .high = 1e6},
    };
    pacs_options_declare(&pacs, options + 11);
    options_parse(&SERVE_COMMAND, options, COUNT(options), argc, argv);
    if (pacs.destination && !settings.output)
        usage_error(&SERVE_COMMAND, "--pacs needs -o DIR, where the series wait until the PACS confirms them");
    settings.pacs = pacs.destination ? &pacs.pacs : NULL;
    settings.scan_memory = (size_t)memory_mib << 20;
    sample_store_keep(MIN(settings.scan_memory / 8, (size_t)1 << 30));
    settings.calibrations = settings.calibrations ? settings.calibrations : shipped_file(&scratch, "models");

    /* A scanner's first connection may come at once, and can wait in the queue while the models load. */
    Error error;
    int stop = process_ask_before_stopping(&error), listener = stop < 0 ? -1 : address_listen(host, &port, &error);
    bool done =
        listener >= 0 && pacs_options_open(&pacs, &SERVE_COMMAND, &error) &&
        (access(settings.calibrations, X_OK) == 0 || FAIL(&error, "there is no folder %s", settings.calibrations)) &&
        parameters_open_device(&own, &error) && load_models(&models, &settings.models, &error);
    settings.device = own.opened;
    if (done) {
        printf(strchr(host, ':') ? "listening on [%s]:%d\n" : "listening on %s:%d\n", host, port);
        fflush(stdout);
        done = server_run(&settings, listener, stop, &error);
    }
    models_close(&settings.models);
    return done ? EXIT_DONE : process_fail(&error);
}

const Command SERVE_COMMAND = {
    "serve",
    "[--port 9002] [--bind 127.0.0.1] [-o DIR] [options]",
    "The MRD server. Logs one line a scan on standard error. SIGTERM or Ctrl-C lets the scans in flight finish;\n"
    "a second one stops at once.",
    "  conrecon serve\n"
    "  conrecon serve -o studies --calibrations calibrations --pacs ORTHANC@127.0.0.1:4242\n",
    0,
    0,
    run};
