#include "plugin/server/configuration.h"

#include <stdlib.h>
#include <string.h>

#include "plugin/xml.h"

static const char PREFIX[] = "conrecon", BYTE_ORDER_MARK[] = "\xEF\xBB\xBF";
enum { MAX_JSON_BYTES = 1 << 20 };

void configuration_init(Configuration *self) {
    *self = (Configuration){.parameters = parameters_default(), .bits = 12};
}

static Option find_option(Configuration *self, const char *name) {
    static const char *const PIXELS[] = {"auto", "float", "integer", NULL};
    const Option own[] = {{"calibration", .text = &self->calibration},
                          {"feedback", .flag = &self->feedback},
                          {"report", .flag = &self->report},
                          {"pixels", .integer = &self->pixels, .choices = PIXELS}};
    for (int i = 0; i < COUNT(own); i++)
        if (strcasecmp(own[i].name, name) == 0)
            return own[i];
    return parameters_option(&self->parameters, name);
}

static bool starts_with(const char *text, const char *start) { return strncasecmp(text, start, strlen(start)) == 0; }

/* NULL where the name lacks the prefix. */
static const char *after_prefix(const char *name) {
    return starts_with(name, PREFIX) ? name + strlen(PREFIX) + (name[strlen(PREFIX)] == '_') : NULL;
}

/* A scanner's form sends every field, filled in or not. Nothing that a client sends may choose a path or a library. */
static bool set(Configuration *self, const char *name, const char *value, Error *error) {
    Option option = find_option(self, after_prefix(name) ? after_prefix(name) : name);
    if (!option.name)
        warnings_add(&self->warnings, "the parameter '%.60s' is unknown, and was ignored", name);
    if (!option.name || !*value)
        return true;
    if (option.text == &self->calibration && (*value == '.' || strpbrk(value, "/\\")))
        return FAIL(error, "a calibration is chosen by its name in the server's folder, not by a path");
    if (option.text == &self->parameters.perceptual || option.integer == &self->parameters.device)
        return FAIL(error, "the %s is chosen when the server starts", option.text ? "feature network" : "device");
    if (option.list && !starts_with(value, "mean:") && !starts_with(value, "below:") && !starts_with(value, "above:"))
        return FAIL(error, "a client may choose only the tasks mean, below and above");
    for (int i = 0; option.list && i < option.list->count; i++)
        if (strcmp(option.list->items[i], value) == 0) /* Open Recon may send it in both the header and the JSON */
            return true;
    const char *kept = arena_print(&self->arena, "%s", value);
    return kept ? option_set(&option, kept, error) : OUT_OF_MEMORY(error);
}

void configuration_from_name(Configuration *self, const char *name) {
    Error unknown;
    self->parameters.method = METHOD_DEFAULT;
    set(self, "method", name, &unknown);
}

static const char *skip_lead(const char *text) {
    text += starts_with(text, BYTE_ORDER_MARK) ? strlen(BYTE_ORDER_MARK) : 0;
    return text + strspn(text, " \t\r\n");
}

bool configuration_is_json(const char *text) { return *skip_lead(text) == '{'; }

static bool set_json(Configuration *self, const char *name, json_t *value, Error *error) {
    if (json_is_null(value))
        return true;
    char *dumped = json_is_string(value) ? NULL : json_dumps(value, JSON_ENCODE_ANY);
    bool done = (dumped || json_is_string(value) || OUT_OF_MEMORY(error)) &&
                set(self, name, dumped ? dumped : json_string_value(value), error);
    free(dumped);
    return done;
}

static bool read_json(Configuration *self, json_t *root, Error *error) {
    json_t *parameters = json_object_get(root, "parameters"), *value;
    const char *key;
    if (parameters && !json_is_object(parameters))
        return FAIL(error, "in the JSON config, parameters must be an object");
    parameters = parameters ? parameters : root;
    const char *const NAMES[] = {"config", "customconfig"};
    for (int i = 0; i < COUNT(NAMES); i++) {
        const char *name = json_string_value(json_object_get(parameters, NAMES[i]));
        Error unknown;
        if (name)
            set(self, "method", name, &unknown);
        json_object_del(parameters, NAMES[i]);
    }
    json_object_del(parameters, "version");
    json_object_foreach(parameters, key, value) {
        bool is_list = json_is_array(value) && find_option(self, key).list;
        for (size_t i = 0; i < (is_list ? json_array_size(value) : 1); i++)
            if (!set_json(self, key, is_list ? json_array_get(value, i) : value, error))
                return false;
    }
    return true;
}

