/*
 * Merges sorted streams of rows with a tree of losers. Only the keys are read to decide the order,
 * and the other columns when they are asked for. A block ends where one of the inputs' blocks does.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "src/base/decimal.h"
#include "src/base/settings.h"
#include "src/scan/sort/gallop.h"
#include "src/scan/sort/merge.h"

/* An input that wins so often in a row is searched for the end of its streak. */
#define LONG_STREAK 8

typedef struct Input
{
	uint64 word; /* the first key's, for the current row */
	uint32 row;
	uint32 count; /* of its block; 0 at the end */
	uint32 first_picked;
	const uint64 *words;  /* or NULL */
	FlakeVector *columns; /* those without lanes are not loaded yet */
	FlakeSource *source;
	FlakeArena *arena;
} Input;

typedef struct Pick
{
	uint16 input;
	FlakePosition row;
} Pick;

typedef struct Merge
{
	FlakeSource source;
	FlakeSortKeys keys;
	int column_count;
	Input *inputs;
	int input_count;
	int *losers; /* input i is the leaf at input_count + i */
	int winner;	 /* -1 before the start */
	Pick picks[FLAKE_BATCH_ROWS];
} Merge;

typedef struct Streak
{
	const Merge *merge;
	int rival;
} Streak;

FlakeVector
flake_loaded_column(FlakeSource *source, AttrNumber column, const FlakePosition *positions,
					int count, FlakeArena *arena)
{
	return flake_vector_gather(&((FlakeLoadedSource *) source)->columns[column], positions, count,
							   arena);
}

FlakeVector *
flake_source_columns(FlakeSource *source, int column_count, FlakeArena *arena)
{
	FlakeVector *columns = flake_arena_array(arena, FlakeVector, column_count);

	for (int column = 0; column < column_count; column++)
		columns[column] = source->load(source, (AttrNumber) column, NULL, source->count, arena);
	return columns;
}

static const FlakeVector *
input_column(Input *input, int column)
{
	if (input->columns[column].lanes == NULL)
		input->columns[column] = input->source->load(input->source, (AttrNumber) column, NULL,
													 (int) input->count, input->arena);
	return &input->columns[column];
}

static inline void
move_to_row(Input *input, uint32 row)
{
	input->row = row;
	input->word = input->words != NULL && row < input->count ? input->words[row] : 0;
}

static void
refill(Merge *merge, Input *input)
{
	const FlakeSortKey *keys = merge->keys.keys;

	flake_arena_reset(input->arena);
	if (!input->source->advance(input->source))
	{
		input->row = input->count = 0;
		input->word = PG_UINT64_MAX;
		return;
	}
	input->count = input->source->count;
	input->columns = flake_arena_zeroed(input->arena, merge->column_count * sizeof(FlakeVector));
	for (int key = 0; key < merge->keys.count; key++)
		input_column(input, keys[key].column);
	input->words =
		flake_key_words(keys, &input->columns[keys->column], (int) input->count, input->arena);
	move_to_row(input, 0);
}

/* Does this row of one input come before the current row of another? */
static bool
row_precedes(const Merge *merge, int left, uint32 row, int right)
{
	const Input *first = &merge->inputs[left];
	const Input *second = &merge->inputs[right];

	if (first->count == 0 || second->count == 0)
		return first->count != 0;
	for (int index = 0; index < merge->keys.count; index++)
	{
		const FlakeSortKey *key = &merge->keys.keys[index];
		int order = flake_key_compare(key, &first->columns[key->column], (int) row,
									  &second->columns[key->column], (int) second->row);

		if (order != 0)
			return order < 0;
	}
	return left < right;
}

static inline bool
beats(const Merge *merge, int left, int right)
{
	const Input *inputs = merge->inputs;

	if (inputs[left].word == inputs[right].word)
		return row_precedes(merge, left, inputs[left].row, right);
	return inputs[left].word < inputs[right].word;
}

static int
play_subtree(Merge *merge, int node)
{
	int left;
	int right;
	bool left_wins;

	if (node >= merge->input_count)
		return node - merge->input_count;
	left = play_subtree(merge, 2 * node);
	right = play_subtree(merge, 2 * node + 1);
	left_wins = beats(merge, left, right);
	merge->losers[node] = left_wins ? right : left;
	return left_wins ? left : right;
}

/* After the winner has moved on. The swap has no branch, since none could be predicted. */
static inline void
replay(Merge *merge)
{
	int winner = merge->winner;

	for (int node = (merge->input_count + winner) / 2; node > 0; node /= 2)
	{
		int loser = merge->losers[node];
		int swap = (winner ^ loser) & -(int) beats(merge, loser, winner);

		merge->losers[node] = loser ^ swap;
		winner ^= swap;
	}
	merge->winner = winner;
}

static bool
continues_streak(const void *state, uint32 row)
{
	const Streak *streak = state;

	return row_precedes(streak->merge, streak->merge->winner, row, streak->rival);
}

/* The winner's first row, up to "end", that the best of the other inputs would beat. */
static uint32
end_of_streak(const Merge *merge, uint32 end)
{
	int node = (merge->input_count + merge->winner) / 2;
	Streak streak = {merge, merge->losers[node]};

	while ((node /= 2) > 0)
	{
		if (beats(merge, merge->losers[node], streak.rival))
			streak.rival = merge->losers[node];
	}
	return flake_gallop(continues_streak, &streak, merge->inputs[merge->winner].row + 1, end);
}

