/*
 * Removing the index entries of dead rows, and telling the statistics what is left. The caller
 * holds ShareUpdateExclusiveLock, and has just settled the table unless it has no store.
 */
#ifndef FLAKE_SWEEP_H
#define FLAKE_SWEEP_H

#include "storage/bufmgr.h"

#include "src/am/upkeep/settle.h"

typedef enum FlakeSweepWhen
{
	FLAKE_SWEEP_ALWAYS,
	FLAKE_SWEEP_IF_ANY, /* some row has died since the last time */
	FLAKE_SWEEP_IF_MANY /* enough have to pay for reading the indexes */
} FlakeSweepWhen;

typedef struct FlakeSweep
{
	FlakeSweepWhen when;
	int message_level;
	BufferAccessStrategy strategy; /* or NULL */
} FlakeSweep;

/* Needs an active snapshot. Writes no catalog row, but updates the indexes' sizes in place. */
extern void flake_sweep_indexes(Relation relation, const FlakeSurvey *survey, FlakeSweep sweep);

/* The committed rows. */
extern uint64 flake_count_live_rows(Relation relation);

/* These set the counts in pg_stat_user_tables, and leave the number of vacuums alone. */
extern void flake_report_live_rows(Relation relation, uint64 count);
extern void flake_report_dead_rows(Relation relation, uint64 count);

#endif
