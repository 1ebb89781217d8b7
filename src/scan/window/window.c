/*
 * The stage of a window. It reads its input until some rows have all that their functions look at,
 * and yields those as a span. If its input ends in a piece (piece.h), it starts anew for that.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"

#include "src/base/settings.h"
#include "src/scan/explain.h"
#include "src/scan/expr/equality.h"
#include "src/scan/expr/function.h"
#include "src/scan/operator/pipeline.h"
#include "src/scan/parallel/exchange.h"
#include "src/scan/sort/plan.h"
#include "src/scan/window/function.h"

/* Where results can be large, spans are sized so that theirs take about this much. */
#define SPAN_BYTES ((Size) 1024 * 1024)

typedef struct Window
{
	FlakeStage base;
	const FlakeWindowPlan *plan;
	FlakeStage *input;
	List *functions;
	FlakeFramer *framer;

	/* The run conditions, and the functions that they read. */
	FlakeSource run_source;
	FlakeProgram *run_program;
	List *run_conditions;
	List *steering;

	MemoryContext scratch;
	FlakeArena *arena;
	FlakeLevelFinder *level_finder;
	FlakePages *pages;
	FlakeReach reach;
	bool has_read_all;
	bool piece_comes;		 /* after the rows that have been read */
	FlakeBatch *piece_batch; /* its first, or NULL */
	FlakeWindowPiece *piece; /* once it has been read */
	bool has_large_results;
	int most_rows;
	int span_rows;

	FlakeSpan span;
	FlakePageCursor cursor; /* at the span's page */
	bool is_stopped;		/* the span's last row is, and so the rest of its partition */
	const bool *stopped;	/* for each row of the span, or NULL if none is */
	const FlakePosition *kept;
} Window;

FlakeWindowFamily
flake_window_family(const WindowFunc *call)
{
	if (call->winagg)
		return FLAKE_WINDOW_AGGREGATE;
	if (flake_is_ranking_function(call->winfnoid))
		return FLAKE_WINDOW_RANKING;
	return flake_is_navigation_function(call->winfnoid) ? FLAKE_WINDOW_NAVIGATION
														: FLAKE_WINDOW_UNKNOWN;
}

static FlakeWindowFunction *
make_function(FlakeStage *stage, const WindowFunc *call, List *arguments)
{
	static FlakeWindowFunctionMaker *const makers[] = {
		flake_window_ranking,	flake_window_navigation, flake_window_count,
		flake_window_exact_sum, flake_window_float_sum,	 flake_window_extreme};

	flake_check_execute(call->winfnoid, GetUserId());
	for (Size i = 0; i < lengthof(makers); i++)
	{
		FlakeWindowFunction *function = makers[i](stage, call, arguments);

		if (function != NULL)
			return function;
	}
	return flake_window_any_aggregate(stage, call, arguments);
}

static FlakeVector
load_result(FlakeWindowFunction *function, const FlakePosition *positions, int count,
			FlakeArena *arena)
{
	if (function->load != NULL)
		return function->load(function, positions, count, arena);
	return flake_vector_gather(&function->result, positions, count, arena);
}

static FlakeVector
load_for_run_conditions(FlakeSource *source, AttrNumber column, const FlakePosition *positions,
						int count, FlakeArena *arena)
{
	Window *window = (Window *) ((char *) source - offsetof(Window, run_source));

	return load_result(list_nth(window->functions, column - 1 - window->input->target_count),
					   positions, count, arena);
}

static void
init_run_conditions(Window *window)
{
	ListCell *cell;

	window->run_source.load = load_for_run_conditions;
	window->run_program = flake_stage_program(&window->base, window->plan->base.columns);
	window->run_conditions = flake_compile_list(window->run_program, window->plan->run_conditions);
	foreach(cell, flake_compile_columns(window->run_program, (Node *) window->plan->run_conditions))
	{
		int index = ((FlakeExpr *) lfirst(cell))->column - 1 - window->input->target_count;

		window->steering =
			list_append_unique_ptr(window->steering, list_nth(window->functions, index));
	}
}

static void
init_window(FlakeStage *stage)
{
	Window *window = (Window *) stage;
	ListCell *cell;

	window->plan = (const FlakeWindowPlan *) stage->plan;
	window->input = flake_stage_input(stage, 0);
	window->framer = flake_framer_create(stage);
	foreach(cell, window->plan->arguments)
	{
		int column = window->input->target_count + foreach_current_index(cell);

		window->functions =
			lappend(window->functions,
					make_function(stage, list_nth_node(WindowFunc, stage->plan->columns, column),
								  lfirst(cell)));
	}
	if (window->plan->run_conditions != NIL)
		init_run_conditions(window);
}

