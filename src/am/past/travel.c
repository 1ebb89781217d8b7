/*
 * Time travel for one table.
 */
#include "postgres.h"

#include "access/xact.h"
#include "utils/memutils.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "src/am/past/retention.h"
#include "src/am/past/travel.h"
#include "src/anchor/counter.h"
#include "src/catalog/unseen.h"
#include "src/store/home.h"

static bool has_travelled;

bool
flake_has_travelled(void)
{
	return has_travelled;
}

/* From the transaction's start, as offsets are, so that "-1 day" is within a day's retention. */
static TimestampTz
retention_start(Relation relation)
{
	return GetCurrentTransactionStartTimestamp() - flake_table_retention(relation);
}

TimestampTz
flake_table_earliest(Relation relation)
{
	Oid relation_id = RelationGetRelid(relation);
	Snapshot snapshot = flake_own_snapshot();
	FlakeHistory history = flake_read_history(snapshot, relation_id);
	TimestampTz earliest = DT_NOEND;

	if (flake_history_is_readable(&history))
		earliest = Max(history.eras[0].stamp, retention_start(relation));
	for (int64 era = history.count; era > 0 && earliest != DT_NOEND; era--)
	{
		TimestampTz floor =
			flake_store_floor(snapshot, flake_store_of_era(snapshot, relation_id, &history, era));

		earliest = Max(earliest, floor);
	}
	UnregisterSnapshot(snapshot);
	return earliest;
}

static char *
show_time(TimestampTz time)
{
	return pstrdup(timestamptz_to_str(time));
}

void
flake_report_out_of_range(Relation relation, TimestampTz time)
{
	const char *name = RelationGetRelationName(relation);
	TimestampTz earliest;

	if (!RelationIsPermanent(relation))
		ereport(ERROR, (errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
						errmsg("table \"%s\" has no history", name),
						errdetail("Temporary and unlogged tables keep none."),
						errhint("Use a permanent table.")));
	earliest = flake_table_earliest(relation);
	if (earliest == DT_NOEND)
		ereport(ERROR, (errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
						errmsg("table \"%s\" has no history", name),
						errdetail("This transaction has created or rewritten it."),
						errhint("Its history begins when the transaction commits.")));
	ereport(ERROR,
			(errcode(ERRCODE_DATETIME_VALUE_OUT_OF_RANGE),
			 time < earliest ? errmsg("point is before the history of table \"%s\"", name)
							 : errmsg("point is in the future of table \"%s\"", name),
			 errdetail("The point is %s. The valid range is from %s to now.", show_time(time),
					   show_time(earliest)),
			 errhint("flake.versions() lists the table's versions. Retention limits how far back "
					 "they go.")));
}

void
flake_report_locking_past(const char *table_name)
{
	ereport(ERROR, (errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
					errmsg("cannot lock rows in the past of table \"%s\"", table_name),
					errhint("Name the other tables, as in FOR UPDATE OF.")));
}

/* A stamp can be ahead of a clock that was set back. */
static bool
is_in_future(TimestampTz time)
{
	return time > GetCurrentTimestamp() && time > flake_last_stamp();
}

void
flake_lock_homes(Relation relation, const FlakeManifest *manifest)
{
	uint64 own_id = flake_store_id(relation);
	uint64 last_id = own_id;

	for (int i = 0; i < manifest->count; i++)
	{
		uint64 home_id = manifest->partitions[i].ref.store_id;

		if (manifest->partitions[i].inlined != NULL || home_id == own_id || home_id == last_id)
			continue;
		flake_lock_home(home_id, RelationGetRelationName(relation));
		last_id = home_id;
	}
}

static bool
look_up(Relation relation, FlakeCatalogVersion version, TimestampTz time, FlakeManifest **manifest)
{
	const char *name = RelationGetRelationName(relation);
	MemoryContext caller = MemoryContextSwitchTo(
		AllocSetContextCreate(CurrentMemoryContext, "flake time travel", ALLOCSET_DEFAULT_SIZES));
	Snapshot snapshot = flake_own_snapshot();
	FlakeHistory history = flake_read_history(snapshot, RelationGetRelid(relation));
	int64 era = flake_era_at(&history, (FlakeInstant){time});
	bool exists = flake_history_is_readable(&history);
	FlakePast past;
	MemoryContext scratch;

	if (exists && era > 0)
		exists = flake_find_past(
			snapshot, flake_store_of_era(snapshot, RelationGetRelid(relation), &history, era),
			(FlakeInstant){time}, name, &past);
	scratch = MemoryContextSwitchTo(caller);
	if (exists && era > 0)
	{
		TimestampTz era_end = era < history.count ? history.eras[era].stamp : DT_NOEND;

		*manifest = flake_past_manifest(snapshot, &past, name);
		flake_remember_lookup(&past, (FlakeLookup){RelationGetRelid(relation), version, time,
												   Min(past.next_stamp, era_end)});
	}

	/* A history that has been cut or has expired does not begin with the table. */
	if (exists && era == 0)
		exists = history.eras[0].ending == FLAKE_ENDING_BIRTH;
	UnregisterSnapshot(snapshot);
	MemoryContextDelete(scratch);
	return exists;
}

/* Sets "manifest" unless the time is before the table's beginning. False if it is lost. */
static bool
read_table(Relation relation, TimestampTz time, FlakeManifest **manifest)
{
	FlakeCatalogVersion version = flake_catalog_version();

	*manifest = flake_recall_past(RelationGetRelid(relation), version, time);
	return *manifest != NULL || look_up(relation, version, time, manifest);
}

FlakeManifest *
flake_table_estimate_at(Relation relation, TimestampTz time)
{
	FlakeManifest *manifest = NULL;

	if (!RelationIsPermanent(relation) || !read_table(relation, time, &manifest))
		return NULL;
	return manifest != NULL ? manifest : flake_manifest_empty();
}

uint64
flake_rows_before_emptying(Relation relation)
{
	Snapshot snapshot = flake_own_snapshot();
	FlakeHistory history = flake_read_history(snapshot, RelationGetRelid(relation));
	int64 era = history.count - 1;
	const FlakeManifest *manifest;

	UnregisterSnapshot(snapshot);
	while (era > 0 && history.eras[era].ending != FLAKE_ENDING_EMPTY)
		era--;
	manifest = era > 0 ? flake_table_estimate_at(relation, history.eras[era].stamp - 1) : NULL;
	return manifest != NULL ? manifest->rows : 0;
}

FlakeManifest *
flake_table_at(Relation relation, TimestampTz time, bool may_be_unborn)
{
	FlakeManifest *manifest = NULL;

	has_travelled = true;
	if (!RelationIsPermanent(relation) || time < retention_start(relation) || is_in_future(time))
		flake_report_out_of_range(relation, time);
	if (flake_store_id(relation) != 0)
		flake_await_stamped(relation, flake_store_id(relation), time);
	if (!read_table(relation, time, &manifest) || (manifest == NULL && !may_be_unborn))
		flake_report_out_of_range(relation, time);
	if (manifest != NULL)
		flake_lock_homes(relation, manifest);
	return manifest;
}
