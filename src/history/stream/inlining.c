/*
 * Each table is scanned at a point that names the stream, so PostgreSQL itself checks privileges
 * and policies, and the plan stays right whatever the window turns out to be.
 */
#include "postgres.h"

#include "catalog/pg_collation.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"

#include "src/am/past/scan.h"
#include "src/catalog/unseen.h"
#include "src/history/stream/build.h"
#include "src/history/stream/cursor.h"
#include "src/history/stream/inlining.h"
#include "src/history/stream/read.h"

/* Not the tables in policies' subqueries, nor the entries that only stand for a view's privileges.
 */
static void
aim_at_stream(Query *query, Const *point)
{
	ListCell *cell;

	check_stack_depth();
	foreach(cell, query->rtable)
	{
		RangeTblEntry *entry = lfirst(cell);

		if (entry->rtekind == RTE_SUBQUERY)
			aim_at_stream(entry->subquery, point);
		else if (entry->rtekind == RTE_RELATION && entry->inFromCl)
			entry->tablesample = flake_past_clause((Expr *) copyObject(point));
	}
}

Query *
flake_inlined_stream(const FlakeStream *stream, Bitmapset *columns)
{
	FlakeStreamSource source = flake_examine_source(stream->source_id);
	FlakeSelection selection = {stream->source_id, stream->attributes, columns};
	FlakePoint *point = palloc(sizeof(FlakePoint));
	Query *query;

	if (source.problem != NULL || source.has_joins || flake_has_row_id(stream->attributes, columns))
		return NULL;
	query = flake_source_query(&selection, columns);
	*point = (FlakePoint){FLAKE_POINT_STREAM, stream->id};
	aim_at_stream(query, makeConst(flake_point_type(), -1, InvalidOid, sizeof(FlakePoint),
								   PointerGetDatum(point), false, false));
	flake_add_column(query, flake_text_constant("INSERT"));
	flake_add_column(query, (Expr *) makeBoolConst(false, false));
	flake_add_column(query, (Expr *) makeNullConst(TEXTOID, -1, DEFAULT_COLLATION_OID));
	return query;
}

static Node *
add_branch(Query *query, Query *branch, const Alias *names)
{
	RangeTblRef *reference = makeNode(RangeTblRef);

	query->rtable = lappend(query->rtable, flake_subquery_entry(branch, names));
	reference->rtindex = list_length(query->rtable);
	return (Node *) reference;
}

Query *
flake_inlined_with_rest(Query *inlined, RangeTblEntry *rest)
{
	Query *query = flake_select_from(NULL);
	Query *other = flake_select_from(copyObject(rest));
	SetOperationStmt *operation = makeNode(SetOperationStmt);
	ListCell *cell;

	operation->op = SETOP_UNION;
	operation->all = true;
	operation->larg = add_branch(query, inlined, rest->eref);
	operation->rarg = add_branch(query, other, rest->eref);
	foreach(cell, inlined->targetList)
	{
		Var *column = makeVarFromTargetEntry(1, lfirst(cell));

		operation->colTypes = lappend_oid(operation->colTypes, column->vartype);
		operation->colTypmods = lappend_int(operation->colTypmods, column->vartypmod);
		operation->colCollations = lappend_oid(operation->colCollations, column->varcollid);
		flake_add_column(query, (Expr *) column);
		flake_add_column(other, (Expr *) copyObject(column));
	}
	query->setOperations = (Node *) operation;
	return query;
}

/* Nothing that an inlined query shows depends on row numbers, which must only ascend. */
static FlakePartition
renumbered(FlakePartition partition, uint64 first)
{
	FlakeInlineImage *image;

	partition.range = (FlakeRange){first, first + partition.ref.rows};
	partition.numbers = NULL;
	if (partition.inlined == NULL)
		return partition;
	image = memcpy(palloc(partition.inlined->bytes), partition.inlined, partition.inlined->bytes);
	for (uint32 i = 0; i < image->count; i++)
		image->entries[i].number = first + i;
	partition.inlined = image;
	partition.ref.id = first;
	return partition;
}

/* A landing table may have been truncated many times, and each of its stores numbers rows anew. */
static FlakeManifest *
concatenate(List *manifests)
{
	FlakeManifest *whole;
	int64 count = 0;
	uint64 next_number = 0;
	ListCell *cell;

	if (list_length(manifests) <= 1)
		return manifests != NIL ? linitial(manifests) : flake_manifest_empty();
	foreach(cell, manifests)
		count += ((const FlakeManifest *) lfirst(cell))->count;
	whole = flake_manifest_lend(flake_manifest_create(NULL, count));
	flake_manifest_release(&(FlakeManifest *){whole});
	foreach(cell, manifests)
	{
		const FlakeManifest *part = lfirst(cell);

		for (int i = 0; i < part->count; i++)
		{
			FlakePartition partition = renumbered(part->partitions[i], next_number);

			flake_manifest_add(whole, &partition);
			next_number = partition.range.end;
		}
	}
	return whole;
}

static FlakeManifest *
rows_to_scan(Oid stream_id, Relation relation)
{
	const FlakeStreamWindow *window = flake_fixed_window(stream_id);

	if (window == NULL)
		window = flake_stream_window(stream_id);
	if (!list_member_oid(window->tables, RelationGetRelid(relation)) ||
		flake_stream_deletes(stream_id))
		return flake_manifest_empty();
	flake_note_serializable_read(relation, GetActiveSnapshot());
	return concatenate(flake_inserted_rows(window, relation));
}

/* The planner must not fix the window: a consumer has yet to wait for its turn. */
static FlakeManifest *
rows_to_expect(Oid stream_id, Relation relation)
{
	const FlakeStreamWindow *fixed = flake_fixed_window(stream_id);
	Snapshot snapshot = flake_own_snapshot();
	FlakeHistory history = flake_read_history(snapshot, RelationGetRelid(relation));
	FlakeManifest *manifest = NULL;
	FlakeOffset offset;

	if (flake_read_offset(snapshot, stream_id, &offset))
	{
		FlakeStreamWindow window = {{snapshot, offset.instant,
									 offset.is_initial ? offset.instant : (FlakeInstant){DT_NOEND}},
									offset.is_append_only,
									offset.is_initial};

		if (fixed != NULL)
			window = *fixed;
		window.period.snapshot = snapshot;
		if (flake_history_reaches(snapshot, RelationGetRelid(relation), &history,
								  window.period.since))
			manifest = concatenate(flake_inserted_rows(&window, relation));
	}
	UnregisterSnapshot(snapshot);
	return manifest;
}

void
flake_stream_inlining_init(void)
{
	flake_stream_scans = (FlakeStreamScans){rows_to_scan, rows_to_expect};
}