static int
pick_rows(Merge *merge)
{
	int count = 0;
	int streak = 0;

	for (;;)
	{
		int winner = merge->winner;
		Input *input = &merge->inputs[winner];
		uint32 row = input->row;

		if (unlikely(streak >= LONG_STREAK))
		{
			uint32 end = end_of_streak(merge, Min(input->count, row + flake_batch_rows - count));

			while (row + 1 < end)
				merge->picks[count++] = (Pick){(uint16) winner, (FlakePosition) row++};
		}
		merge->picks[count++] = (Pick){(uint16) winner, (FlakePosition) row};
		move_to_row(input, row + 1);
		if (input->row == input->count || count == flake_batch_rows)
			return count;
		replay(merge);
		streak = (streak + 1) & -(int) (merge->winner == winner);
	}
}

static bool
advance_merge(FlakeSource *source)
{
	Merge *merge = (Merge *) source;

	CHECK_FOR_INTERRUPTS();
	if (merge->winner < 0)
	{
		for (int index = 0; index < merge->input_count; index++)
			refill(merge, &merge->inputs[index]);
		merge->winner = play_subtree(merge, 1);
	}
	else
	{
		Input *last = &merge->inputs[merge->winner];

		if (last->row == last->count)
			refill(merge, last);
		replay(merge);
	}
	if (merge->inputs[merge->winner].count == 0)
		return false;
	for (Input *input = merge->inputs; input < merge->inputs + merge->input_count; input++)
		input->first_picked = input->row;
	source->count = pick_rows(merge);
	return true;
}

/*
 * The rows of a column that were picked from each input, all of one kind and scale and without a
 * dictionary. Returns one of them, which has NULLs and display scales if any has.
 */
static FlakeVector
picked_parts(Merge *merge, int column, FlakeVector *parts, FlakeArena *arena)
{
	FlakeVector model = {0};
	bool differ = false;

	for (int index = 0; index < merge->input_count; index++)
	{
		Input *input = &merge->inputs[index];
		FlakeVector *part = &parts[index];

		if (input->row == input->first_picked)
			continue;
		*part = flake_vector_slice(input_column(input, column), (int) input->first_picked);
		*part = flake_vector_flatten(part, (int) (input->row - input->first_picked), arena);
		differ |= model.kind != 0 && (part->kind != model.kind || part->scale != model.scale);
		model.kind = part->kind;
		model.scale = part->scale;
		model.nulls = part->nulls ? part->nulls : model.nulls;
		model.display_scales = part->display_scales ? part->display_scales : model.display_scales;
	}
	if (!differ)
		return model;
	for (int index = 0; index < merge->input_count; index++)
	{
		int count = (int) (merge->inputs[index].row - merge->inputs[index].first_picked);

		if (count > 0)
			flake_vector_to_numeric_bytes(&parts[index], count, arena);
	}
	return (FlakeVector){.kind = FLAKE_BYTES, .nulls = model.nulls};
}

static FlakeVector
load_merged(FlakeSource *source, AttrNumber column, const FlakePosition *positions, int count,
			FlakeArena *arena)
{
	Merge *merge = (Merge *) source;
	FlakeVector *parts = flake_arena_array(arena, FlakeVector, merge->input_count);
	FlakeVector result = picked_parts(merge, column, parts, arena);
	bool has_strings = result.kind == FLAKE_BYTES;
	void *lanes =
		flake_arena_alloc(arena, count * (has_strings ? sizeof(FlakeString) : sizeof(int64)));
	bool *nulls = result.nulls ? flake_arena_array(arena, bool, count) : NULL;
	uint8 *scales = result.display_scales ? flake_arena_array(arena, uint8, count) : NULL;

	for (int index = 0; index < count; index++)
	{
		Pick pick = merge->picks[flake_position(positions, index)];
		const FlakeVector *part = &parts[pick.input];
		int row = (int) (pick.row - merge->inputs[pick.input].first_picked);

		if (has_strings)
			((FlakeString *) lanes)[index] = part->strings[row];
		else
			((int64 *) lanes)[index] = part->ints[row];
		if (nulls != NULL)
			nulls[index] = flake_vector_is_null(part, row);
		if (scales != NULL)
			scales[index] = (uint8) flake_vector_display_scale(part, row);
	}
	result.lanes = lanes;
	result.nulls = nulls;
	result.display_scales = scales;
	return result;
}

FlakeSource *
flake_merge_sorted(List *inputs, FlakeSortKeys keys, int column_count)
{
	Merge *merge;

	if (list_length(inputs) == 1)
		return linitial(inputs);
	merge = palloc(sizeof(Merge));
	merge->source = (FlakeSource){.advance = advance_merge, .load = load_merged};
	merge->keys = keys;
	merge->column_count = column_count;
	merge->input_count = list_length(inputs);
	merge->inputs = palloc(merge->input_count * sizeof(Input));
	merge->losers = palloc(merge->input_count * sizeof(int));
	merge->winner = -1;
	for (int index = 0; index < merge->input_count; index++)
		merge->inputs[index] = (Input){.source = list_nth(inputs, index),
									   .arena = flake_arena_create(CurrentMemoryContext)};
	return &merge->source;
}
