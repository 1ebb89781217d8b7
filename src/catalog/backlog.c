/*
 * A stream ages from its oldest unconsumed change, so one on an idle table never goes stale.
 */
#include "postgres.h"

#include "utils/memutils.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "src/anchor/supervision.h"
#include "src/catalog/backlog.h"

#define LONGEST_EXTENSION (14 * USECS_PER_DAY)

/* Stamps do not follow ids, but the last checkpoint before one covers only earlier commits. */
static uint64
first_xid(const FlakePeriod *period, uint64 store_id, const char *table_name)
{
	FlakePast past;

	if (period->since.seen != NULL)
		return flake_finished_first_missing(period->since.seen);
	flake_find_past(period->snapshot, store_id, period->since, table_name, &past);
	return flake_finished_first_missing(&past.covered);
}

void
flake_period_scan_begin(FlakeOwnScan *scan, const FlakePeriod *period, uint64 store_id,
						const char *table_name)
{
	FlakeRange xids = {first_xid(period, store_id, table_name),
					   period->until.seen != NULL ? period->until.seen->end : PG_UINT64_MAX};

	flake_past_commit_scan_begin(scan, period->snapshot, store_id, xids);
}

bool
flake_period_scan_next(FlakeOwnScan *scan, const FlakePeriod *period, FlakeCommit *commit)
{
	while (flake_own_scan_next(scan))
	{
		*commit = flake_commit_scan_read(scan);
		if (!(commit->flags &
			  (FLAKE_COMMIT_CHECKPOINT | FLAKE_COMMIT_INHERITED | FLAKE_COMMIT_EMPTIES)) &&
			flake_instant_includes(period->until, commit->xid, commit->stamp) &&
			!flake_instant_includes(period->since, commit->xid, commit->stamp))
			return true;
	}
	return false;
}

static bool
has_floor_after(Snapshot snapshot, uint64 store_id, FlakeInstant instant)
{
	bool found = false;
	FlakeOwnScan scan;

	flake_past_checkpoint_scan_begin(&scan, snapshot, store_id);
	while (!found && flake_own_scan_next(&scan))
	{
		FlakeListed listed = flake_checkpoint_scan_read(&scan);

		if (flake_instant_includes(instant, listed.xid, listed.stamp))
			break;
		found = listed.is_floor;
	}
	flake_own_scan_end(&scan);
	return found;
}

bool
flake_history_reaches(Snapshot snapshot, Oid relation_id, const FlakeHistory *history,
					  FlakeInstant instant)
{
	int64 first = flake_era_at(history, instant);

	if (!flake_history_is_readable(history) ||
		(first == 0 && history->eras[0].ending != FLAKE_ENDING_BIRTH))
		return false;
	for (int64 era = Max(first, 1); era <= history->count; era++)
		if (has_floor_after(snapshot, flake_store_of_era(snapshot, relation_id, history, era),
							instant))
			return false;
	return true;
}

static void
add_commits(FlakeBacklog *backlog, const FlakePeriod *period, uint64 store_id,
			const char *table_name, bool is_append_only, uint64 most_rows)
{
	FlakeOwnScan scan;
	FlakeCommit commit;

	flake_period_scan_begin(&scan, period, store_id, table_name);
	while (backlog->rows < most_rows && flake_period_scan_next(&scan, period, &commit))
	{
		uint64 deleted = is_append_only ? 0 : flake_commit_scan_deleted(&scan);

		backlog->oldest = Min(backlog->oldest, commit.stamp);
		backlog->rows += commit.inserted + deleted;
		backlog->deleted_rows += deleted;
	}
	flake_own_scan_end(&scan);
}

FlakeBacklog
flake_table_backlog(Snapshot snapshot, Relation relation, const FlakeOffset *offset,
					uint64 most_rows)
{
	Oid relation_id = RelationGetRelid(relation);
	FlakePeriod period = {snapshot, offset->instant, {DT_NOEND}};
	FlakeHistory history = flake_read_history(snapshot, relation_id);
	FlakeBacklog backlog = {.oldest = DT_NOEND};

	/* Its history begins when this transaction commits. */
	if (history.count == 0 && relation->rd_createSubid != InvalidSubTransactionId)
		return backlog;
	backlog.is_lost = !flake_history_reaches(snapshot, relation_id, &history, offset->instant);
	for (int64 era = Max(flake_era_at(&history, offset->instant), 1);
		 !backlog.is_lost && era <= history.count; era++)
	{
		add_commits(&backlog, &period, flake_store_of_era(snapshot, relation_id, &history, era),
					RelationGetRelationName(relation), offset->is_append_only, most_rows);
		if (era == history.count || history.eras[era].store_id == 0)
			continue;
		backlog.oldest = Min(backlog.oldest, history.eras[era].stamp);
		backlog.rows += history.eras[era].ending == FLAKE_ENDING_EMPTY && !offset->is_append_only;
	}
	return backlog;
}

TimestampTz
flake_backlog_deadline(FlakeBacklog backlog, int64 retention)
{
	return backlog.oldest == DT_NOEND ? DT_NOEND
									  : backlog.oldest + Max(retention, LONGEST_EXTENSION);
}

void
flake_keep_for_streams(Relation relation, int64 retention, FlakeKeep *keep)
{
	MemoryContext caller = MemoryContextSwitchTo(
		AllocSetContextCreate(CurrentMemoryContext, "flake backlog", ALLOCSET_SMALL_SIZES));
	Snapshot snapshot = flake_own_snapshot();
	ListCell *cell;

	foreach(cell, flake_streams_of_table(snapshot, RelationGetRelid(relation)))
	{
		const FlakeMembership *membership = lfirst(cell);
		FlakeOffset offset;
		FlakeBacklog backlog;

		if (!flake_read_offset(snapshot, membership->stream_id, &offset))
			continue;
		offset = flake_member_offset(offset, membership);
		backlog = flake_table_backlog(snapshot, relation, &offset, 1);
		if (backlog.is_lost || flake_backlog_deadline(backlog, retention) <= flake_service_now())
			continue;
		if (offset.instant.seen != NULL)
			keep->xid = Min(keep->xid, flake_finished_first_missing(offset.instant.seen));
		else
			keep->stamp = Min(keep->stamp, offset.instant.stamp);
	}
	UnregisterSnapshot(snapshot);
	MemoryContextDelete(MemoryContextSwitchTo(caller));
}
