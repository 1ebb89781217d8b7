/*
 * The head or tail of a frame that is given by an offset. In RANGE and GROUPS mode it only ever
 * moves forward, one row at a time, so a partition takes linear time.
 */
#include "postgres.h"

#include "executor/executor.h"
#include "nodes/nodeFuncs.h"
#include "utils/datum.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/timestamp.h"

#include "src/base/datum.h"
#include "src/scan/engine.h"
#include "src/scan/window/edge.h"

/* Sums of two numbers up to this neither overflow nor leave the range of timestamps. */
#define SAFE_MAGNITUDE INT64CONST(100000000000000000)

/* A place in the column that RANGE orders by. */
typedef struct KeyCursor
{
	FlakePageCursor cursor;
	const FlakeVector *keys;
} KeyCursor;

struct FlakeFrameEdge
{
	const FlakeWindowPlan *plan;
	bool is_tail;
	bool precedes;
	ExprState *offset_state;
	ExprContext *econtext;

	Datum offset;
	int64 distance; /* negative if it precedes; for RANGE only if "safe_key" is not negative */
	int64 row;
	KeyCursor place;

	/* GROUPS: the numbers of the groups at "row" and at the current row. */
	int64 group;
	int64 current_group;

	/* RANGE: keys up to "safe_key" in magnitude are compared as integers, times "unit". */
	int64 safe_key;
	int64 unit;
	int key_column;
	const FlakeType *key_type;
	FmgrInfo in_range;
	KeyCursor current;
	FlakeArena *arena;
};

FlakeFrameEdge *
flake_frame_edge_create(FlakeStage *stage, bool is_tail)
{
	const FlakeWindowPlan *plan = (const FlakeWindowPlan *) stage->plan;
	FlakeFrameEdge *edge = palloc0(sizeof(FlakeFrameEdge));

	edge->plan = plan;
	edge->is_tail = is_tail;
	edge->precedes = (plan->frame_options & (is_tail ? FRAMEOPTION_END_OFFSET_PRECEDING
													 : FRAMEOPTION_START_OFFSET_PRECEDING)) != 0;
	edge->offset_state =
		ExecInitExpr(is_tail ? plan->end_offset : plan->start_offset, stage->engine->parent);
	edge->econtext = stage->program->econtext;
	if (plan->frame_options & FRAMEOPTION_RANGE)
	{
		edge->key_column =
			(int) linitial_node(SortGroupClause, plan->order_keys)->tleSortGroupRef - 1;
		edge->key_type = &flake_stage_input(stage, 0)->target_types[edge->key_column];
		fmgr_info(is_tail ? plan->end_in_range : plan->start_in_range, &edge->in_range);
	}
	return edge;
}

static void
evaluate_offset(FlakeFrameEdge *edge)
{
	bool is_null;
	bool by_value;
	int16 length;

	edge->offset = ExecEvalExprSwitchContext(edge->offset_state, edge->econtext, &is_null);
	if (is_null)
		ereport(ERROR, errcode(ERRCODE_NULL_VALUE_NOT_ALLOWED),
				errmsg("frame %s offset must not be null", edge->is_tail ? "ending" : "starting"));
	get_typlenbyval(exprType((Node *) edge->offset_state->expr), &length, &by_value);
	edge->offset = datumCopy(edge->offset, by_value, length);
	if (!(edge->plan->frame_options & FRAMEOPTION_RANGE) && DatumGetInt64(edge->offset) < 0)
		ereport(
			ERROR, errcode(ERRCODE_INVALID_PRECEDING_OR_FOLLOWING_SIZE),
			errmsg("frame %s offset must not be negative", edge->is_tail ? "ending" : "starting"));
}

/* In microseconds, or -1 if its length depends on the date. */
static int64
interval_length(const Interval *interval, bool days_vary)
{
	if (interval->month != 0 || interval->day < 0 || interval->time < 0 ||
		interval->day > (days_vary ? 0 : SAFE_MAGNITUDE / USECS_PER_DAY) ||
		interval->time > SAFE_MAGNITUDE)
		return -1;
	return interval->day * USECS_PER_DAY + interval->time;
}

/* Negative if only the in_range function can apply it, or complain about it. */
static int64
range_distance(const FlakeFrameEdge *edge)
{
	switch (edge->in_range.fn_oid)
	{
		case F_IN_RANGE_INT2_INT2_INT2_BOOL_BOOL:
		case F_IN_RANGE_INT4_INT4_INT2_BOOL_BOOL:
			return DatumGetInt16(edge->offset);
		case F_IN_RANGE_INT2_INT2_INT4_BOOL_BOOL:
		case F_IN_RANGE_INT4_INT4_INT4_BOOL_BOOL:
			return DatumGetInt32(edge->offset);
		case F_IN_RANGE_INT2_INT2_INT8_BOOL_BOOL:
		case F_IN_RANGE_INT4_INT4_INT8_BOOL_BOOL:
		case F_IN_RANGE_INT8_INT8_INT8_BOOL_BOOL:
			return DatumGetInt64(edge->offset);
		case F_IN_RANGE_DATE_DATE_INTERVAL_BOOL_BOOL:
		case F_IN_RANGE_TIMESTAMP_TIMESTAMP_INTERVAL_BOOL_BOOL:
			return interval_length(DatumGetIntervalP(edge->offset), false);
		case F_IN_RANGE_TIMESTAMPTZ_TIMESTAMPTZ_INTERVAL_BOOL_BOOL:
			return interval_length(DatumGetIntervalP(edge->offset), true);
		default:
			return -1;
	}
}

