#include "plugin/xml.h"

#include <libxml/parser.h>
#include <math.h>
#include <pthread.h>
#include <string.h>

#include "recon/numbers.h"

enum { MAX_BYTES = 16 << 20 };
static const char WHITE_SPACE[] = " \t\r\n";

xmlNode *xml_open(Xml *xml, const char *text, size_t length) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, xmlInitParser);
    for (; length && *text && strchr(WHITE_SPACE, *text); length--)
        text++;
    xmlParserCtxt *parser = length <= MAX_BYTES ? xmlNewParserCtxt() : NULL;
    if (!parser) {
        XML_FAIL(xml, "the XML header is larger than %d MiB", MAX_BYTES >> 20);
        return NULL;
    }
    xml->document = xmlCtxtReadMemory(parser, text, (int)length, NULL, NULL,
                                      XML_PARSE_NONET | XML_PARSE_NOERROR | XML_PARSE_NOWARNING);
    const xmlError *cause = xmlCtxtGetLastError(parser);
    if (!xml->document)
        XML_FAIL(xml, "the XML header is not well formed: line %d: %s", cause ? cause->line : 1,
                 cause && cause->message ? cause->message : "it is empty");
    else if (xml->document->intSubset) /* its entities could expand without bound */
        XML_FAIL(xml, "the XML header has a DOCTYPE, which ISMRMRD does not allow");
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
