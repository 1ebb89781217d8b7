/*
 * The source that reads a table: claims morsels, prunes their blocks, and reads ahead.
 */
#ifndef FLAKE_TABLE_SCAN_H
#define FLAKE_TABLE_SCAN_H

#include "src/scan/expr/batch.h"
#include "src/skew/morsels.h"
#include "src/scan/operator/profile.h"
#include "src/scan/prune/pruner.h"

typedef struct FlakeTableScan FlakeTableScan;

/* "first_columns" are read ahead from the start: those of the first condition, if there is one. */
extern FlakeTableScan *flake_table_scan_create(Relation relation, FlakePruner *pruner,
											   Bitmapset *first_columns, FlakeProfile *profile);
extern FlakeSource *flake_table_scan_source(FlakeTableScan *scan);

/* If the consumer "may_stop" at any row, the scan starts with small reads. */
extern void flake_table_scan_start(FlakeTableScan *scan, FlakeScanList *list, bool may_stop);

/* Ends it, after which the list may be freed. */
extern void flake_table_scan_stop(FlakeTableScan *scan);

extern void flake_table_scan_close(FlakeTableScan *scan);

#endif
