/* summary.csv and summary.html: a row for each file of a batch. */
#pragma once

#include "plugin/batch/inventory.h"

bool summary_write(const Inventory *inventory, const char *folder, Error *error);
