#include "plugin/cli/pacs_options.h"

#include <stdio.h>
#include <string.h>

#include "plugin/server/outbox.h"
#include "plugin/wire/address.h"

void pacs_options_declare(PacsOptions *values, Option *table) {
    *values = (PacsOptions){.pacs.calling_title = "CONRECON"};
    Pacs *pacs = &values->pacs;
    const Option options[PACS_OPTIONS] = {
        {"pacs", "AE@HOST:PORT", "send the series there by C-STORE", .text = &values->destination},
        {"ae-title", "AE", "our own (default CONRECON)", .text = &pacs->calling_title},
        {"tls-ca", "FILE", "use TLS, and trust this authority for the PACS's certificate", .text = &pacs->authority},
        {"tls-cert", "FILE", "our certificate, if the PACS wants one", .text = &pacs->certificate},
        {"tls-key", "FILE", "its private key", .text = &pacs->key},
    };
    memcpy(table, options, sizeof options);
}

bool pacs_options_open(PacsOptions *values, const Command *command, Error *error) {
    Pacs *pacs = &values->pacs;
    if (!pacs->certificate != !pacs->key || (pacs->key && !pacs->authority) ||
        (pacs->authority && !values->destination))
        usage_error(command, "--tls-cert and --tls-key need each other and --tls-ca, which needs --pacs");
    if (!values->destination)
        return true;
    const char *at = strrchr(values->destination, '@');
    if (!at || !address_split(at + 1, pacs->host, &pacs->port, error))
        usage_error(command, "--pacs is AE@HOST:PORT, as in ORTHANC@127.0.0.1:4242; not '%s'", values->destination);
    snprintf(values->title, sizeof values->title, "%.*s", (int)(at - values->destination), values->destination);
    pacs->called_title = values->title;
    return dicom_store_prepare(pacs, error);
}

bool pacs_options_send(const PacsOptions *values, const char *folder, Error *error) {
    int images;
    fflush(stdout);
    if (outbox_deliver(folder, &values->pacs, &images, error) != STORE_DONE)
        return FAIL_IN(error, "%s was not sent, and 'conrecon send' can try again", folder);
    printf("%s: the PACS confirmed %d image%s\n", folder, images, images == 1 ? "" : "s");
    return true;
}
