#include "plugin/cli/options.h"

#include <getopt.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "recon/numbers.h"

enum { MAX_OPTIONS = 48, FIRST_CODE = 256 };

void usage_error(const Command *command, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    fprintf(stderr, "conrecon %s: ", command->name);
    vfprintf(stderr, format, arguments);
    va_end(arguments);
    fprintf(stderr, "\nusage: conrecon %s %s\nSee 'conrecon %s --help'.\n", command->name, command->usage,
            command->name);
    exit(EXIT_USAGE);
}

static bool is_output(const Option *option) { return strcmp(option->name, "output") == 0; }

static _Noreturn void print_help(const Command *command, const Option *options, int count) {
    printf("usage: conrecon %s %s\n\n%s\n\n", command->name, command->usage, command->summary);
    for (const Option *option = options; option < options + count; option++) {
        char text[CHOICES_TEXT_SIZE];
        snprintf(text, sizeof text, "%s--%s %s", is_output(option) ? "-o, " : "", option->name,
                 option->flag ? "" : option->value_name);
        printf("  %-24s %s", text, option->help);
        printf(option->choices ? ": %s\n" : "%s\n", option->choices ? option_list_choices(option->choices, text) : "");
    }
    printf("%sexamples:\n%s", count ? "\n" : "", command->examples);
    exit(EXIT_DONE);
}

Inputs options_parse(const Command *command, const Option *options, int count, int argc, char **argv) {
    struct option table[MAX_OPTIONS + 2] = {{"help", no_argument, NULL, 'h'}};
    int output = -1;
    for (int i = 0; i < count && i < MAX_OPTIONS; i++) {
        table[i + 1] =
            (struct option){options[i].name, options[i].flag ? no_argument : required_argument, NULL, FIRST_CODE + i};
        output = is_output(&options[i]) ? i : output;
    }
    for (int code; (code = getopt_long(argc, argv, output < 0 ? ":h" : ":ho:", table, NULL)) != -1;) {
        if (code == 'h')
            print_help(command, options, count);
        if (code == ':' || code == '?')
            usage_error(command, code == ':' ? "%s needs a value" : "unknown option %s", argv[optind - 1]);
        Error error;
        if (!option_set(&options[code == 'o' ? output : code - FIRST_CODE], optarg ? optarg : "true", &error))
            usage_error(command, "--%s", error.message);
    }
    Inputs inputs = {argv + optind, argc - optind};
    if (inputs.count < command->min_inputs || inputs.count > command->max_inputs)
        usage_error(command, inputs.count ? "too many inputs" : "the input is missing");
    for (int i = 0; i < count; i++)
        if (options[i].required && !*options[i].text)
            usage_error(command, "%s%s %s is missing", i == output ? "-" : "--", i == output ? "o" : options[i].name,
                        options[i].value_name);
    return inputs;
}

Shard shard_parse(const Command *command, const char *text) {
    const char *rest = text;
    double index = 0, count = 0;
    if (text && !(number_next(&rest, &index) && *rest++ == '/' && number_next(&rest, &count) && !*rest && index >= 0 &&
                  index < count && count <= 1e6 && index == (int)index && count == (int)count))
        usage_error(command, "--shard is written I/N, with I from 0 to N - 1; not '%.80s'", text);
    return (Shard){(int)index, (int)count};
}
