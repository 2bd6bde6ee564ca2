#include <string.h>

#include "plugin/server/configuration.h"
#include "tests/fuzz/support.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
    Error error;
    Configuration configuration;
    configuration_init(&configuration);
    char *text = arena_print(&configuration.arena, "%.*s", (int)size, bytes);
    configuration_from_header(&configuration, (const char *)bytes, size, &error);
    configuration_from_config_text(&configuration, text, strlen(text), &error);
    header_parse((const char *)bytes, size, &configuration.arena, &(Header){0}, &error);
    arena_free(&configuration.arena);
    return 0;
}
