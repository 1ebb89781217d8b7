/*
 * Staleness is never recorded. It follows from the history that is there.
 */
#include "postgres.h"

#include "access/relation.h"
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
flake_table_may_leave(Snapshot snapshot, const FlakeOffset *offset, Relation relation)
{
	FlakeStreamWindow window = {{snapshot, offset->instant, offset->instant}};
	FlakeBacklog backlog;

	if (!flake_is_table(relation))
		return relation->rd_rel->relkind == RELKIND_PARTITIONED_TABLE;
	backlog = flake_table_backlog(snapshot, relation, offset, 1);
	return !backlog.is_lost && backlog.rows == 0 &&
		   ((offset->is_append_only && !offset->is_initial) ||
			flake_rows_at_start(&window, relation) == NIL);
}

static void
check_departed(FlakeStreamStatus *status, Snapshot snapshot, Oid table_id)
{
	Relation relation = try_relation_open(table_id, AccessShareLock);

	if (relation == NULL)
	{
		status->problem = "A part of its source was dropped, with changes that it had yet to show.";
		return;
	}
	if (!flake_table_may_leave(snapshot, &status->offset, relation))
		status->problem =
			psprintf("Table \"%s\" has left its source, with changes that it had yet to show.",
					 RelationGetRelationName(relation));
	relation_close(relation, NoLock);
}

static void
add_table(FlakeStreamStatus *status, Snapshot snapshot, Relation relation, uint64 most_rows)
{
	FlakeBacklog backlog = flake_table_backlog(snapshot, relation, &status->offset, most_rows);
	TimestampTz deadline = flake_backlog_deadline(backlog, flake_table_retention(relation));
	bool has_joined = list_member_oid(status->joined, RelationGetRelid(relation));

	if (has_joined || status->offset.is_initial)
	{
		uint64 other_rows;
		uint64 rows = flake_table_planning_manifest(relation, &other_rows)->rows;

		backlog.rows = Max(backlog.rows, rows + other_rows + status->offset.is_initial);
	}
	status->rows += backlog.rows;
	status->deleted_rows += backlog.deleted_rows;
	status->deadline = Min(status->deadline, deadline);
	if (deadline <= flake_service_now())
		status->problem = psprintf("Changes to table \"%s\" were not consumed in time.",
								   RelationGetRelationName(relation));
	else if (backlog.is_lost && !has_joined)
		status->problem =
			psprintf("The history of table \"%s\" no longer reaches back to its offset.",
					 RelationGetRelationName(relation));
}

static void
check_tables(FlakeStreamStatus *status, Snapshot snapshot, const FlakeStreamSource *source,
			 uint64 most_rows)
{
	List *known = flake_tables_of_stream(snapshot, status->offset.stream_id);
	ListCell *cell;

	status->joined = list_difference_oid(source->tables, known);
	foreach(cell, source->tables)
	{
		Relation relation = relation_open(lfirst_oid(cell), NoLock);

		if (flake_is_table(relation))
			add_table(status, snapshot, relation, most_rows);
		relation_close(relation, NoLock);
	}
	foreach(cell, list_difference_oid(known, source->tables))
		check_departed(status, snapshot, lfirst_oid(cell));
	foreach(cell, list_difference_oid(source->named, known))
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
