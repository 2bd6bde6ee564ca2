#include "plugin/xml.h"

#include <libxml/parser.h>
#include <math.h>
#include <pthread.h>
#include <string.h>

#include "recon/numbers.h"

enum { MAX_BYTES = 16 << 20, MAX_ATTRIBUTES = 256 };
static const char WHITE_SPACE[] = " \t\r\n";

/* libxml2 compares each attribute of an element with all the others, so very many would stall it. */
static bool has_crowded_element(const char *text, size_t length) {
    int attributes = -1; /* outside a tag */
    char quote = 0;
    for (const char *c = text; c + 1 < text + length; c++) {
        if (*c == '<') {
            attributes = c[1] == '!' ? -1 : 0;
            quote = 0;
        } else if (attributes >= 0 && (*c == '"' || *c == '\'')) {
            quote = (char)(!quote ? *c : quote == *c ? 0 : quote);
        } else if (attributes >= 0 && !quote) {
            attributes = *c == '>' ? -1 : attributes + (*c == '=');
        }
        if (attributes > MAX_ATTRIBUTES)
            return true;
    }
    return false;
}

/* Its entities could expand without bound, or name files. */
static void refuse_doctype(void *context, const xmlChar *name, const xmlChar *public_id, const xmlChar *system_id) {
    (void)name, (void)public_id, (void)system_id;
    xmlParserCtxt *parser = context;
    XML_FAIL((Xml *)parser->_private, "the XML header has a DOCTYPE, which ISMRMRD does not allow");
    xmlStopParser(parser);
}

static void stay_silent(void *context, const char *format, ...) { (void)context, (void)format; }

xmlNode *xml_open(Xml *xml, const char *text, size_t length) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, xmlInitParser);
    for (; length && *text && strchr(WHITE_SPACE, *text); length--)
        text++;
    if (length > MAX_BYTES)
        XML_FAIL(xml, "the XML header is larger than %d MiB", MAX_BYTES >> 20);
    else if (has_crowded_element(text, length))
        XML_FAIL(xml, "an element of the XML header has more than %d attributes", MAX_ATTRIBUTES);
    xmlParserCtxt *parser = xml->failed ? NULL : xmlNewParserCtxt();
    if (!parser) {
        XML_FAIL(xml, "out of memory");
        return NULL;
    }
    parser->_private = xml;
    parser->sax->internalSubset = refuse_doctype;
    /* Errors of encoding go to this thread's general handler, which prints. */
    xmlGenericErrorFunc handler = xmlGenericError;
    void *handler_context = xmlGenericErrorContext;
    xmlSetGenericErrorFunc(NULL, stay_silent);
    xml->document = xmlCtxtReadMemory(parser, text, (int)length, NULL, NULL,
                                      XML_PARSE_NONET | XML_PARSE_NOERROR | XML_PARSE_NOWARNING);
    xmlSetGenericErrorFunc(handler_context, handler);
    const xmlError *cause = xmlCtxtGetLastError(parser);
    if (!xml->document)
        XML_FAIL(xml, "the XML header is not well formed: line %d: %s", cause ? cause->line : 1,
                 cause && cause->message ? cause->message : "it is empty");
    xmlFreeParserCtxt(parser);
    return xml->failed ? NULL : xmlDocGetRootElement(xml->document);
}

void xml_close(Xml *xml) {
    xmlFreeDoc(xml->document);
    xml->document = NULL;
}

static xmlNode *first_named(xmlNode *node, const char *name, size_t length) {
    for (; node; node = node->next)
        if (node->type == XML_ELEMENT_NODE && strncmp((const char *)node->name, name, length) == 0 &&
            !node->name[length])
            break;
    return node;
}

xmlNode *xml_find(xmlNode *node, const char *path) {
    while (node && *path) {
        size_t length = strcspn(path, "/");
        node = first_named(node->children, path, length);
        path += length + (path[length] == '/');
    }
    return node;
}

xmlNode *xml_next_named(xmlNode *node) {
    return node ? first_named(node->next, (const char *)node->name, strlen((const char *)node->name)) : NULL;
}

const char *xml_text(Xml *xml, xmlNode *node, const char *path) {
    char *content = (char *)xmlNodeGetContent(xml_find(node, path));
    if (!content)
        return "";
    const char *start = content + strspn(content, WHITE_SPACE), *end = start + strlen(start);
    while (end > start && strchr(WHITE_SPACE, end[-1]))
        end--;
    const char *text = arena_print(xml->arena, "%.*s", (int)(end - start), start);
    xmlFree(content);
    if (!text)
        XML_FAIL(xml, "out of memory");
    return text ? text : "";
}

const char *xml_field(Xml *xml, xmlNode *node, const char *name) {
    xmlAttr *attribute = xmlHasProp(node, BAD_CAST name);
    return attribute ? xml_text(xml, (xmlNode *)attribute, "") : xml_text(xml, node, name);
}

double xml_number(Xml *xml, const char *text, const char *name, NumberRule rule) {
    double value = rule.absent;
    if (!*text && isnan(value))
        XML_FAIL(xml, "the header lacks %s", name);
    else if (*text && !number_parse(text, &value))
        XML_FAIL(xml, "%s in the header is '%.40s', which is not a number", name, text);
    else if (*text && (value < rule.low || value > rule.high || (rule.whole && value != floor(value))))
        XML_FAIL(xml, "%s in the header is %.40s; it must be a %snumber from %g to %g", name, text,
                 rule.whole ? "whole " : "", rule.low, rule.high);
    return xml->failed ? rule.low : value;
}

double xml_remark(Xml *xml, xmlNode *node, const char *path) {
    double value;
    return number_parse(xml_text(xml, node, path), &value) && value > 0 && value < 1e15 ? value : 0;
}
