#include "plugin/batch/summary.h"

#include <libxml/entities.h>
#include <libxml/uri.h>
#include <stdlib.h>
#include <string.h>

#include "plugin/staging.h"

static const char *const COLUMNS[] = {"input",   "status",   "cause",  "modality", "method",  "slices",
                                      "seconds", "residual", "metric", "bound",    "warnings"};
static const char *const STATE_NAMES[ITEM_STATES] = {"pending", "done", "failed", "skipped"};
enum { OWN_COLUMNS = 3 }; /* the rest come from the report */

static const char PAGE_HEAD[] =
    "<!DOCTYPE html>\n<html lang=\"en\"><meta charset=\"utf-8\"><title>conrecon batch</title>\n"
    "<style>body { font: 15px system-ui, sans-serif; margin: 1.5em; } table { border-collapse: collapse; }\n"
    "td, th { text-align: left; padding: .2em .8em; border-bottom: 1px solid #ddd; } .failed { background: #fde3e0; }\n"
    ".skipped, .pending { color: #666; }</style>\n<h1>conrecon batch</h1>\n";

static const char *as_text(json_t *value, Arena *arena) {
    const char *text = json_is_string(value)   ? json_string_value(value)
                       : json_is_number(value) ? arena_print(arena, "%.6g", json_number_value(value))
                                               : "";
    for (size_t i = 0; text && i < json_array_size(value); i++)
        text = arena_print(arena, "%s%s%s", text, i ? "; " : "", json_string_value(json_array_get(value, i)));
    return text ? text : "";
}

/* A spreadsheet would take some texts for formulas. */
static void put_csv(FILE *file, const char *text, bool is_number) {
    fputs(!is_number && *text && strchr("=+-@\t\r", *text) ? "\"'" : "\"", file);
    for (; *text; text++)
        *text == '"' ? fputs("\"\"", file) : fputc(*text, file);
    fputc('"', file);
}

static void put_html(FILE *file, const char *text, const char *linked) {
    xmlChar *escaped = xmlEncodeSpecialChars(NULL, BAD_CAST text),
            *link = linked ? xmlURIEscapeStr(BAD_CAST linked, BAD_CAST "/") : NULL;
    if (link && escaped)
        fprintf(file, "<td><a href=\"scans/%s/report.html\">%s</a>", link, escaped);
    else if (escaped)
        fprintf(file, "<td>%s", escaped);
    xmlFree(escaped);
    xmlFree(link);
}

static ItemState put_row(FILE *csv, FILE *rows, const Item *item) {
    SCRATCH(scratch);
    ItemStatus status = item_status(item);
    const char *own[OWN_COLUMNS] = {item->name, STATE_NAMES[status.state], status.cause.message};
    fprintf(rows, "\n<tr class=\"%s\">", STATE_NAMES[status.state]);
    for (int column = 0; column < COUNT(COLUMNS); column++) {
        json_t *value = json_object_get(status.report, COLUMNS[column]);
        value = value ? value : json_object_get(json_object_get(status.report, "certificate"), COLUMNS[column]);
        const char *text = column < OWN_COLUMNS ? own[column] : as_text(value, &scratch);
        put_csv(csv, text, json_is_number(value));
        fputs(column + 1 < COUNT(COLUMNS) ? "," : "\r\n", csv);
        put_html(rows, text, !column && status.report ? item->name : NULL);
    }
    json_decref(status.report);
    return status.state;
}

bool summary_write(const Inventory *inventory, const char *folder, Error *error) {
    SCRATCH(scratch);
    char *csv_text = NULL, *rows_text = NULL;
    size_t csv_size, rows_size;
    FILE *csv = open_memstream(&csv_text, &csv_size), *rows = open_memstream(&rows_text, &rows_size);
    int counts[ITEM_STATES] = {0};
    for (int column = 0; csv && rows && column < COUNT(COLUMNS); column++) {
        fprintf(csv, "%s%s", COLUMNS[column], column + 1 < COUNT(COLUMNS) ? "," : "\r\n");
        fprintf(rows, "<th>%s", COLUMNS[column]);
    }
    for (int i = 0; csv && rows && i < inventory->count; i++)
        counts[put_row(csv, rows, &inventory->items[i])]++;
    bool made = csv && fclose(csv) == 0;
    made = rows && fclose(rows) == 0 && made;
    const char *page =
        made ? arena_print(&scratch,
                           "%s<p>%d done, %d failed, %d skipped, %d pending.\n<table><tr>%s\n</table></html>\n",
                           PAGE_HEAD, counts[ITEM_DONE], counts[ITEM_FAILED], counts[ITEM_SKIPPED],
                           counts[ITEM_PENDING], rows_text)
             : NULL;
    bool written = staging_write_text(path_join(&scratch, folder, "summary.html"), page, error) &&
                   staging_write_text(path_join(&scratch, folder, "summary.csv"), csv_text, error);
    free(csv_text);
    free(rows_text);
    return written;
}
