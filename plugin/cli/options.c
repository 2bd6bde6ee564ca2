#include "plugin/cli/options.h"

#include <getopt.h>
#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "recon/numbers.h"

enum { MAX_OPTIONS = 48, FIRST_CODE = 256, TEXT_SIZE = 160 };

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

static const char *list_choices(const char *const *choices, char text[TEXT_SIZE]) {
    int length = 0;
    for (int i = 0; choices[i] && length < TEXT_SIZE; i++)
        length += snprintf(text + length, TEXT_SIZE - length, "%s%s", i ? ", " : "", choices[i]);
    return text;
}

int options_choose(const Command *command, const char *what, const char *const *choices, const char *name) {
    for (int i = 0; choices[i]; i++)
        if (strcmp(choices[i], name) == 0)
            return i;
    char text[TEXT_SIZE];
    usage_error(command, "the %s '%s' is not one of %s", what, name, list_choices(choices, text));
}

static bool is_output(const Option *option) { return strcmp(option->name, "output") == 0; }

static _Noreturn void print_help(const Command *command, const Option *options, int count) {
    printf("usage: conrecon %s %s\n\n%s\n\n", command->name, command->usage, command->summary);
    for (const Option *option = options; option < options + count; option++) {
        char text[TEXT_SIZE];
        snprintf(text, sizeof text, "%s--%s %s", is_output(option) ? "-o, " : "", option->name,
                 option->flag ? "" : option->value_name);
        printf("  %-22s %s", text, option->help);
        printf(option->choices ? ": %s\n" : "%s\n", option->choices ? list_choices(option->choices, text) : "");
    }
    printf("%sexamples:\n%s", count ? "\n" : "", command->examples);
    exit(EXIT_DONE);
}

static void store(const Command *command, const Option *option, const char *text) {
    double value;
    if (option->flag)
        *option->flag = true;
    else if (!*text)
        usage_error(command, "--%s needs a value", option->name);
    else if (option->text)
        *option->text = text;
    else if (option->list && option->list->count == LIST_SIZE)
        usage_error(command, "--%s can be given at most %d times", option->name, LIST_SIZE);
    else if (option->list)
        option->list->items[option->list->count++] = text;
    else if (option->choices)
        *option->integer = options_choose(command, option->name, option->choices, text);
    else if (!number_parse(text, &value) || value < option->low || value > option->high ||
             (option->integer && value != floor(value)))
        usage_error(command, "--%s must be a %snumber from %.10g to %.10g, not '%s'", option->name,
                    option->integer ? "whole " : "", option->low, option->high, text);
    else if (option->integer)
        *option->integer = (int)value;
    else
        *option->number = value;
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
        store(command, &options[code == 'o' ? output : code - FIRST_CODE], optarg);
    }
    Inputs inputs = {argv + optind, argc - optind};
    if (inputs.count < command->min_inputs || inputs.count > command->max_inputs)
        usage_error(command, inputs.count ? "too many inputs" : "the input is missing");
    if (output >= 0 && !*options[output].text)
        usage_error(command, "-o %s is missing", options[output].value_name);
    return inputs;
}