void
flake_frame_edge_open(FlakeFrameEdge *edge, FlakePages *pages, FlakeReach *reach)
{
	int options = edge->plan->frame_options;
	int64 distance;

	evaluate_offset(edge);
	edge->row = edge->group = edge->current_group = 0;
	flake_page_cursor_init(&edge->place.cursor, pages);
	flake_page_cursor_init(&edge->current.cursor, pages);
	distance = (options & FRAMEOPTION_RANGE) ? range_distance(edge) : DatumGetInt64(edge->offset);
	if (options & FRAMEOPTION_RANGE)
	{
		edge->arena = flake_arena_create(CurrentMemoryContext);
		edge->unit =
			edge->in_range.fn_oid == F_IN_RANGE_DATE_DATE_INTERVAL_BOOL_BOOL ? USECS_PER_DAY : 1;
		edge->safe_key =
			distance >= 0 && distance <= SAFE_MAGNITUDE ? SAFE_MAGNITUDE / edge->unit : -1;
	}
	distance = Min(Max(distance, 0), SAFE_MAGNITUDE);
	edge->distance = edge->precedes ? -distance : distance;

	if (options & FRAMEOPTION_ROWS)
		reach->ahead = Max(reach->ahead, edge->distance);
	else if (edge->precedes && (!(options & FRAMEOPTION_RANGE) || edge->safe_key >= 0))
		reach->last_peer = true;
	else
		reach->ahead = FLAKE_WHOLE_PARTITION;
}

static void
locate_rows(const FlakeFrameEdge *edge, const FlakeSpan *span, int64 *restrict bounds)
{
	int64 first = span->first + edge->distance + edge->is_tail;

	for (int i = 0; i < span->count; i++)
		bounds[i] = Min(Max(first + i, span->partition_starts[i]), span->partition_ends[i]);
}

static void
locate_groups(FlakeFrameEdge *edge, const FlakeSpan *span, int64 *bounds)
{
	FlakePageCursor *cursor = &edge->place.cursor;

	for (int i = 0; i < span->count; i++)
	{
		edge->current_group += span->levels[i] != FLAKE_LEVEL_NONE;
		if (span->levels[i] >= FLAKE_LEVEL_PARTITION)
		{
			edge->row = span->first + i;
			edge->group = edge->current_group;
		}
		while (edge->group < edge->current_group + edge->distance + edge->is_tail &&
			   edge->row < span->partition_ends[i])
		{
			edge->row = flake_pages_next_start(cursor, edge->row + 1, FLAKE_LEVEL_PEERS);
			edge->group++;
		}
		bounds[i] = edge->row;
	}
}

static inline int
seek_key(const FlakeFrameEdge *edge, KeyCursor *place, int64 row)
{
	if (unlikely(row < place->cursor.first || row >= place->cursor.end))
	{
		flake_page_cursor_move(&place->cursor, row);
		place->keys = flake_page_column(&place->cursor, edge->key_column);
	}
	return (int) (row - place->cursor.first);
}

static bool
call_in_range(FlakeFrameEdge *edge, int position, int current)
{
	bool ascending = edge->plan->ascending;

	flake_arena_reset(edge->arena);
	MemoryContextReset(CurrentMemoryContext);
	return DatumGetBool(FunctionCall5Coll(
		&edge->in_range, edge->plan->in_range_collation,
		flake_vector_datum(edge->key_type, edge->place.keys, position, edge->arena),
		flake_vector_datum(edge->key_type, edge->current.keys, current, edge->arena), edge->offset,
		BoolGetDatum(edge->precedes == ascending), BoolGetDatum(edge->is_tail == ascending)));
}

static inline bool
is_safe_key(const FlakeFrameEdge *edge, int64 key)
{
	return key <= edge->safe_key && key >= -edge->safe_key;
}

/* Does the edge lie beyond its present row, for the row at "current" in that cursor's page? */
static inline bool
passes_row(FlakeFrameEdge *edge, int current)
{
	int position = seek_key(edge, &edge->place, edge->row);
	bool is_null = flake_vector_is_null(edge->place.keys, position);
	bool current_is_null = flake_vector_is_null(edge->current.keys, current);

	if (is_null || current_is_null)
		return is_null == current_is_null ? edge->is_tail : is_null == edge->plan->nulls_first;
	if (edge->safe_key >= 0)
	{
		int64 key = edge->place.keys->ints[position];
		int64 base = edge->current.keys->ints[current];

		if (is_safe_key(edge, key) && is_safe_key(edge, base))
			return (edge->plan->ascending ? key - base : base - key) * edge->unit <
				   edge->distance + edge->is_tail;
	}
	return call_in_range(edge, position, current) == edge->is_tail;
}

static void
locate_range(FlakeFrameEdge *edge, const FlakeSpan *span, int64 *bounds)
{
	int first = seek_key(edge, &edge->current, span->first);

	for (int i = 0; i < span->count; i++)
	{
		if (span->levels[i] >= FLAKE_LEVEL_PARTITION)
			edge->row = span->first + i;
		while (span->levels[i] != FLAKE_LEVEL_NONE && edge->row < span->partition_ends[i] &&
			   passes_row(edge, first + i))
			edge->row++;
		bounds[i] = edge->row;
	}
}

void
flake_frame_edge_locate(FlakeFrameEdge *edge, const FlakeSpan *span, int64 *bounds)
{
	if (edge->plan->frame_options & FRAMEOPTION_ROWS)
		locate_rows(edge, span, bounds);
	else if (edge->plan->frame_options & FRAMEOPTION_GROUPS)
		locate_groups(edge, span, bounds);
	else
		locate_range(edge, span, bounds);
}
