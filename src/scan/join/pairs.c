/*
 * Loading the columns of joined rows.
 */
#include "postgres.h"

#include "src/base/datum.h"
#include "src/scan/join/pairs.h"

const FlakeVector *
flake_probe_column(FlakeStage *join, FlakeBatch *batch, int column)
{
	if (batch->source == NULL)
		return flake_batch_recall(batch, column);
	return flake_stage_target(flake_stage_input(join, FLAKE_PROBE), batch, column);
}

FlakeVector *
flake_probe_columns(FlakeStage *join, FlakeBatch *batch, int count, FlakeArena *arena)
{
	FlakeVector *columns = flake_arena_array(arena, FlakeVector, count);

	for (int column = 0; column < count; column++)
		columns[column] = *flake_probe_column(join, batch, column);
	return columns;
}

FlakePairs
flake_pairs_pick(const FlakePairs *pairs, const FlakePosition *positions, int count,
				 FlakeArena *arena)
{
	FlakePairs picked = *pairs;

	picked.count = count;
	if (positions == NULL || count == pairs->count)
		return picked;
	if (pairs->batch != NULL)
		picked.positions = flake_positions_compose(pairs->positions, positions, count, arena);
	if (pairs->rows != NULL)
	{
		uint32 *restrict rows = flake_arena_array(arena, uint32, count);

		for (int pair = 0; pair < count; pair++)
			rows[pair] = pairs->rows[positions[pair]];
		picked.rows = rows;
	}
	return picked;
}

static FlakeVector
null_column(const FlakePairs *pairs, FlakeJoinSide side, int column, FlakeArena *arena)
{
	const FlakeStage *input = flake_stage_input(pairs->table->stage, side);

	return flake_vector_constant(&input->target_types[column], (Datum) 0, true, pairs->count,
								 arena);
}

static const FlakePosition *
first_positions(int count, FlakeArena *arena)
{
	FlakePosition *positions = flake_positions_alloc(arena, count);

	for (int row = 0; row < count; row++)
		positions[row] = (FlakePosition) row;
	return positions;
}

FlakeVector
flake_pairs_probe_column(const FlakePairs *pairs, int column, FlakeArena *arena)
{
	FlakeStage *join = pairs->table->stage;
	const FlakePosition *positions = pairs->positions;
	FlakeVector whole;

	if (pairs->batch == NULL)
		return null_column(pairs, FLAKE_PROBE, column, arena);
	if (!pairs->repeats)
	{
		if (positions == NULL && pairs->count < pairs->batch->count)
			positions = first_positions(pairs->count, arena);
		return *flake_probe_column(join, flake_batch_narrow(pairs->batch, positions, pairs->count),
								   column);
	}
	whole = *flake_probe_column(join, pairs->batch, column);
	if (positions != NULL && positions[0] == positions[pairs->count - 1])
		return flake_vector_repeat(&whole, positions[0], pairs->count, arena);

	/* It may have too few lanes to stand for the result. */
	whole.constant = false;
	return flake_vector_gather(&whole, positions, pairs->count, arena);
}

FlakeVector
flake_pairs_build_column(const FlakePairs *pairs, int column, FlakeArena *arena)
{
	const FlakeRowStore *store = pairs->table->rows;
	const uint32 *rows = pairs->rows;
	int count = pairs->count;

	if (rows == NULL)
		return null_column(pairs, FLAKE_BUILD, column, arena);
	if (pairs->rows_ascend && rows[0] == rows[count - 1])
	{
		FlakeVector single = flake_row_store_slice(store, column, rows[0], 1, arena);

		return flake_vector_repeat(&single, 0, count, arena);
	}
	if (pairs->rows_ascend && rows[count - 1] - rows[0] == (uint32) count - 1)
		return flake_row_store_slice(store, column, rows[0], count, arena);
	return flake_row_store_gather(store, column, rows, count, pairs->lacks_rows, arena);
}

/* An integer key is the same on both sides, and the probe side's needs no random access. */
static bool
has_probe_copy(const FlakePairs *pairs, int build_column)
{
	const FlakeJoinKeys *keys = pairs->table->keys;

	return build_column < keys->strict_count && pairs->batch != NULL && pairs->rows != NULL &&
		   !pairs->lacks_rows &&
		   keys->sides[FLAKE_BUILD][build_column].equality == FLAKE_EQUALITY_WORD;
}

FlakeVector
flake_pairs_load(const FlakePairs *pairs, int column, const FlakePosition *positions, int count,
				 FlakeArena *arena)
{
	const FlakeJoinPlan *plan = (const FlakeJoinPlan *) pairs->table->stage->plan;
	FlakePairs picked = flake_pairs_pick(pairs, positions, count, arena);

	if (column >= plan->probe_columns)
	{
		column -= plan->probe_columns;
		if (!has_probe_copy(pairs, column))
			return flake_pairs_build_column(&picked, column, arena);
	}
	else if (pairs->batch == NULL && plan->type == FLAKE_JOIN_RIGHT_SEMI &&
			 column < plan->strict_keys)
		return flake_pairs_build_column(&picked, column, arena);
	return flake_pairs_probe_column(&picked, column, arena);
}