/* Returns whether any of them can fail. */
static bool
open_functions(Window *window)
{
	bool all_rows = !window->base.may_stop && window->run_conditions == NIL;
	FlakeReach *reach = &window->reach;
	bool can_fail = false;
	ListCell *cell;

	*reach = (FlakeReach){0};
	foreach(cell, window->functions)
	{
		FlakeWindowFunction *function = lfirst(cell);

		function->open(function, window->pages, all_rows);
		reach->behind = Max(reach->behind, function->reach.behind);
		reach->ahead = Max(reach->ahead, function->reach.ahead);
		reach->peers |= function->reach.peers;
		reach->last_peer |= function->reach.last_peer;
		reach->frame |= function->reach.frame;
		reach->frame_head |= function->reach.frame_head;
		window->has_large_results |= function->has_large_results;
		can_fail |= function->can_fail;
	}
	return can_fail;
}

/* A process of a team must read its input to the end. */
static bool
may_finish_early(const Window *window)
{
	return window->run_conditions != NIL && window->plan->drops_stopped_rows &&
		   window->plan->partition_keys == NIL && window->base.team == NULL;
}

/* With no rows yet. */
static void
start_rows(Window *window)
{
	FlakeStage *stage = &window->base;
	const FlakeWindowPlan *plan = window->plan;
	bool can_fail = OidIsValid(plan->start_in_range) || OidIsValid(plan->end_in_range);

	window->pages = flake_pages_create(stage);
	window->span = (FlakeSpan){0};
	window->is_stopped = false;
	flake_page_cursor_init(&window->cursor, window->pages);
	can_fail |= open_functions(window);
	flake_framer_open(window->framer, window->pages, &window->reach);
	window->level_finder = flake_level_finder_create(stage, plan->partition_keys,
													 window->reach.peers ? plan->order_keys : NIL);
	if (window->run_program != NULL)
		flake_program_reset(window->run_program);

	/* No error may come from a row that is never fetched. */
	window->most_rows = stage->may_stop && can_fail ? 1 : flake_batch_rows;
	window->span_rows = window->has_large_results ? 1 : window->most_rows;
}

static bool
skips_exchange(const Window *window)
{
	return window->plan->needs_no_exchange && window->base.team != NULL &&
		   flake_skew_handling != FLAKE_SKEW_OFF;
}

static void
open_window(FlakeStage *stage)
{
	Window *window = (Window *) stage;

	window->arena = flake_arena_create(stage->context);
	window->scratch = AllocSetContextCreate(stage->context, "flake window", ALLOCSET_DEFAULT_SIZES);
	window->has_read_all = window->piece_comes = false;
	window->piece = NULL;
	start_rows(window);
	if (skips_exchange(window))
		flake_exchange_skip(window->input);
	flake_stage_open(window->input, stage->may_stop || may_finish_early(window));
}

/* Is the batch that was just read, or the input's end, that of a piece? */
static bool
input_is_at_piece(const Window *window)
{
	const FlakeStage *below = window->input;

	if (!window->plan->may_get_piece || window->base.team == NULL)
		return false;
	while (below->plan->kind == &flake_subquery_kind)
		below = flake_stage_input(below, 0);
	if (below->plan->kind == &flake_window_kind)
		return ((const Window *) below)->piece != NULL;
	return below->plan->kind == &flake_sort_kind ? flake_sort_is_at_piece(below)
												 : skips_exchange(window);
}

static void
resume_functions(Window *window)
{
	ListCell *cell;

	MemoryContextSwitchTo(window->scratch);
	foreach(cell, window->functions)
	{
		FlakeWindowFunction *function = lfirst(cell);

		if (function->resume != NULL)
			function->resume(function, window->piece);
	}
	MemoryContextSwitchTo(window->base.context);
	MemoryContextReset(window->scratch);
}

static void
start_piece(Window *window)
{
	flake_pages_retain(window->pages, PG_INT64_MAX);
	start_rows(window);
	window->piece_comes = false;
	window->piece =
		flake_piece_read(window->pages, window->level_finder, window->piece_batch, window->scratch);
	window->span.first = window->piece->extent.rows.first;
	flake_framer_confine(window->framer, &window->piece->extent);
	if (window->piece->has_split_partitions)
		resume_functions(window);
}

/* The rows before this one have all that their functions look at. */
static int64
first_unready_row(const Window *window)
{
	const FlakePages *pages = window->pages;
	int64 row = pages->rows - window->reach.ahead;

	if (window->has_read_all)
		return window->piece ? window->piece->extent.rows.end : pages->rows;
	if (window->reach.last_peer)
		row = Min(row, pages->last_start[FLAKE_LEVEL_PEERS]);
	return Max(row, pages->last_start[FLAKE_LEVEL_PARTITION]);
}

/*
 * "next" is the row to be computed next, and lies in the last partition that has been seen. False
 * if the input has paused.
 */
