/*
 * A stream with nothing to show needs none of the history that a purge cuts. At pre-commit, when
 * the purge's checkpoints cover all that they will, its offset moves past the purging transaction.
 */
#include "postgres.h"

#include "access/relation.h"
#include "access/xact.h"
#include "storage/lmgr.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "src/am/table.h"
#include "src/history/stream/cursor.h"
#include "src/history/stream/status.h"
#include "src/history/stream/streams.h"
#include "src/store/home.h"

typedef struct Purged
{
	Oid stream_id;
	CommandId command; /* the last that sees the history */
	SubTransactionId subtransaction;
} Purged;

static List *purged;

static bool
is_noted(Oid stream_id)
{
	ListCell *cell;

	foreach(cell, purged)
		if (((const Purged *) lfirst(cell))->stream_id == stream_id)
			return true;
	return false;
}

void
flake_streams_before_purge(Oid table_id)
{
	MemoryContext caller = MemoryContextSwitchTo(TopTransactionContext);
	Snapshot snapshot;
	List *memberships;
	ListCell *cell;

	CommandCounterIncrement();
	snapshot = flake_own_snapshot();
	memberships = flake_streams_of_table(snapshot, table_id);
	UnregisterSnapshot(snapshot);
	foreach(cell, memberships)
	{
		Purged note = {((const FlakeMembership *) lfirst(cell))->stream_id,
					   GetCurrentCommandId(false), GetCurrentSubTransactionId()};

		if (is_noted(note.stream_id))
			continue;
		LockRelationOid(note.stream_id, ShareUpdateExclusiveLock);
		purged = lappend(purged, memcpy(palloc(sizeof(note)), &note, sizeof(note)));
	}
	MemoryContextSwitchTo(caller);
}

/* An offset that includes this transaction would skip such changes. */
static bool
has_own_changes(Snapshot snapshot, Oid table_id)
{
	Relation relation = relation_open(table_id, NoLock);
	uint64 store_id = flake_home_of_relation(snapshot, table_id).store_id;
	bool found =
		flake_is_table(relation) && (flake_table_has_unpublished_rows(relation) ||
									 (store_id != 0 && store_id != flake_store_id(relation)));

	relation_close(relation, NoLock);
	return found;
}

static bool
has_nothing_to_show(Snapshot snapshot, const FlakeStreamStatus *status,
					const FlakeStreamSource *source)
{
	ListCell *cell;

	if (status->problem != NULL || status->rows > 0 ||
		list_length(status->members) != list_length(source->tables))
		return false;
	foreach(cell, source->tables)
		if (has_own_changes(snapshot, lfirst_oid(cell)))
			return false;
	return true;
}

static FlakeFinished
with_own_transaction(FlakeFinished seen)
{
	uint64 own = U64FromFullTransactionId(GetTopFullTransactionId());
	FlakeFinished set = {.end = Max(seen.end, own + 1)};

	set.running = palloc((seen.running_count + set.end - seen.end) * sizeof(uint64));
	for (int i = 0; i < seen.running_count; i++)
		if (seen.running[i] != own)
			set.running[set.running_count++] = seen.running[i];
	for (uint64 xid = seen.end; xid < own; xid++)
		set.running[set.running_count++] = xid;
	return set;
}

static void
pass_purge(const Purged *note)
{
	FlakeStream stream;
	FlakeStreamSource source;
	FlakeStreamStatus status;
	Snapshot snapshot;

	if (!flake_find_stream(note->stream_id, &stream))
		return;
	source = flake_examine_source(stream.source_id);

	/* This copy sees what others have committed by now, but not the cut. */
	snapshot = flake_own_snapshot();
	snapshot->curcid = note->command;
	status = flake_stream_status(snapshot, &stream, &source, 1);
	if (has_nothing_to_show(snapshot, &status, &source))
	{
		FlakeFinished seen = with_own_transaction(flake_finished_from_snapshot(snapshot));

		status.offset.instant = (FlakeInstant){GetCurrentTimestamp(), &seen};
		flake_set_offset(status.offset, &source);
	}
	UnregisterSnapshot(snapshot);
}

void
flake_purged_streams_before_commit(void)
{
	ListCell *cell;

	if (purged == NIL || !OidIsValid(flake_extension_schema()))
		return;
	CommandCounterIncrement();
	foreach(cell, purged)
		pass_purge(lfirst(cell));
}

void
flake_purged_streams_abort_subtransaction(SubTransactionId subtransaction)
{
	while (purged != NIL && ((const Purged *) llast(purged))->subtransaction >= subtransaction)
		purged = list_delete_last(purged);
}

void
flake_purged_streams_end_transaction(void)
{
	purged = NIL;
}
