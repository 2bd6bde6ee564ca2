/* report.html: plugin/page.html, with an output's images and report inside it. */
#pragma once

#include "plugin/output.h"

/* `plot` is the path of an SVG, or NULL. Only with `identifies` does the page name the patient. */
bool page_write(const char *path, const Output *output, const char *plot, bool identifies, Error *error);
