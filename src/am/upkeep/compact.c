/*
 * flake.compact(): one round of upkeep in the caller's transaction.
 */
#include "postgres.h"

#include "access/relation.h"
#include "fmgr.h"
#include "utils/rel.h"

#include "src/am/upkeep/checkpoint.h"
#include "src/am/upkeep/owner.h"
#include "src/am/upkeep/rounds.h"
#include "src/am/upkeep/sweep.h"
#include "src/am/upkeep/upkeep.h"

static int64
compact_table(Relation relation, bool relocates)
{
	FlakePolicy policy = {
		.thorough = true, .may_move = flake_may_truncate(relation), .relocates = relocates};
	FlakeSurvey survey = flake_settle(relation);
	FlakeMerged merged = flake_merge(relation, &survey, policy);

	if (survey.purged.rows > 0)
		flake_defer_purge(relation);
	if (merged.has_checkpoint)
		flake_defer_follow_up(relation, survey.recent_rows);
	if (policy.may_move)
		flake_give_back_tail(relation, 1, false);
	if (flake_may_clean_indexes(relation))
		flake_sweep_indexes(relation, &survey, (FlakeSweep){FLAKE_SWEEP_IF_ANY, DEBUG2});
	flake_report_live_rows(relation, flake_count_live_rows(relation));
	flake_report_dead_rows(relation, survey.dead_rows);
	return merged.replaced;
}

void
flake_check_may_move(Oid relation_id)
{
	Relation relation = flake_open_for_upkeep(relation_id);

	if (relation == NULL)
		return;
	flake_check_may_compact("a change of storage");
	if (flake_has_deferred_checkpoint(relation))
		ereport(ERROR,
				(errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				 errmsg("cannot move table \"%s\", which this transaction has compacted or moved",
						RelationGetRelationName(relation)),
				 errhint("Commit first.")));
	relation_close(relation, NoLock);
}

void
flake_apply_storage(Oid relation_id)
{
	Relation relation = flake_open_for_upkeep(relation_id);

	if (relation == NULL)
		return;
	if (!flake_has_deferred_checkpoint(relation))
		compact_table(relation, true);
	relation_close(relation, NoLock);
}

FLAKE_SQL_FUNCTION(flake_compact);

Datum
flake_compact(PG_FUNCTION_ARGS)
{
	int64 replaced = 0;
	List *tables;
	ListCell *cell;

	flake_check_may_compact("flake.compact()");
	tables = flake_lock_owned_tables(PG_GETARG_OID(0), ShareUpdateExclusiveLock, "compact");
	foreach(cell, tables)
	{
		Relation relation = flake_open_for_upkeep(lfirst_oid(cell));

		if (relation == NULL)
			continue;
		if (!flake_has_deferred_checkpoint(relation))
			replaced += compact_table(relation, false);
		relation_close(relation, NoLock);
	}
	PG_RETURN_INT64(replaced);
}
