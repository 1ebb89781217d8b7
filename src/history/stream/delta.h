/*
 * The row versions that a table gained and lost in a period, as manifests. A version that was only
 * renumbered is among both; whoever reads them nets those out by lineage.
 */
#ifndef FLAKE_STREAM_DELTA_H
#define FLAKE_STREAM_DELTA_H

#include "src/catalog/backlog.h"

typedef struct FlakeStreamWindow
{
	FlakePeriod period;
	bool is_append_only;
	bool is_initial; /* all tables count as empty at first */
	List *tables;	 /* OIDs of those that take part */
	List *joined;	 /* a FlakeMembership for each of those that has joined in the period */

	/* No version from the middle of the period may be among both the gained and the lost. */
	bool needs_end_versions;
} FlakeStreamWindow;

/*
 * Lists of manifests that have rows, valid until the current memory context is reset or deleted.
 * The caller has checked that the table's history reaches back far enough.
 */
extern List *flake_inserted_rows(const FlakeStreamWindow *window, Relation relation);
extern List *flake_rows_at_start(const FlakeStreamWindow *window, Relation relation);
extern List *flake_rows_at_end(const FlakeStreamWindow *window, Relation relation);

/* These are good only for a walk: their inline partitions have hidden rows. */
extern List *flake_deleted_rows(const FlakeStreamWindow *window, Relation relation);

/* May there be some in any table? It reads no partition. */
extern bool flake_window_deletes(const FlakeStreamWindow *window);

extern uint64 flake_count_rows(List *manifests);

#endif
