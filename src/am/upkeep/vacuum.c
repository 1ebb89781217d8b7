/*
 * VACUUM. Other snapshots ignore its transaction, so it must not write catalog rows. A worker does
 * that while it waits, or else the connection itself when the rest of the command is done.
 */
#include "postgres.h"

#include "access/multixact.h"
#include "access/xact.h"
#include "commands/progress.h"
#include "commands/vacuum.h"
#include "miscadmin.h"
#include "pgstat.h"
#include "postmaster/autovacuum.h"
#include "storage/lmgr.h"
#include "storage/procarray.h"
#include "tcop/utility.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "src/am/callbacks.h"
#include "src/am/crypt/sweep.h"
#include "src/am/past/alarm.h"
#include "src/am/past/holder.h"
#include "src/am/upkeep/courtesy.h"
#include "src/am/upkeep/sweep.h"
#include "src/am/upkeep/worker.h"
#include "src/base/array.h"

typedef struct Leftover
{
	Oid relation_id;
	FlakePolicy policy;
	int message_level;
} Leftover;

/* The tables that the running command could not get a worker for. */
typedef struct Leftovers
{
	MemoryContext context;
	Leftover *items;
	int64 count;
	int64 capacity;
} Leftovers;

/* NULL in autovacuum, and in a command that began before the library was loaded. */
static Leftovers *leftovers;

static ProcessUtility_hook_type next_process_utility;

static void
report_tally(int level, const char *table_name, const FlakeTally *tally)
{
	ereport(level, (errmsg("table \"%s\": " INT64_FORMAT " partitions replaced by " INT64_FORMAT
						   ", " INT64_FORMAT " pages freed, " INT64_FORMAT " given back",
						   table_name, tally->replaced_partitions, tally->recorded_partitions,
						   tally->freed_pages, tally->truncated_pages)));
}

/* Returns whether the running command will see to it. */
static bool
leave_over(Leftover leftover)
{
	if (leftovers == NULL)
	{
		ereport(flake_is_autovacuum() ? LOG : WARNING,
				(errcode(ERRCODE_CONFIGURATION_LIMIT_EXCEEDED),
				 errmsg("could not compact table \"%s\": no background worker is free",
						get_rel_name(leftover.relation_id)),
				 errhint("Run VACUUM again, or raise \"max_worker_processes\".")));
		return false;
	}
	leftovers->items = flake_array_grow(leftovers->context, leftovers->items, leftovers->count,
										&leftovers->capacity, sizeof(Leftover));
	leftovers->items[leftovers->count++] = leftover;
	return true;
}

/* Returns the last survey. */
static FlakeSurvey
compact(Relation relation, const VacuumParams *parameters, int level)
{
	FlakePolicy policy = {
		.thorough = true, .bounded = true, .may_move = parameters->truncate == VACOPTVALUE_ENABLED};
	FlakeSurvey survey = flake_settle(relation);
	FlakeTally tally = {0};
	bool is_left_over = false;

	if (survey.purged.rows > 0 || flake_merge_pays(relation, &survey, policy) ||
		flake_has_idle_keys(RelationGetRelid(relation)))
	{
		if (RelationUsesLocalBuffers(relation) || !flake_worker_run(relation, policy, &tally))
			is_left_over = leave_over((Leftover){RelationGetRelid(relation), policy, level});
		tally.freed_pages += survey.freed_pages;
		survey = flake_settle(relation);
	}
	tally.freed_pages += survey.freed_pages;
	if (policy.may_move)
		tally.truncated_pages += flake_give_back_tail(relation, 1, false);
	if (!is_left_over)
		report_tally(level, RelationGetRelationName(relation), &tally);
	return survey;
}

static void
update_class(Relation relation, uint64 rows)
{
	Form_pg_class class = relation->rd_rel;

	/* A rewriting ALTER TABLE makes these valid, and then they hold back the whole database's. */
	TransactionId frozen_xid = TransactionIdIsValid(class->relfrozenxid)
								   ? GetOldestNonRemovableTransactionId(relation)
								   : InvalidTransactionId;
	MultiXactId min_multi =
		MultiXactIdIsValid(class->relminmxid) ? GetOldestMultiXactId() : InvalidMultiXactId;

	flake_update_class(relation, RelationGetNumberOfBlocks(relation), (double) rows, frozen_xid,
					   min_multi);
}