bool configuration_from_json(Configuration *self, const char *text, size_t length, Error *error) {
    if (length > MAX_JSON_BYTES)
        return FAIL(error, "the JSON config is larger than %d MiB", MAX_JSON_BYTES >> 20);
    json_error_t cause;
    const char *start = skip_lead(text);
    json_t *root = json_loadb(start, text + length - start, JSON_REJECT_DUPLICATES, &cause);
    bool read = root ? read_json(self, root, error)
                     : FAIL(error, "the JSON config is not well formed: line %d: %s", cause.line, cause.text);
    json_decref(root);
    return read;
}

/* As <method>tv</method>, or as Gadgetron's <property name="method" value="tv"/> in either of its forms. */
static bool read_node_settings(Configuration *self, Xml *xml, xmlNode *root, Error *error) {
    for (xmlNode *node = xmlFirstElementChild(root); node; node = xmlNextElementSibling(node)) {
        bool property = strcmp((const char *)node->name, "property") == 0;
        if (!set(self, property ? xml_field(xml, node, "name") : (const char *)node->name,
                 property ? xml_field(xml, node, "value") : xml_text(xml, node, ""), error))
            return false;
    }
    return true;
}

/* Gadgetron's external node sends its <configuration> element, or a bare XML declaration where it has none. A whole
 * chain, which Gadgetron's client may send, has a <stream> in it. */
bool configuration_from_config_text(Configuration *self, const char *text, size_t length, Error *error) {
    if (configuration_is_json(text))
        return configuration_from_json(self, text, length, error);
    Error not_xml;
    Xml xml = {.arena = &self->arena, .error = &not_xml};
    xmlNode *root = xml_open(&xml, text, length);
    const char *declaration_end = starts_with(text, "<?xml") ? strstr(text, "?>") : NULL;
    self->is_gadgetron_node = root ? strcmp((const char *)root->name, "configuration") == 0 && !xml_find(root, "stream")
                                   : declaration_end && !*skip_lead(declaration_end + 2);
    bool read = !self->is_gadgetron_node || read_node_settings(self, &xml, root, error);
    xml_close(&xml);
    return read;
}

/* Sequences have parameters of their own, such as a flip angle called alpha. So only a few of ours are known without
 * the prefix, and only with a value that suits them. */
static bool read_user_parameter(Configuration *self, const UserParameter *parameter, Error *error) {
    static const char *const PLAIN[] = {"method", "target", "calibration", "alpha", "feedback"};
    Error cause;
    if (after_prefix(parameter->name))
        return set(self, parameter->name, parameter->value, error);
    if (strcmp(parameter->name, "config") == 0)
        set(self, "method", parameter->value, &cause);
    if (strcmp(parameter->name, "BitsStored") == 0 &&
        option_set(&(Option){"", .integer = &self->bits, .low = 8, .high = 16}, parameter->value, &cause))
        self->is_siemens = true;
    for (int i = 0; i < COUNT(PLAIN); i++)
        if (strcmp(parameter->name, PLAIN[i]) == 0 && !set(self, PLAIN[i], parameter->value, &cause))
            warnings_add(&self->warnings, "a parameter of the header was ignored: %s", cause.message);
    return true;
}

bool configuration_from_header(Configuration *self, const char *xml, size_t length, Error *error) {
    SCRATCH(scratch);
    Header header;
    if (!header_parse(xml, length, &scratch, &header, error))
        return false;
    self->is_siemens = starts_with(header.study.vendor, "siemens");
    for (int i = 0; i < header.parameter_count; i++)
        if (!read_user_parameter(self, &header.parameters[i], error))
            return false;
    return true;
}

/* Gadgetron has no reader for 16-bit signed images. */
bool configuration_wants_integers(const Configuration *self) {
    return !self->is_gadgetron_node &&
           (self->pixels == PIXELS_AUTO ? self->is_siemens : self->pixels == PIXELS_INTEGER);
}