static bool
read_batch(Window *window, int64 next)
{
	FlakePages *pages = window->pages;
	int64 first = Min(next - window->reach.behind, flake_framer_first_needed(window->framer));
	FlakeBatch *batch;

	flake_pages_retain(pages, Max(first, pages->last_start[FLAKE_LEVEL_PARTITION]));
	batch = flake_stage_poll(window->input);
	if (batch == NULL && window->input->is_paused)
		return false;
	window->piece_comes = input_is_at_piece(window);
	window->piece_batch = batch;
	window->has_read_all = batch == NULL || window->piece_comes;
	if (!window->has_read_all)
		flake_pages_add(pages, batch,
						flake_find_levels(window->level_finder, batch, window->scratch));
	return true;
}

/* Marks the rows that fail a run condition, and those after them in their partitions. */
static bool *
find_stopped_rows(Window *window)
{
	const FlakeSpan *span = &window->span;
	bool *stopped = flake_arena_zeroed(span->arena, span->count);
	FlakeBatch *batch = flake_batch_create(&window->run_source, NULL, span->count,
										   list_length(window->run_program->nodes), span->arena);
	ListCell *cell;

	window->run_program->batches++;
	window->run_program->produced = 0;
	foreach(cell, window->run_conditions)
	{
		const FlakeVector *met = flake_evaluate(lfirst(cell), batch);

		for (int i = 0; i < span->count; i++)
			stopped[i] |= !met->ints[i] | flake_vector_is_null(met, i);
	}
	for (int i = 0; i < span->count; i++)
		window->is_stopped = stopped[i] |=
			window->is_stopped & (span->levels[i] < FLAKE_LEVEL_PARTITION);
	return memchr(stopped, true, span->count) ? stopped : NULL;
}

/* So that no aggregate looks at more rows for them. */
static void
empty_stopped_frames(Window *window)
{
	FlakeSpan *span = &window->span;
	int64 *tails = flake_arena_array(span->arena, int64, span->count);

	for (int i = 0; i < span->count; i++)
		tails[i] = window->stopped[i] ? span->heads[i] : span->tails[i];
	span->tails = tails;
}

static void
compute_functions(Window *window)
{
	ListCell *cell;

	foreach(cell, window->steering)
		((FlakeWindowFunction *) lfirst(cell))->compute(lfirst(cell), &window->span);
	window->stopped = window->run_conditions != NIL ? find_stopped_rows(window) : NULL;
	if (window->stopped != NULL && window->reach.frame)
		empty_stopped_frames(window);
	window->pages->other_bytes = 0;
	foreach(cell, window->functions)
	{
		FlakeWindowFunction *function = lfirst(cell);

		if (!list_member_ptr(window->steering, function))
			function->compute(function, &window->span);
		window->pages->other_bytes += function->memory;
	}
}

static void
resize_spans(Window *window)
{
	if (window->arena->reserved <= SPAN_BYTES)
		window->span_rows = Min(window->span_rows * 2, window->most_rows);
	else
	{
		window->span_rows = (window->span.count + 3) / 4;
		flake_arena_free(window->arena);
	}
}

static void
compute_span(Window *window, int64 first, int64 end)
{
	int position = flake_page_cursor_seek(&window->cursor, first);

	if (window->has_large_results && window->span.count > 0)
		resize_spans(window);
	flake_arena_reset(window->arena);
	window->span =
		(FlakeSpan){.first = first,
					.count = (int) Min(Min(end, window->cursor.end) - first, window->span_rows),
					.levels = window->cursor.page->levels + position,
					.arena = window->arena};
	if (window->piece != NULL && first == window->piece->extent.rows.first)
		window->span.levels = flake_levels_starting_with(
			window->piece->first_level, window->span.levels, window->span.count, window->arena);
	MemoryContextSwitchTo(window->scratch);
	flake_framer_measure(window->framer, &window->span);
	compute_functions(window);
	MemoryContextSwitchTo(window->base.context);
	MemoryContextReset(window->scratch);
}

/* Returns how many rows of the span are yielded. */
static int
select_rows(Window *window)
{
	FlakePosition *kept;
	int count = 0;

	window->kept = NULL;
	if (window->stopped == NULL || !window->plan->drops_stopped_rows)
		return window->span.count;
	window->kept = kept = flake_positions_alloc(window->arena, window->span.count);
	for (int i = 0; i < window->span.count; i++)
	{
		kept[count] = (FlakePosition) i;
		count += !window->stopped[i];
	}
	return count;
}

