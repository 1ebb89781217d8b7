/*
 * count(*) and count(value).
 */
#include "postgres.h"

#include "utils/fmgroids.h"

#include "src/scan/aggregate/accumulator.h"

static void
update_count(FlakeAccumulator *self, FlakeRows rows, const FlakeVector *args)
{
	Size offset = self->offset;

#pragma GCC unroll 4
	for (int row = 0; row < rows.count; row++)
		++*(int64 *) (rows.groups[row] + offset);
}

static void
update_one_count(FlakeAccumulator *self, FlakeRows rows, const FlakeVector *args)
{
	*flake_state(int64, self, rows.groups[0]) += rows.count;
}

static bool
can_summarize_count(const FlakeChunkInfo *chunk, bool has_hidden_rows)
{
	return !has_hidden_rows || chunk->null_count == 0;
}

static void
summarize_count(FlakeAccumulator *self, FlakeGroup group, uint32 row_count,
				const FlakeChunkInfo *chunk)
{
	*flake_state(int64, self, group) += row_count - (chunk ? chunk->null_count : 0);
}

static void
combine_counts(FlakeAccumulator *self, FlakeRows rows, const FlakeGroup *others,
			   const FlakeVector *exported)
{
	for (int row = 0; row < rows.count; row++)
		*flake_state(int64, self, rows.groups[row]) += *flake_state(int64, self, others[row]);
}

static FlakeVector
finish_count(FlakeAccumulator *self, FlakeRows rows)
{
	int64 *counts = flake_arena_array(rows.arena, int64, rows.count);

	for (int row = 0; row < rows.count; row++)
		counts[row] = *flake_state(int64, self, rows.groups[row]);
	return (FlakeVector){.kind = FLAKE_INT, .ints = counts};
}

static const FlakeAccumulatorMethods counter = {
	.state_size = sizeof(int64),
	.update = update_count,
	.update_one = update_one_count,
	.can_summarize = can_summarize_count,
	.summarize = summarize_count,
	.combine = combine_counts,
};

const FlakeAggregateFunction flake_count_functions[] = {
	{F_COUNT_, &counter, 0, finish_count},
	{F_COUNT_ANY, &counter, 0, finish_count},
	{InvalidOid},
};
