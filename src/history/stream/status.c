/*
 * Staleness is never recorded. It follows from the history that is there.
 */
#include "postgres.h"

#include "access/relation.h"
#include "catalog/pg_inherits.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "src/am/past/retention.h"
#include "src/am/table.h"
#include "src/anchor/supervision.h"
#include "src/history/stream/delta.h"
#include "src/history/stream/status.h"

bool
flake_table_may_leave(Snapshot snapshot, FlakeOffset offset, const FlakeMembership *membership,
					  Relation relation)
{
	FlakeOffset own = flake_member_offset(offset, membership);
	FlakeStreamWindow window = {{snapshot, own.instant, own.instant}};
	FlakeBacklog backlog;

	/* Rows that came and went are no net change. */
	if (relation->rd_rel->relkind == RELKIND_PARTITIONED_TABLE ||
		(membership->joined_by != 0 && !own.is_append_only))
		return true;
	if (!flake_is_table(relation))
		return membership->joined_by != 0;
	backlog = flake_table_backlog(snapshot, relation, &own, 1);
	return !backlog.is_lost && backlog.rows == 0 &&
		   ((own.is_append_only && !own.is_initial) ||
			flake_rows_at_start(&window, relation) == NIL);
}

/* It has joined after the source was examined, or a view says ONLY of its parent. */
static bool
is_unread_child(const FlakeStreamSource *source, const FlakeMembership *membership)
{
	ListCell *cell;

	foreach(cell, membership->joined_by != 0 ? source->named : NIL)
		if (list_member_oid(find_all_inheritors(lfirst_oid(cell), NoLock, NULL),
							membership->table_id))
			return true;
	return false;
}

static void
add_departed(FlakeStreamStatus *status, Snapshot snapshot, const FlakeStreamSource *source,
			 const FlakeMembership *membership)
{
	Relation relation;

	if (is_unread_child(source, membership))
		return;
	relation = try_relation_open(membership->table_id, AccessShareLock);
	status->departed = lappend_oid(status->departed, membership->table_id);
	if (relation == NULL)
	{
		status->problem = "A part of its source was dropped, with changes that it had yet to show.";
		return;
	}
	if (!flake_table_may_leave(snapshot, status->offset, membership, relation))
		status->problem =
			psprintf("Table \"%s\" has left its source, with changes that it had yet to show.",
					 RelationGetRelationName(relation));
	relation_close(relation, NoLock);
}

static void
add_backlog(FlakeStreamStatus *status, Snapshot snapshot, Relation relation, FlakeOffset offset,
			uint64 most_rows)
{
	FlakeBacklog backlog = flake_table_backlog(snapshot, relation, &offset, most_rows);
	TimestampTz deadline = flake_backlog_deadline(backlog, flake_table_retention(relation));

	if (offset.is_initial)
	{
		FlakeStreamWindow window = {{snapshot, offset.instant, offset.instant}};

		backlog.rows +=
			backlog.is_lost ? 0 : flake_count_rows(flake_rows_at_start(&window, relation));
	}
	status->rows += backlog.rows;
	status->deleted_rows += backlog.deleted_rows;
	status->deadline = Min(status->deadline, deadline);
	if (deadline <= flake_service_now())
		status->problem = psprintf("Changes to table \"%s\" were not consumed in time.",
								   RelationGetRelationName(relation));
	else if (backlog.is_lost)
		status->problem =
			psprintf("The history of table \"%s\" no longer reaches back to its offset.",
					 RelationGetRelationName(relation));
}

static void
add_member(FlakeStreamStatus *status, Snapshot snapshot, FlakeMembership *membership,
		   uint64 most_rows)
{
	Relation relation = relation_open(membership->table_id, NoLock);

	status->members = lappend(status->members, membership);
	if (flake_is_table(relation))
		add_backlog(status, snapshot, relation, flake_member_offset(status->offset, membership),
					most_rows);
	relation_close(relation, NoLock);
}

/* A partition that is newer than the snapshot is left for next time. */
static void
check_tables(FlakeStreamStatus *status, Snapshot snapshot, const FlakeStreamSource *source,
			 uint64 most_rows)
{
	List *memberships = flake_tables_of_stream(snapshot, status->offset.stream_id);
	Snapshot now = flake_own_snapshot();
	List *latest = flake_tables_of_stream(now, status->offset.stream_id);
	ListCell *cell;

	UnregisterSnapshot(now);
	foreach(cell, memberships)
		if (list_member_oid(source->tables, ((const FlakeMembership *) lfirst(cell))->table_id))
			add_member(status, snapshot, lfirst(cell), most_rows);
		else
			add_departed(status, snapshot, source, lfirst(cell));
	foreach(cell, source->tables)
		if (flake_find_membership(latest, lfirst_oid(cell)) == NULL)
			status->problem = psprintf("Its source has been redefined to read table \"%s\".",
									   get_rel_name(lfirst_oid(cell)));
}

FlakeStreamStatus
flake_stream_status(Snapshot snapshot, const FlakeStream *stream, const FlakeStreamSource *source,
					uint64 most_rows)
{
	FlakeStreamStatus status = {.problem = source->problem, .deadline = DT_NOEND};

	status.has_offset = flake_read_offset(snapshot, stream->id, &status.offset);
	if (!status.has_offset)
		status.problem = "It has no offset, since it was restored from a dump or copied.";
	else if (status.offset.source_id != stream->source_id ||
			 status.offset.is_append_only != stream->is_append_only)
		status.problem = "Its view has been redefined.";
	if (status.problem == NULL)
		check_tables(&status, snapshot, source, most_rows);
	return status;
}

FlakeStreamStatus
flake_current_stream_status(const FlakeStream *stream, uint64 most_rows)
{
	FlakeStreamSource source = flake_examine_source(stream->source_id);
	Snapshot snapshot = flake_own_snapshot();
	FlakeStreamStatus status = flake_stream_status(snapshot, stream, &source, most_rows);

	UnregisterSnapshot(snapshot);
	return status;
}

void
flake_report_stale(Oid stream_id, const char *problem)
{
	ereport(ERROR, (errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
					errmsg("stream \"%s\" is stale", get_rel_name(stream_id)),
					errdetail_internal("%s", problem),
					errhint("Bring its consumers up to date by other means, and call "
							"flake.reset_stream().")));
}
