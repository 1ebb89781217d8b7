/*
 * A window's snapshot stays registered to the end of the transaction. So the catalog rows and pages
 * that it needs outlast another transaction's moving the offset.
 */
#include "postgres.h"

#include "access/parallel.h"
#include "access/xact.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "tcop/utility.h"
#include "utils/acl.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "src/history/stream/cursor.h"
#include "src/history/stream/status.h"
#include "src/history/stream/streams.h"

typedef struct Cursor
{
	FlakeOffset offset; /* as it was found */
	FlakeStreamWindow window;
	List *departed; /* OIDs of the tables that the stream no longer follows */
	SubTransactionId opened_in;
	bool knows_deletes;
	bool deletes;

	/* These are invalid until it happens, and again after a rollback. */
	SubTransactionId consumed_in;
	SubTransactionId forgotten_in;
} Cursor;

static List *cursors;

/* Where the transaction's windows end, so that its streams show the same commits. */
static FlakeInstant common_end;

static Cursor *
find_cursor(Oid stream_id)
{
	ListCell *cell;

	foreach(cell, cursors)
	{
		Cursor *cursor = lfirst(cell);

		if (cursor->offset.stream_id == stream_id &&
			cursor->forgotten_in == InvalidSubTransactionId)
			return cursor;
	}
	return NULL;
}

static FlakeInstant
instant_of(Snapshot snapshot, TimestampTz time)
{
	FlakeFinished *seen = palloc(sizeof(FlakeFinished));

	*seen = flake_finished_from_snapshot(snapshot);
	return (FlakeInstant){time, seen};
}

FlakeInstant
flake_present_instant(void)
{
	Snapshot snapshot;
	FlakeInstant instant;

	if (IsolationUsesXactSnapshot())
		return instant_of(GetTransactionSnapshot(), GetCurrentTransactionStartTimestamp());
	snapshot = flake_own_snapshot();
	instant = instant_of(snapshot, GetCurrentTimestamp());
	UnregisterSnapshot(snapshot);
	return instant;
}

static void
report_conflict(Oid stream_id)
{
	ereport(ERROR, (errcode(ERRCODE_T_R_SERIALIZATION_FAILURE),
					errmsg("could not serialize access to stream \"%s\"", get_rel_name(stream_id)),
					errdetail("Another transaction has moved its offset."),
					errhint("Run the transaction again.")));
}

static bool
follows(FlakeInstant end, const FlakeOffset *offset)
{
	if (offset->moved_by != flake_own_xid())
		return flake_finished_contains(end.seen, offset->moved_by);
	return offset->instant.seen != NULL && flake_finished_includes(end.seen, offset->instant.seen);
}

Snapshot
flake_snapshot_for_stream(Oid stream_id)
{
	Snapshot snapshot = flake_own_snapshot();
	FlakeOffset offset;

	if (!IsolationUsesXactSnapshot() || !flake_read_offset(snapshot, stream_id, &offset) ||
		offset.moved_by == flake_own_xid() || follows(flake_present_instant(), &offset))
		return snapshot;
	UnregisterSnapshot(snapshot);
	snapshot = RegisterSnapshot(GetTransactionSnapshot());
	if (!flake_read_offset(snapshot, stream_id, &offset))
		report_conflict(stream_id);
	return snapshot;
}

/* One that joins after the window's end is left for the next. */
static void
add_tables(FlakeStreamWindow *window, List *members)
{
	ListCell *cell;

	foreach(cell, members)
	{
		FlakeMembership *member = lfirst(cell);

		if (member->joined_by != 0 &&
			(window->is_initial ||
			 !flake_finished_contains(window->period.until.seen, member->joined_by)))
			continue;
		window->tables = lappend_oid(window->tables, member->table_id);
		if (member->joined_by != 0)
			window->joined = lappend(window->joined, member);
	}
}

static Cursor *
open_cursor(const FlakeStream *stream, const FlakeStreamSource *source)
{
	MemoryContext caller = MemoryContextSwitchTo(TopTransactionContext);
	Snapshot snapshot = flake_snapshot_for_stream(stream->id);
	FlakeStreamStatus status = flake_stream_status(snapshot, stream, source, 1);
	const FlakeOffset *offset = &status.offset;
	Cursor *cursor = palloc(sizeof(Cursor));

	if (status.problem != NULL)
		flake_report_stale(stream->id, status.problem);
	if (common_end.seen == NULL)
		common_end = IsolationUsesXactSnapshot() ? flake_present_instant()
												 : instant_of(snapshot, GetCurrentTimestamp());
	*cursor = (Cursor){
		*offset,
		{{snapshot, offset->instant, common_end}, offset->is_append_only, offset->is_initial},
		status.departed,
		GetCurrentSubTransactionId()};
	if (offset->is_initial)
		cursor->window.period.until = offset->instant;
	else if (!follows(common_end, offset))
		cursor->window.period.until = instant_of(snapshot, GetCurrentTimestamp());
	add_tables(&cursor->window, status.members);
	cursors = lappend(cursors, cursor);
	RegisterSnapshotOnOwner(snapshot, TopTransactionResourceOwner);
	UnregisterSnapshot(snapshot);
	MemoryContextSwitchTo(caller);
	return cursor;
}

