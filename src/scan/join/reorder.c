/*
 * Merging the passes of a join. A run is a spool of the join's columns and, last, the number of
 * each row's probe row.
 */
#include "postgres.h"

#include "catalog/pg_type_d.h"
#include "miscadmin.h"

#include "src/base/settings.h"
#include "src/scan/join/reorder.h"
#include "src/scan/memory/spool.h"

#define MOST_MERGED_RUNS 8

typedef struct Cursor
{
	FlakeSpoolReader *reader;
	const FlakeVector *columns;
	int next;
	int count;
} Cursor;

struct FlakeReorder
{
	FlakeStage *stage;
	FlakeArena *arena;
	int number_column;
	FlakeType *types;
	FlakeSpool *open_run; /* or NULL */
	List *runs;

	/* The first runs, while they are merged. */
	Cursor cursors[MOST_MERGED_RUNS];
	int cursor_count;

	/* Their next rows, and the order of those. */
	FlakeRowStore *window;
	uint32 *order;
	uint32 next_row;
};

FlakeReorder *
flake_reorder_create(FlakeStage *stage)
{
	FlakeReorder *reorder = palloc0(sizeof(FlakeReorder));
	int column = 0;

	reorder->stage = stage;
	reorder->arena = flake_arena_create(CurrentMemoryContext);
	reorder->number_column = list_length(stage->plan->columns);
	reorder->types = palloc(sizeof(FlakeType) * (reorder->number_column + 1));
	for (int side = FLAKE_PROBE; side <= FLAKE_BUILD; side++)
	{
		const FlakeStage *input = flake_stage_input(stage, side);

		for (int target = 0; target < input->target_count; target++)
			reorder->types[column++] = input->target_types[target];
	}
	reorder->types[column] = flake_type(INT8OID);
	reorder->window = flake_row_store_create(reorder->types, column + 1);
	reorder->order = palloc(sizeof(uint32) * MOST_MERGED_RUNS * FLAKE_BATCH_ROWS);
	return reorder;
}

static void
append_to_run(FlakeReorder *reorder, const FlakeVector *columns, int count)
{
	if (reorder->open_run == NULL)
		reorder->open_run = flake_spool_create(&reorder->stage->account, reorder->types,
											   reorder->number_column + 1, 0);
	flake_spool_append(reorder->open_run, columns, NULL, count);
}

static FlakeVector *
new_columns(FlakeReorder *reorder)
{
	flake_arena_reset(reorder->arena);
	return flake_arena_array(reorder->arena, FlakeVector, reorder->number_column + 1);
}

void
flake_reorder_add(FlakeReorder *reorder, const FlakePairs *pairs)
{
	const FlakeJoinPlan *plan = (const FlakeJoinPlan *) reorder->stage->plan;
	FlakeVector *columns = new_columns(reorder);

	for (int column = 0; column < reorder->number_column; column++)
		columns[column] = flake_pairs_load(pairs, column, NULL, pairs->count, reorder->arena);
	columns[reorder->number_column] =
		flake_pairs_probe_column(pairs, plan->probe_columns, reorder->arena);
	append_to_run(reorder, columns, pairs->count);
}

void
flake_reorder_end_pass(FlakeReorder *reorder)
{
	if (reorder->open_run == NULL)
		return;
	flake_spool_flush(reorder->open_run);
	reorder->runs = lappend(reorder->runs, reorder->open_run);
	reorder->open_run = NULL;
}

static const int64 *
numbers_of(const FlakeReorder *reorder, const Cursor *cursor)
{
	return cursor->columns[reorder->number_column].ints;
}

/* Refills the cursors, and drops those at their end. No unread row has a number below the result.
 */
static int64
refill_cursors(FlakeReorder *reorder)
{
	int64 bound = PG_INT64_MAX;
	int kept = 0;

	for (int index = 0; index < reorder->cursor_count; index++)
	{
		Cursor cursor = reorder->cursors[index];

		if (cursor.next == cursor.count)
		{
			cursor.next = 0;
			cursor.count = flake_spool_next(cursor.reader, &cursor.columns);
		}
		if (cursor.count == 0)
			continue;
		bound = Min(bound, numbers_of(reorder, &cursor)[cursor.count - 1]);
		reorder->cursors[kept++] = cursor;
	}
	reorder->cursor_count = kept;
	return bound;
}

