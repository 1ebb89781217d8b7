/*
 * A scan of the past is "TABLESAMPLE flake.past(point)". In that form PostgreSQL checks privileges,
 * applies row security, expands partitions and prints views as for any other scan of the table.
 */
#ifndef FLAKE_PAST_SCAN_H
#define FLAKE_PAST_SCAN_H

#include "nodes/execnodes.h"

#include "src/am/past/point.h"
#include "src/catalog/manifest.h"

extern Oid flake_point_type(void);
extern TableSampleClause *flake_past_clause(Expr *point);

/* The point of such a clause. NULL for another clause, or none. */
extern Expr *flake_past_point(const TableSampleClause *clause);

static inline bool
flake_is_sampled(const RangeTblEntry *entry)
{
	return entry->tablesample != NULL && flake_past_point(entry->tablesample) == NULL;
}

extern void flake_check_is_flake_table(Relation relation);

/*
 * As flake_table_at(), for a partition or a child that is read as a part of "top_id", if that is
 * valid. One that did not exist yet is empty, unless no member did.
 */
extern FlakeManifest *flake_member_at(Relation relation, TimestampTz time, Oid top_id);

/* How a table is read at a FLAKE_POINT_STREAM. An estimate is NULL if there is none. */
typedef struct FlakeStreamScans
{
	FlakeManifest *(*read)(Oid stream_id, Relation relation);
	FlakeManifest *(*estimate)(Oid stream_id, Relation relation);
} FlakeStreamScans;

extern FlakeStreamScans flake_stream_scans;

/* One node's view of the past, over all its executions. All zero at first. */
typedef struct FlakePastScan
{
	FlakeManifest *manifest;
	TimestampTz time;
	MemoryContext context;
} FlakePastScan;

/* Starts an execution. If that needs another manifest, the earlier one is freed. */
extern void flake_past_scan_turn(FlakePastScan *scan, Relation relation, FlakePoint point,
								 EState *executor, Index range_index);

/* What a SampleScan reads if its method is flake.past, and otherwise NULL. */
extern FlakeManifest *flake_past_of_sample(const SampleScanState *state);

/*
 * WHERE CURRENT OF goes by the TID that a cursor's scan stands on. That of a row of the past may
 * now be another row's, so it gets one that no row has.
 */
extern void flake_hide_past_tid(ItemPointer tid);
extern void flake_refuse_past_tid(ItemPointer tid);

#endif
