/*
 * A round can give back only what an earlier one retired, and move partitions only into what has
 * been given back. So a table that has lost most of its rows takes three: rewrite, move, truncate.
 */
#include "postgres.h"

#include "access/relation.h"
#include "access/xact.h"
#include "commands/vacuum.h"
#include "storage/procarray.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"

#include "src/am/crypt/sweep.h"
#include "src/am/past/holder.h"
#include "src/am/table.h"
#include "src/am/upkeep/checkpoint.h"
#include "src/am/upkeep/rounds.h"
#include "src/am/upkeep/sweep.h"
#include "src/base/clock.h"
#include "src/base/tables.h"

/* So that it ends even if others make work as fast as we do it. */
#define MAX_ROUNDS 64

/* Short statements end within this time. What longer ones hold back is left for the next run. */
#define HORIZON_MILLISECONDS 100
#define HORIZON_POLL_MILLISECONDS 2

/* A patient run repeats that wait so often, in all its rounds together. */
#define PATIENT_HORIZON_WAITS 20

Relation
flake_open_for_upkeep(Oid relation_id)
{
	Relation relation = try_relation_open(relation_id, ShareUpdateExclusiveLock);

	if (relation == NULL || (flake_is_table(relation) && !RELATION_IS_OTHER_TEMP(relation) &&
							 !flake_is_holder(relation) && flake_store_id(relation) != 0))
		return relation;
	relation_close(relation, NoLock);
	return NULL;
}

bool
flake_may_truncate(Relation relation)
{
	return flake_truncate_option((StdRdOptions *) relation->rd_options);
}

bool
flake_may_clean_indexes(Relation relation)
{
	const StdRdOptions *options = (const StdRdOptions *) relation->rd_options;

	return options == NULL ||
		   options->vacuum_index_cleanup != STDRD_OPTION_VACUUM_INDEX_CLEANUP_OFF;
}

bool
flake_await_horizon(TransactionId xid)
{
	/* Any relation of this database that is not a catalog has the same horizon. */
	Relation sample;
	int waited = 0;

	StartTransactionCommand();
	sample = relation_open(flake_own_relation_id("commit_catalog"), AccessShareLock);
	InvalidateCatalogSnapshot();
	for (; waited < HORIZON_MILLISECONDS &&
		   !TransactionIdPrecedes(xid, GetOldestNonRemovableTransactionId(sample));
		 waited += HORIZON_POLL_MILLISECONDS)
		flake_nap(HORIZON_POLL_MILLISECONDS);
	relation_close(sample, AccessShareLock);
	CommitTransactionCommand();
	return waited < HORIZON_MILLISECONDS;
}

/* Sets "frees_pages" if the next round could give back what this one lets expire. */
static FlakeMerged
run_round(Relation relation, FlakePolicy policy, bool is_last, FlakeTally *tally, bool *frees_pages)
{
	FlakeSurvey survey = flake_settle(relation);
	FlakeMerged merged = {0};

	tally->freed_pages += survey.freed_pages;
	tally->purged_rows += survey.purged.rows;
	*frees_pages = survey.purged.frees_pages && !is_last;
	if (survey.purged.rows > 0)
		flake_defer_purge(relation);
	if (!is_last)
		merged = flake_merge(relation, &survey, policy);
	if (merged.has_checkpoint)
		return merged;

	if (policy.may_move)
		tally->truncated_pages += flake_give_back_tail(
			relation, policy.thorough ? 1 : FLAKE_LEAST_SHRINKAGE, policy.is_patient);
	flake_report_dead_rows(relation, survey.dead_rows);
	return merged;
}

/* "xid" may have deleted the last rows that named one. */
static void
destroy_idle_keys(Oid relation_id, TransactionId xid)
{
	bool has_any;

	StartTransactionCommand();
	has_any = OidIsValid(flake_extension_schema()) && flake_has_idle_keys(relation_id);
	CommitTransactionCommand();
	if (!has_any)
		return;
	if (TransactionIdIsValid(xid))
		flake_await_horizon(xid);
	StartTransactionCommand();
	flake_sweep_table_keys(relation_id);
	CommitTransactionCommand();
}

bool
flake_run_rounds(Oid relation_id, FlakePolicy policy, FlakeTally *tally)
{
	int spare_waits = policy.is_patient ? PATIENT_HORIZON_WAITS : 0;
	bool is_seen_by_all = true;

	for (int round = 1;; round++)
	{
		FlakeMerged merged = {0};
		bool is_temporary = false;
		bool frees_pages = false;
		Relation relation;
		TransactionId xid;

		StartTransactionCommand();
		relation = flake_open_for_upkeep(relation_id);
		if (relation != NULL)
		{
			merged = run_round(relation, policy, round == MAX_ROUNDS, tally, &frees_pages);
			is_temporary = RelationUsesLocalBuffers(relation);
			relation_close(relation, NoLock);
		}
		xid = GetTopTransactionIdIfAny();
		CommitTransactionCommand();
		if (!merged.has_checkpoint && !frees_pages)
		{
			destroy_idle_keys(relation_id, xid);
			return is_seen_by_all;
		}

		tally->replaced_partitions += merged.replaced;
		tally->recorded_partitions += merged.recorded;
		policy.only_to_shrink |= !merged.is_cut_short;
		do
			is_seen_by_all = is_temporary || flake_await_horizon(xid);
		while (!is_seen_by_all && spare_waits-- > 0);
	}
}