static int
advance_window(FlakeStage *stage)
{
	Window *window = (Window *) stage;
	int count = 0;

	while (count == 0)
	{
		int64 next = window->span.first + window->span.count;
		int64 end = first_unready_row(window);

		CHECK_FOR_INTERRUPTS();
		if (window->is_stopped && may_finish_early(window))
		{
			flake_stage_close(window->input);
			break;
		}
		if (next < end)
		{
			compute_span(window, next, end);
			count = select_rows(window);
		}
		else if (window->piece_comes)
			start_piece(window);
		else if (window->has_read_all)
			break;
		else if (!read_batch(window, next))
			return FLAKE_PAUSE;
	}
	return count;
}

static FlakeVector
load_window(FlakeStage *stage, int column, const FlakePosition *positions, int count,
			FlakeArena *arena)
{
	Window *window = (Window *) stage;
	int function = column - window->input->target_count;
	FlakeVector result;
	bool *nulls;

	positions = flake_positions_compose(window->kept, positions, count, arena);
	if (function < 0)
		return flake_page_load(&window->cursor, column, window->span.first, positions, count,
							   arena);
	result = load_result(list_nth(window->functions, function), positions, count, arena);
	if (window->stopped == NULL || window->plan->drops_stopped_rows)
		return result;
	nulls = flake_arena_array(arena, bool, count);
	for (int i = 0; i < count; i++)
		nulls[i] = window->stopped[flake_position(positions, i)] | flake_vector_is_null(&result, i);
	result.nulls = nulls;
	return result;
}

static void
close_window(FlakeStage *stage)
{
	Window *window = (Window *) stage;

	if (window->pages != NULL)
		flake_pages_close(window->pages);
	window->pages = NULL;
}

static List *
key_names(FlakeExplain *explain, const FlakePlan *plan, List *keys)
{
	List *names = NIL;
	ListCell *cell;

	foreach(cell, keys)
		names = lappend(names, flake_explain_column(
								   explain, plan,
								   (int) lfirst_node(SortGroupClause, cell)->tleSortGroupRef - 1));
	return names;
}

static void
explain_window(FlakeExplain *explain, FlakeStage *stage)
{
	Window *window = (Window *) stage;
	const FlakePlan *plan = stage->plan;
	List *names = NIL;
	List *exprs = NIL;
	ListCell *cell;

	foreach(cell, window->functions)
	{
		int column = window->input->target_count + foreach_current_index(cell);

		names = lappend(names, flake_explain_column(explain, plan, column));
		exprs = list_concat(exprs, ((FlakeWindowFunction *) lfirst(cell))->exprs);
	}
	flake_explain_operator(explain, "Window", &stage->counters.source);
	flake_explain_list(explain, "Partition Key",
					   key_names(explain, plan, window->plan->partition_keys));
	flake_explain_list(explain, "Order Key", key_names(explain, plan, window->plan->order_keys));
	flake_explain_list(explain, "Functions", names);
	flake_explain_conditions(explain, "Run Condition", plan, window->plan->run_conditions);
	flake_explain_list(explain, "Row by Row", flake_row_wise_parts(exprs));
	if (window->plan->may_get_piece)
	{
		flake_explain_unless_zero(explain, "Keys Split",
								  stage->counters.own[FLAKE_WINDOW_KEYS_SPLIT]);
		flake_explain_unless_zero(explain, "Rows Collected",
								  stage->counters.own[FLAKE_WINDOW_ROWS_COLLECTED]);
	}
	flake_explain_memory(explain, stage);
}

/* Whole partitions can be left out, if rows that are in the same one have the same value. */
static int
trace_window(const FlakePlan *plan, int column, int input)
{
	ListCell *cell;

	foreach(cell, ((const FlakeWindowPlan *) plan)->partition_keys)
	{
		const SortGroupClause *key = lfirst(cell);

		if ((int) key->tleSortGroupRef - 1 == column &&
			flake_equality_of(get_opcode(key->eqop),
							  exprCollation(list_nth(plan->columns, column))) !=
				FLAKE_EQUALITY_OTHER)
			return column;
	}
	return -1;
}

StaticAssertDecl(sizeof(FlakeWindowPlan) <= FLAKE_PLAN_BYTES, "a window's plan is too large");

const FlakePlanKind flake_window_kind = {
	.expression_members = {offsetof(FlakeWindowPlan, arguments),
						   offsetof(FlakeWindowPlan, run_conditions),
						   offsetof(FlakeWindowPlan, start_offset),
						   offsetof(FlakeWindowPlan, end_offset)},
	.node_members = {offsetof(FlakeWindowPlan, partition_keys),
					 offsetof(FlakeWindowPlan, order_keys)},
	.streaming = FLAKE_STREAMS_FIRST,
	.row_cost = 1,
	.stage_size = sizeof(Window),
	.init = init_window,
	.open = open_window,
	.advance = advance_window,
	.load = load_window,
	.close = close_window,
	.explain = explain_window,
	.trace = trace_window,
};
