/*
 * Drops the rows that cannot be among the first of a sort. A later key is loaded only for the rows
 * that equal the bound in all earlier ones.
 */
#include "postgres.h"

#include "src/scan/sort/gallop.h"
#include "src/scan/sort/top_n.h"

#define NOT_COMPARED 2

/* So few rows are kept without a second look. */
#define FEW_ROWS 16

typedef struct Candidates
{
	FlakeStage *input;
	FlakeBatch *batch;
} Candidates;

/* The rows of a batch, in order, that equal the one at "first" in some keys. */
typedef struct Equals
{
	const FlakeTopN *top;
	FlakeBatch *batch;
	const uint32 *order;
	uint32 first;
	int key_count;
} Equals;

/* Compares each entry of a dictionary once. NULLs are left out. */
static void
compare_entries(const FlakeSortKey *key, const FlakeVector *vector, int count,
				const FlakeVector *bound, int8 *orders, FlakeArena *arena)
{
	uint32 entries = vector->dictionary->count;
	int8 *known = memset(flake_arena_alloc(arena, entries), NOT_COMPARED, entries);

	for (int row = 0; row < count; row++)
	{
		int8 *order = flake_vector_is_null(vector, row) ? &orders[row] : &known[vector->codes[row]];

		if (order == &orders[row] || *order == NOT_COMPARED)
			*order = (int8) flake_key_compare(key, vector, row, bound, 0);
		orders[row] = *order;
	}
}

/* For each row -1, 0 or 1, as it comes before the bound, equals it or comes after it. */
static const int8 *
compare_to_bound(const FlakeSortKey *key, const FlakeVector *vector, int count,
				 const FlakeVector *bound, FlakeArena *arena)
{
	int8 *orders = flake_arena_array(arena, int8, count);
	const uint64 *bound_word = flake_key_words(key, bound, 1, arena);
	const uint64 *words;
	bool is_exact;

	if (vector->constant)
		return memset(orders, flake_key_compare(key, vector, 0, bound, 0), count);
	if (vector->dictionary != NULL)
	{
		compare_entries(key, vector, count, bound, orders, arena);
		return orders;
	}
	words = flake_key_words(key, vector, count, arena);
	is_exact = vector->kind != FLAKE_BYTES && vector->nulls == NULL && bound->nulls == NULL;
	for (int row = 0; row < count; row++)
	{
		if (words != NULL && (is_exact || words[row] != *bound_word))
			orders[row] = (int8) ((words[row] > *bound_word) - (words[row] < *bound_word));
		else
			orders[row] = (int8) flake_key_compare(key, vector, row, bound, 0);
	}
	return orders;
}

static FlakeBatch *
narrow_to(FlakeBatch *batch, const bool *kept)
{
	FlakePosition *positions = flake_positions_alloc(batch->arena, batch->count);
	int count = 0;

	for (int row = 0; row < batch->count; row++)
	{
		positions[count] = (FlakePosition) row;
		count += kept[row];
	}
	return count == 0 ? NULL : flake_batch_narrow(batch, positions, count);
}

static FlakeBatch *
apply_bound(const FlakeTopN *top, FlakeBatch *batch)
{
	bool *kept = flake_arena_zeroed(batch->arena, batch->count);
	const FlakePosition *tied = NULL;
	int tied_count = batch->count;

	for (int index = 0; index < top->keys.count && tied_count > 0; index++)
	{
		const FlakeSortKey *key = &top->keys.keys[index];
		FlakeBatch *part = tied == NULL ? batch : flake_batch_narrow(batch, tied, tied_count);
		const int8 *orders =
			compare_to_bound(key, flake_stage_target(top->input, part, key->column), tied_count,
							 &top->bound[index], batch->arena);
		FlakePosition *still_tied = flake_positions_alloc(batch->arena, tied_count);
		int count = 0;

		for (int row = 0; row < tied_count; row++)
		{
			int position = flake_position(tied, row);

			kept[position] = orders[row] < (int) top->limit.with_ties;
			still_tied[count] = (FlakePosition) position;
			count += orders[row] == 0;
		}
		tied = still_tied;
		tied_count = count;
	}
	return narrow_to(batch, kept);
}

static FlakeVector
gather_candidates(const void *state, int column, const uint32 *rows, int count, FlakeArena *arena)
{
	const Candidates *candidates = state;
	FlakePosition *positions = flake_positions_alloc(arena, count);

	for (int index = 0; index < count; index++)
		positions[index] = (FlakePosition) rows[index];
	return flake_vector_gather(flake_stage_target(candidates->input, candidates->batch, column),
							   positions, count, arena);
}

/* Returns how many are of use. */
static uint32
order_batch(FlakeTopN *top, FlakeBatch *batch, FlakeSortLimit limit, uint32 *rows)
{
	Candidates candidates = {top->input, batch};

	if (top->orderer == NULL)
		top->orderer = flake_orderer_create(top->keys, gather_candidates);
	for (int row = 0; row < batch->count; row++)
		rows[row] = row;
	return flake_order_rows(top->orderer, limit, &candidates, rows, batch->count);
}

/* Rows that come in the opposite order all pass the bound, but few are the best of their batch. */
static FlakeBatch *
keep_best(FlakeTopN *top, FlakeBatch *batch)
{
	bool *kept = flake_arena_zeroed(batch->arena, batch->count);
	uint32 *best = flake_arena_array(batch->arena, uint32, batch->count);
	uint32 count = order_batch(top, batch, top->limit, best);

	for (uint32 index = 0; index < count; index++)
		kept[best[index]] = true;
	return narrow_to(batch, kept);
}

FlakeBatch *
flake_top_n_filter(FlakeTopN *top, FlakeBatch *batch)
{
	if (top->bound != NULL)
		batch = apply_bound(top, batch);
	if (batch != NULL && batch->count > FEW_ROWS && (uint64) batch->count / 2 > top->limit.rows)
		batch = keep_best(top, batch);
	return batch;
}

static bool
is_equal(const void *state, uint32 index)
{
	const Equals *equals = state;
	const FlakeSortKey *keys = equals->top->keys.keys;

	for (const FlakeSortKey *key = keys; key < keys + equals->key_count; key++)
	{
		const FlakeVector *values =
			flake_stage_target(equals->top->input, equals->batch, key->column);

		if (flake_key_compare(key, values, (int) equals->order[equals->first], values,
							  (int) equals->order[index]) != 0)
			return false;
	}
	return true;
}

FlakeBatch *
flake_top_n_of_groups(FlakeTopN *top, FlakeBatch *batch, int group_keys)
{
	bool *kept = flake_arena_zeroed(batch->arena, batch->count);
	uint32 *order = flake_arena_array(batch->arena, uint32, batch->count);
	uint32 count = order_batch(top, batch, FLAKE_NO_LIMIT, order);

	for (uint32 first = 0, end; first < count; first = end)
	{
		uint32 cut;

		end = flake_gallop(is_equal, &(Equals){top, batch, order, first, group_keys}, first + 1,
						   count);
		cut = first + (uint32) Min(end - first, top->limit.rows);
		if (top->limit.with_ties)
			cut = flake_gallop(is_equal, &(Equals){top, batch, order, cut - 1, top->keys.count},
							   cut, end);
		for (uint32 index = first; index < cut; index++)
			kept[order[index]] = true;
	}
	return narrow_to(batch, kept);
}
