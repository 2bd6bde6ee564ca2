#include <stdio.h>
#include <unistd.h>

#include "plugin/cli/commands.h"
#include "plugin/cli/pacs_options.h"
#include "plugin/cli/process.h"
#include "plugin/server/outbox.h"
#include "plugin/staging.h"

typedef struct {
    PacsOptions pacs;
    const char *parent;
    int tried, status;
} Sending;

static void send_folder(Sending *sending, const char *folder) {
    Error error;
    sending->tried++;
    if (!pacs_options_send(&sending->pacs, folder, &error))
        sending->status = process_fail(&error);
}

static void send_child(void *context, const char *name) {
    SCRATCH(scratch);
    Sending *sending = context;
    send_folder(sending, path_join(&scratch, sending->parent, name));
}

static int run(int argc, char **argv) {
    SCRATCH(scratch);
    Sending sending = {.status = EXIT_DONE};
    Option options[PACS_OPTIONS];
    pacs_options_declare(&sending.pacs, options);
    options[0].required = true;
    Inputs inputs = options_parse(&SEND_COMMAND, options, COUNT(options), argc, argv);
    Error error;
    if (!pacs_options_open(&sending.pacs, &SEND_COMMAND, &error))
        return process_fail(&error);
    for (int i = 0; i < inputs.count; i++) {
        sending.parent = inputs.items[i];
        if (access(path_join(&scratch, sending.parent, "report.json"), F_OK) == 0)
            send_folder(&sending, sending.parent);
        else if (!outbox_find(sending.parent, send_child, &sending, &error))
            sending.status = process_fail(&error);
    }
    if (!sending.tried && sending.status == EXIT_DONE)
        puts("nothing is waiting for the PACS");
    return sending.status;
}

const Command SEND_COMMAND = {
    "send",
    "DIR... --pacs AE@HOST:PORT [options]",
    "Sends an output folder to a PACS. Of a folder of outputs, sends those that are still waiting.",
    "  conrecon send images --pacs ORTHANC@127.0.0.1:4242\n",
    1,
    INT32_MAX,
    run};
