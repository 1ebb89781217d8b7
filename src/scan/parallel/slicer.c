/*
 * Cutting a batch into slices.
 */
#include "postgres.h"

#include "src/scan/operator/wire.h"
#include "src/scan/parallel/slicer.h"

void
flake_slicer_hold(FlakeSlicer *slicer, FlakeBatch *batch, uint64 first_ordinal)
{
	*slicer = (FlakeSlicer){.stage = slicer->stage,
							.batch = batch,
							.rows_left = batch->count,
							.units_left = batch->count,
							.first_ordinal = first_ordinal};
}

FlakeBatch *
flake_batch_of_targets(FlakeStage *stage, const FlakeVector *targets, int count, FlakeArena *arena)
{
	FlakeBatch *batch =
		flake_batch_create(&stage->source, NULL, count, list_length(stage->program->nodes), arena);

	for (int target = 0; target < stage->target_count; target++)
		batch->slots[stage->targets[target]->slot] = &targets[target];
	return batch;
}

FlakeCut
flake_slicer_measure(const FlakeSlicer *slicer, uint64 most_units, int most_rows)
{
	FlakeCut cut = {0};
	const uint32 *weights;

	if (!flake_slicer_is_weighed(slicer))
	{
		cut.rows = (int) Min(most_units, (uint64) Min(most_rows, slicer->rows_left));
		cut.units = cut.rows;
		return cut;
	}
	weights = slicer->weights + slicer->next;
	most_rows = Min(most_rows, slicer->weighed_end - slicer->next);
	do
		cut.units += weights[cut.rows++];
	while (cut.rows < most_rows && cut.units + weights[cut.rows] <= most_units);
	return cut;
}

/* Decoding a column for all rows at once costs far less than for each slice. */
static const FlakeVector *
all_columns(FlakeSlicer *slicer)
{
	if (slicer->columns == NULL)
		slicer->columns =
			flake_stage_targets(slicer->stage, slicer->batch, 0, slicer->stage->target_count);
	return slicer->columns;
}

FlakeBatch *
flake_slicer_batch(FlakeSlicer *slicer, int rows)
{
	FlakeArena *arena = slicer->batch->arena;
	const FlakeVector *columns;
	FlakeVector *slices;

	if (rows == slicer->batch->count)
		return slicer->batch;
	columns = all_columns(slicer);
	slices = flake_arena_array(arena, FlakeVector, slicer->stage->target_count);
	for (int target = 0; target < slicer->stage->target_count; target++)
		slices[target] = flake_vector_slice(&columns[target], slicer->next);
	return flake_batch_of_targets(slicer->stage, slices, rows, arena);
}

FlakeCut
flake_slicer_pack(FlakeSlicer *slicer, uint64 most_units, Size room, FlakeArena *arena,
				  FlakeString *message)
{
	/* Half of the room is left for the next slice. */
	int most_rows = (int) Min(room / 2 / Max(slicer->row_bytes, 1) + 1, FLAKE_BATCH_ROWS);

	while (slicer->row_bytes <= room && most_rows > 0)
	{
		int first = slicer->next;
		int end = first + flake_slicer_measure(slicer, most_units, most_rows).rows;
		int rows = flake_wire_pack(all_columns(slicer), slicer->stage->target_count, first, end,
								   arena, message) -
				   first;

		slicer->row_bytes = message->length / rows;
		if (message->length <= room)
			return flake_slicer_measure(slicer, most_units, rows);
		most_rows = (int) Min((Size) rows / 2, room / Max(slicer->row_bytes, 1));
	}
	return (FlakeCut){0};
}

void
flake_slicer_drop(FlakeSlicer *slicer, FlakeCut cut)
{
	slicer->next += cut.rows;
	slicer->rows_left -= cut.rows;
	slicer->units_left -= cut.units;

	/* The rows that were too large to move may be gone. */
	slicer->row_bytes -= slicer->row_bytes / 8;
}

void
flake_slicer_restore(FlakeSlicer *slicer, int rows, const uint32 *weights)
{
	if (slicer->weights == NULL)
		slicer->weights = flake_arena_array(slicer->batch->arena, uint32, slicer->batch->count);
	slicer->weighed_end = slicer->next;
	slicer->next -= rows;
	slicer->rows_left += rows;
	for (int row = 0; row < rows; row++)
	{
		slicer->weights[slicer->next + row] = weights[row];
		slicer->units_left += weights[row];
	}
}