/* Copies the cursor's rows up to "bound". Returns the row after them. */
static int
copy_to_window(FlakeReorder *reorder, const Cursor *cursor, int64 bound)
{
	FlakeVector *rest = new_columns(reorder);
	int end = cursor->next;

	while (end < cursor->count && numbers_of(reorder, cursor)[end] <= bound)
		end++;
	for (int column = 0; column <= reorder->number_column; column++)
		rest[column] = flake_vector_slice(&cursor->columns[column], cursor->next);
	flake_row_store_append(reorder->window, rest, NULL, end - cursor->next);
	return end;
}

static void
fill_window(FlakeReorder *reorder)
{
	int64 bound = refill_cursors(reorder);
	uint32 window_rows[MOST_MERGED_RUNS] = {0};
	int ends[MOST_MERGED_RUNS];

	CHECK_FOR_INTERRUPTS();
	flake_row_store_reset(reorder->window);
	reorder->next_row = 0;
	for (int index = 0; index < reorder->cursor_count; index++)
	{
		window_rows[index] = flake_row_store_count(reorder->window);
		ends[index] = copy_to_window(reorder, &reorder->cursors[index], bound);
	}
	for (uint32 place = 0; place < flake_row_store_count(reorder->window); place++)
	{
		int64 lowest = PG_INT64_MAX;
		int first = 0;

		for (int index = 0; index < reorder->cursor_count; index++)
		{
			const Cursor *cursor = &reorder->cursors[index];

			if (cursor->next == ends[index] || numbers_of(reorder, cursor)[cursor->next] >= lowest)
				continue;
			lowest = numbers_of(reorder, cursor)[cursor->next];
			first = index;
		}
		reorder->cursors[first].next++;
		reorder->order[place] = window_rows[first]++;
	}
}

static int
next_merged(FlakeReorder *reorder, const FlakeVector **columns)
{
	FlakeVector *gathered;
	int count;

	if (reorder->next_row == flake_row_store_count(reorder->window))
		fill_window(reorder);
	count =
		Min((int) (flake_row_store_count(reorder->window) - reorder->next_row), flake_batch_rows);
	*columns = gathered = new_columns(reorder);
	for (int column = 0; count > 0 && column <= reorder->number_column; column++)
		gathered[column] =
			flake_row_store_gather(reorder->window, column, reorder->order + reorder->next_row,
								   count, false, reorder->arena);
	reorder->next_row += count;
	return count;
}

static void
start_merge(FlakeReorder *reorder)
{
	reorder->cursor_count = Min(list_length(reorder->runs), MOST_MERGED_RUNS);
	for (int index = 0; index < reorder->cursor_count; index++)
		reorder->cursors[index] = (Cursor){flake_spool_read(list_nth(reorder->runs, index))};
}

static void
drop_runs(FlakeReorder *reorder, int count)
{
	for (int index = 0; index < count; index++)
		flake_spool_free(list_nth(reorder->runs, index));
	reorder->runs = list_delete_first_n(reorder->runs, count);
}

static void
reduce_runs(FlakeReorder *reorder)
{
	while (list_length(reorder->runs) > MOST_MERGED_RUNS)
	{
		const FlakeVector *columns;
		int count;

		start_merge(reorder);
		while ((count = next_merged(reorder, &columns)) > 0)
			append_to_run(reorder, columns, count);
		drop_runs(reorder, MOST_MERGED_RUNS);
		flake_reorder_end_pass(reorder);
	}
}

int
flake_reorder_next(FlakeReorder *reorder, const FlakeVector **columns)
{
	if (reorder->cursor_count == 0)
	{
		reduce_runs(reorder);
		start_merge(reorder);
	}
	return next_merged(reorder, columns);
}

void
flake_reorder_close(FlakeReorder *reorder)
{
	if (reorder->open_run != NULL)
		flake_spool_free(reorder->open_run);
	drop_runs(reorder, list_length(reorder->runs));
}
