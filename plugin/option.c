#include "plugin/option.h"

#include <math.h>
#include <stdio.h>
#include <strings.h>

#include "recon/numbers.h"

const char *option_list_choices(const char *const *choices, char text[CHOICES_TEXT_SIZE]) {
    int length = 0;
    for (int i = 0; choices[i] && length < CHOICES_TEXT_SIZE; i++)
        length += snprintf(text + length, CHOICES_TEXT_SIZE - length, "%s%s", i ? ", " : "", choices[i]);
    return text;
}

static bool choose(const char *name, const char *const *choices, const char *text, int *index, Error *error) {
    for (int i = 0; choices[i]; i++)
        if (strcasecmp(choices[i], text) == 0) {
            *index = i;
            return true;
        }
    char list[CHOICES_TEXT_SIZE];
    return FAIL(error, "%s must be one of %s, not '%.80s'", name, option_list_choices(choices, list), text);
}

bool option_set(const Option *option, const char *text, Error *error) {
    static const char *const TRUTHS[] = {"false", "true", "0", "1", "off", "on", NULL};
    double value;
    int index;
    if (!*text)
        return FAIL(error, "%s needs a value", option->name);
    if (option->choices)
        return choose(option->name, option->choices, text, option->integer, error);
    if (option->flag) {
        if (!choose(option->name, TRUTHS, text, &index, error))
            return false;
        *option->flag = index % 2;
    } else if (option->text) {
        *option->text = text;
    } else if (option->list) {
        if (option->list->count == LIST_SIZE)
            return FAIL(error, "%s can be given at most %d times", option->name, LIST_SIZE);
        option->list->items[option->list->count++] = text;
    } else if (!number_parse(text, &value) || value < option->low || value > option->high ||
               (option->integer && value != floor(value))) {
        return FAIL(error, "%s must be a %snumber from %.10g to %.10g, not '%.80s'", option->name,
                    option->integer ? "whole " : "", option->low, option->high, text);
    } else if (option->integer) {
        *option->integer = (int)value;
    } else {
        *option->number = value;
    }
    return true;
}
