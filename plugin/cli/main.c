#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "plugin/cli/commands.h"
#include "plugin/cli/process.h"

static const Command *const COMMANDS[] = {&RECON_COMMAND,    &BATCH_COMMAND,     &RESTORE_COMMAND, &INFO_COMMAND,
                                          &SIMULATE_COMMAND, &CALIBRATE_COMMAND, &ACQUIRE_COMMAND, &ASSESS_COMMAND,
                                          &SERVE_COMMAND,    &HEALTH_COMMAND,    &SEND_COMMAND,    NULL};

static void print_overview(FILE *out) {
    fputs("conrecon reconstructs raw CT and MRI scans (ISMRMRD) into DICOM.\nResearch software: not a medical "
          "device.\n\nusage:\n",
          out);
    for (int i = 0; COMMANDS[i]; i++)
        fprintf(out, "  conrecon %s %s\n", COMMANDS[i]->name, COMMANDS[i]->usage);
    fputs("  conrecon COMMAND --help\n  conrecon --version\n\nexample:\n"
          "  conrecon simulate phantom:shepp-logan --modality ct --views 30 -o scan.h5\n"
          "  conrecon recon scan.h5 -o images\n\nexit status: 0 done, 1 refused or failed, 2 wrong usage\n",
          out);
}

static int dispatch(int argc, char **argv) {
    const char *name = argc > 1 ? argv[1] : "";
    for (int i = 0; COMMANDS[i]; i++)
        if (strcmp(name, COMMANDS[i]->name) == 0)
            return COMMANDS[i]->run(argc - 1, argv + 1);
    if (strcmp(name, "--version") == 0) {
        puts("conrecon " CONRECON_VERSION);
        return EXIT_DONE;
    }
    bool asked = strcmp(name, "--help") == 0 || strcmp(name, "-h") == 0 || strcmp(name, "help") == 0;
    if (*name && !asked)
        fprintf(stderr, "conrecon: unknown command '%s'\n\n", name);
    print_overview(asked ? stdout : stderr);
    return asked ? EXIT_DONE : EXIT_USAGE;
}

int main(int argc, char **argv) {
    process_start();
    int status = dispatch(argc, argv);
    if (status == EXIT_FAILED) { /* after a damaged file or a full disk, HDF5's own clean-up prints or crashes */
        fflush(NULL);
        _exit(status);
    }
    return status;
}
