/* A virtual scanner at the other end of the wire: plays a full scan to a server, and obeys its decisions. */
#pragma once

#include "plugin/input/intake.h"
#include "plugin/output.h"
#include "plugin/parameters.h"

typedef struct {
    const char *address;
    const char *calibration; /* its name on the server */
    Parameters parameters;
    double deadline; /* seconds after which a decision is late, and the scan goes on */
    Request request; /* its goal and its on_round */
} ScannerSetup;

typedef struct Scanner Scanner;

/* All arguments must outlive the result. */
Scanner *scanner_play(const ScannerSetup *setup, const Scan *scan, const Recording *recording, Error *error);

/* The server's images and report; or, if the connection was lost, the direct image of the completed scan. */
const Output *scanner_output(const Scanner *scanner);

void scanner_free(Scanner *scanner);