static void
vacuum_table(Relation relation, const VacuumParams *parameters, BufferAccessStrategy strategy)
{
	int level = parameters->options & VACOPT_VERBOSE ? INFO : DEBUG2;
	FlakeSweepWhen when =
		parameters->index_cleanup == VACOPTVALUE_ENABLED ? FLAKE_SWEEP_ALWAYS : FLAKE_SWEEP_IF_ANY;
	TimestampTz start = GetCurrentTimestamp();
	FlakeSurvey survey = {0};
	uint64 rows;

	pgstat_progress_start_command(PROGRESS_COMMAND_VACUUM, RelationGetRelid(relation));
	pgstat_progress_update_param(PROGRESS_VACUUM_PHASE, PROGRESS_VACUUM_PHASE_VACUUM_HEAP);
	if (flake_store_id(relation) != 0)
		survey = compact(relation, parameters, level);

	pgstat_progress_update_param(PROGRESS_VACUUM_PHASE, PROGRESS_VACUUM_PHASE_VACUUM_INDEX);
	if (parameters->index_cleanup != VACOPTVALUE_DISABLED)
		flake_sweep_indexes(relation, &survey, (FlakeSweep){when, level, strategy});

	rows = flake_count_live_rows(relation);
	update_class(relation, rows);
	flake_report_vacuum(RelationGetRelid(relation), (PgStat_Counter) rows, start);
	flake_report_live_rows(relation, rows);
	flake_report_dead_rows(relation, survey.dead_rows);
	pgstat_progress_end_command();
	if (flake_is_autovacuum() && parameters->log_min_duration >= 0 &&
		TimestampDifferenceExceeds(start, GetCurrentTimestamp(), parameters->log_min_duration))
		level = LOG;
	ereport(level, (errmsg("table \"%s\": " UINT64_FORMAT " rows remain, " UINT64_FORMAT
						   " are dead but not yet removable",
						   RelationGetRelationName(relation), rows, survey.dead_rows)));
}

/* Autovacuum gives way as a worker does, unless it runs to prevent wraparound. */
static void
vacuum_courteously(Relation relation, VacuumParams *parameters, BufferAccessStrategy strategy)
{
	if (flake_is_holder(relation))
	{
		flake_alarm_ring();
		return;
	}
	if (!flake_is_autovacuum() || parameters->is_wraparound)
	{
		vacuum_table(relation, parameters, strategy);
		return;
	}
	PG_TRY();
	{
		flake_courtesy_begin();
		if (flake_courteous_lock(FLAKE_WATCHED_TABLE, RelationGetRelid(relation)))
		{
			vacuum_table(relation, parameters, strategy);
			flake_courteous_unlock(FLAKE_WATCHED_TABLE);
		}
	}
	PG_FINALLY();
	{
		flake_courtesy_end();
	}
	PG_END_TRY();
}

/* VACUUM has begun a transaction for its caller to commit, and so must we. */
static void
finish_leftover(const Leftover *leftover)
{
	LockRelId table = {leftover->relation_id, MyDatabaseId};
	FlakeTally tally = {0};
	char *table_name;

	LockRelationIdForSession(&table, ShareUpdateExclusiveLock);
	CommitTransactionCommand();
	flake_run_rounds(leftover->relation_id, leftover->policy, &tally);
	StartTransactionCommand();
	table_name = get_rel_name(leftover->relation_id);
	UnlockRelationIdForSession(&table, ShareUpdateExclusiveLock);
	if (table_name != NULL)
		report_tally(leftover->message_level, table_name, &tally);
}

static void
process_utility(PlannedStmt *statement, const char *text, bool read_only_tree,
				ProcessUtilityContext context, ParamListInfo parameters,
				QueryEnvironment *environment, DestReceiver *destination,
				QueryCompletion *completion)
{
	Leftovers *outer = leftovers;
	Leftovers own = {CurrentMemoryContext};

	leftovers = IsA(statement->utilityStmt, VacuumStmt) ? &own : outer;
	PG_TRY();
	{
		(next_process_utility != NULL ? next_process_utility : standard_ProcessUtility)(
			statement, text, read_only_tree, context, parameters, environment, destination,
			completion);
	}
	PG_FINALLY();
	{
		leftovers = outer;
	}
	PG_END_TRY();
	for (int64 i = 0; i < own.count; i++)
		finish_leftover(&own.items[i]);
}

void
flake_add_vacuum_callbacks(TableAmRoutine *routine)
{
	routine->relation_vacuum = vacuum_courteously;
	next_process_utility = ProcessUtility_hook;
	ProcessUtility_hook = process_utility;
}