/* The transaction itself may have detached or rewritten a table, whose old rows then do not fit. */
static void
check_source_is_unchanged(const Cursor *cursor, const FlakeStreamSource *source)
{
	Snapshot snapshot = flake_own_snapshot();
	bool is_unchanged = list_difference_oid(cursor->window.tables, source->tables) == NIL &&
						list_difference_oid(source->named, cursor->window.tables) == NIL;
	ListCell *cell;

	foreach(cell, cursor->window.tables)
	{
		FlakeHistory then = flake_read_history(cursor->window.period.snapshot, lfirst_oid(cell));
		FlakeHistory now = flake_read_history(snapshot, lfirst_oid(cell));

		is_unchanged &= flake_history_is_readable(&then) == flake_history_is_readable(&now);
	}
	UnregisterSnapshot(snapshot);
	if (!is_unchanged)
		ereport(ERROR, (errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
						errmsg("source of stream \"%s\" was altered after this transaction read it",
							   get_rel_name(cursor->offset.stream_id)),
						errhint("Read the stream in another transaction.")));
}

static Cursor *
use_cursor(Oid stream_id)
{
	FlakeStream stream = flake_require_stream(stream_id);
	FlakeStreamSource source = flake_require_source(stream.source_id);
	Cursor *cursor = find_cursor(stream_id);

	if (IsParallelWorker())
		ereport(ERROR,
				(errcode(ERRCODE_INVALID_TRANSACTION_STATE),
				 errmsg("cannot read stream \"%s\" in a parallel worker", get_rel_name(stream_id)),
				 errhint("Declare the function that reads it PARALLEL UNSAFE.")));
	if (cursor == NULL)
		return open_cursor(&stream, &source);
	check_source_is_unchanged(cursor, &source);
	return cursor;
}

const FlakeStreamWindow *
flake_stream_window(Oid stream_id)
{
	return &use_cursor(stream_id)->window;
}

bool
flake_stream_deletes(Oid stream_id)
{
	Cursor *cursor = find_cursor(stream_id);

	if (cursor == NULL)
		cursor = use_cursor(stream_id);
	if (!cursor->knows_deletes)
		cursor->deletes = flake_window_deletes(&cursor->window);
	cursor->knows_deletes = true;
	return cursor->deletes;
}

const FlakeStreamWindow *
flake_fixed_window(Oid stream_id)
{
	const Cursor *cursor = find_cursor(stream_id);

	return cursor != NULL ? &cursor->window : NULL;
}

void
flake_lock_offset(Oid stream_id)
{
	PreventCommandIfReadOnly("a change of a stream's offset");
	if (pg_class_aclcheck(stream_id, GetUserId(), ACL_UPDATE) != ACLCHECK_OK)
		ereport(ERROR, (errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
						errmsg("permission denied to move the offset of stream \"%s\"",
							   get_rel_name(stream_id)),
						errhint("To consume or reset a stream you need UPDATE on it.")));
	LockRelationOid(stream_id, ShareUpdateExclusiveLock);
}

static void
settle_memberships(const Cursor *cursor)
{
	Oid stream_id = cursor->offset.stream_id;
	ListCell *cell;

	foreach(cell, cursor->departed)
		flake_remove_membership(stream_id, lfirst_oid(cell));
	foreach(cell, cursor->window.joined)
	{
		Oid table_id = ((const FlakeMembership *) lfirst(cell))->table_id;

		flake_remove_membership(stream_id, table_id);
		flake_add_membership((FlakeMembership){stream_id, table_id});
	}
}

void
flake_consume_stream(Oid stream_id)
{
	Cursor *cursor = use_cursor(stream_id);
	Snapshot snapshot;
	FlakeOffset offset;

	if (cursor->consumed_in != InvalidSubTransactionId)
		return;
	snapshot = flake_own_snapshot();
	if (!flake_read_offset(snapshot, stream_id, &offset) ||
		offset.moved_by != cursor->offset.moved_by)
		report_conflict(stream_id);
	UnregisterSnapshot(snapshot);
	offset.instant = cursor->window.period.until;
	offset.is_initial = false;
	offset.moved_by = U64FromFullTransactionId(GetTopFullTransactionId());
	flake_write_offset(&offset);
	settle_memberships(cursor);
	cursor->consumed_in = GetCurrentSubTransactionId();
}

static void
forget_window(Oid stream_id)
{
	Cursor *cursor = find_cursor(stream_id);

	if (cursor != NULL)
		cursor->forgotten_in = GetCurrentSubTransactionId();
}

void
flake_set_offset(FlakeOffset offset, const FlakeStreamSource *source)
{
	ListCell *cell;

	offset.source_id = source->id;
	offset.moved_by = U64FromFullTransactionId(GetTopFullTransactionId());
	forget_window(offset.stream_id);
	CommandCounterIncrement();
	flake_remove_offset(offset.stream_id);
	flake_write_offset(&offset);
	foreach(cell, source->tables)
		flake_add_membership((FlakeMembership){offset.stream_id, lfirst_oid(cell)});
	CommandCounterIncrement();
}

void
flake_cursors_before_commit(void)
{
	ListCell *cell;

	foreach(cell, cursors)
		UnregisterSnapshotFromOwner(((Cursor *) lfirst(cell))->window.period.snapshot,
									TopTransactionResourceOwner);
	cursors = NIL;
}

/* A window survives the rollback, unless its offset may be one that the rollback takes back. */
void
flake_cursors_abort_subtransaction(SubTransactionId subtransaction)
{
	ListCell *cell;

	foreach(cell, cursors)
	{
		Cursor *cursor = lfirst(cell);

		if (cursor->consumed_in >= subtransaction)
			cursor->consumed_in = InvalidSubTransactionId;
		if (cursor->forgotten_in >= subtransaction)
			cursor->forgotten_in = InvalidSubTransactionId;
		if (cursor->opened_in >= subtransaction && cursor->offset.moved_by == flake_own_xid())
			cursor->forgotten_in = TopSubTransactionId;
	}
}

void
flake_cursors_end_transaction(void)
{
	cursors = NIL;
	common_end = (FlakeInstant){0};
}
