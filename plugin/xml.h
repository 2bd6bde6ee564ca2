/* Typed look-ups in an XML document, by paths like "encoding/reconSpace". Namespaces are ignored.
 * After the first failure every look-up is harmless, so a caller checks `failed` once. */
#pragma once

#include <libxml/tree.h>

#include "recon/arena.h"
#include "recon/error.h"

typedef struct {
    Arena *arena; /* for the texts */
    Error *error;
    bool failed;
    xmlDoc *document;
} Xml;

/* The root element, or NULL. xml_close is due either way. */
xmlNode *xml_open(Xml *xml, const char *text, size_t length);
void xml_close(Xml *xml);

/* All take a NULL node, as one that has no children. */
xmlNode *xml_find(xmlNode *node, const char *path);
xmlNode *xml_next_named(xmlNode *node);

/* Without the white space around it; "" where absent. */
const char *xml_text(Xml *xml, xmlNode *node, const char *path);

/* An attribute of this name, or else a child. */
const char *xml_field(Xml *xml, xmlNode *node, const char *name);

typedef struct {
    double low, high;
    bool whole;
    double absent; /* NaN makes the value required */
} NumberRule;

/* `name` is what a message calls the value. */
double xml_number(Xml *xml, const char *text, const char *name, NumberRule rule);

/* A positive number that only describes the scan, and so never stops a reconstruction; otherwise 0. */
double xml_remark(Xml *xml, xmlNode *node, const char *path);

#define XML_FAIL(xml, ...) ((void)((xml)->failed || FAIL((xml)->error, __VA_ARGS__)), (xml)->failed = true)
