/*
 * What has happened to a table since an instant, by its commit rows alone. All of this reads the
 * catalog by one flake_own_snapshot().
 */
#ifndef FLAKE_BACKLOG_H
#define FLAKE_BACKLOG_H

#include "utils/relcache.h"

#include "src/catalog/offsets.h"

/* The commits that "until" includes and "since" does not. */
typedef struct FlakePeriod
{
	Snapshot snapshot;
	FlakeInstant since;
	FlakeInstant until;
} FlakePeriod;

/* These leave out checkpoints, and rows that only repeat what an earlier store has. */
extern void flake_period_scan_begin(FlakeOwnScan *scan, const FlakePeriod *period, uint64 store_id,
									const char *table_name);
extern bool flake_period_scan_next(FlakeOwnScan *scan, const FlakePeriod *period,
								   FlakeCommit *commit);

/* Is all kept from the instant on, or from the table's creation if that is later? */
extern bool flake_history_reaches(Snapshot snapshot, Oid relation_id, const FlakeHistory *history,
								  FlakeInstant instant);

typedef struct FlakeBacklog
{
	bool is_lost;
	TimestampTz oldest;	 /* the first change or rewrite, or DT_NOEND */
	uint64 rows;		 /* roughly, but 0 only if a stream would show none */
	uint64 deleted_rows; /* among those */
} FlakeBacklog;

/* Stops counting at "most_rows". */
extern FlakeBacklog flake_table_backlog(Snapshot snapshot, Relation relation,
										const FlakeOffset *offset, uint64 most_rows);

/* When a stream with this backlog goes stale, by flake_service_now(); or DT_NOEND. */
extern TimestampTz flake_backlog_deadline(FlakeBacklog backlog, int64 retention);

/* Adds what the table's streams need. */
extern void flake_keep_for_streams(Relation relation, int64 retention, FlakeKeep *keep);

#endif
