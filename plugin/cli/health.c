#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "plugin/cli/commands.h"
#include "plugin/cli/process.h"
#include "plugin/server/server.h"
#include "plugin/wire/address.h"
#include "plugin/wire/message.h"

enum { PATIENCE_SECONDS = 5 };

static bool ask(Channel *channel, Error *error) {
    uint64_t head[] = {0, 0, strlen(HEALTH_QUERY)};
    Message answer = {0};
    message_send(channel, MESSAGE_QUERY, head, sizeof head, HEALTH_QUERY, strlen(HEALTH_QUERY));
    message_send_close(channel);
    bool healthy = message_read(channel, &answer, error) && ((answer.id == MESSAGE_RESPONSE && *answer.body == '{') ||
                                                             FAIL(error, "it answers '%.200s'", answer.body));
    if (healthy) {
        puts(answer.body);
        message_read(channel, &answer, error); /* its close */
    }
    message_close(&answer);
    return healthy;
}

static int run(int argc, char **argv) {
    Inputs inputs = options_parse(&HEALTH_COMMAND, NULL, 0, argc, argv);
    const char *address = inputs.count ? inputs.items[0] : "127.0.0.1:9002";
    Error error;
    Channel channel;
    int socket = address_connect(address, &error);
    if (socket < 0)
        return process_fail(&error);
    channel_open(&channel, socket, PATIENCE_SECONDS);
    bool healthy = ask(&channel, &error) || FAIL_IN(&error, "the server at %s", address);
    close(socket);
    return healthy ? EXIT_DONE : process_fail(&error);
}

const Command HEALTH_COMMAND = {
    "health",
    "[HOST:PORT]",
    "Exits with 0 if the server there (default 127.0.0.1:9002) can take a scan, and prints its state.",
    "  conrecon health\n",
    0,
    1,
    run};
