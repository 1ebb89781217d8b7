/*
 * Ordinals. From its highest bits down, one has the number of its source among the branches of an
 * Append, a place in that source, and zeros, which Encode uses to part the matches of one row.
 */
#ifndef FLAKE_NUMBER_H
#define FLAKE_NUMBER_H

#include "src/scan/operator/stage.h"

#define FLAKE_ORDINAL_TIE_BITS 13

/* Stands for the NULL of a row that an outer join has added. */
#define FLAKE_NO_ORDINAL (INT64CONST(1) << 62)

/* Adds an ordinal to the plan's targets, and Number stages above the sources that drive it. */
extern FlakePlan *flake_plan_ordinals(FlakePlan *plan);

/* Is one of those a scan? */
extern bool flake_is_driven_by_scan(const FlakePlan *plan);

/* The stages that an ordinal passes through, as one process sees them. */
typedef struct FlakeOrdinalPath
{
	List *sources; /* the Number stages */
	List *movers;  /* those that may change the order of rows */
	bool has_join;
} FlakeOrdinalPath;

extern FlakeOrdinalPath flake_ordinal_path(FlakeStage *top);

/*
 * Until this is true, the process gets its rows in ranges, of which it has all the rows, in order.
 * A range ends when either of the next two changes. "ordinal" is of its latest batch.
 */
extern bool flake_rows_are_mixed(const FlakeOrdinalPath *path);
extern uint64 flake_ordinal_breaks(const FlakeOrdinalPath *path);
extern int64 flake_ordinal_range(const FlakeOrdinalPath *path, int64 ordinal);

/* The stage that the row came from. */
extern FlakeStage *flake_ordinal_source(const FlakeOrdinalPath *path, int64 ordinal);

/* Tells the sources, in all processes, that rows after this one are not needed. */
extern void flake_stop_after(const FlakeOrdinalPath *path, int64 ordinal);

#endif
