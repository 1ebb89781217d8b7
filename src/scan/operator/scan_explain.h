/*
 * EXPLAIN of a table scan.
 */
#ifndef FLAKE_SCAN_EXPLAIN_H
#define FLAKE_SCAN_EXPLAIN_H

#include "src/scan/operator/stage.h"

/* "pruning" has the conditions that are tested against zones. */
extern void flake_explain_scan(FlakeExplain *explain, FlakeStage *scan, List *pruning);

#endif
