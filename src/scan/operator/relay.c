/*
 * Handing rows on unchanged.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "src/scan/operator/relay.h"
#include "src/scan/operator/wire.h"

int
flake_relay_batch(FlakeRelay *relay, FlakeStage *input, FlakeBatch *batch)
{
	relay->input = input;
	relay->batch = batch;
	if (batch == NULL)
		return input->is_paused ? FLAKE_PAUSE : 0;
	return batch->count;
}

int
flake_relay_message(FlakeRelay *relay, FlakeString message, FlakeArena *arena)
{
	int column_count = list_length(relay->base.plan->columns);
	FlakeVector *columns = flake_arena_array(arena, FlakeVector, column_count);

	relay->batch = NULL;
	relay->columns = columns;
	return flake_wire_unpack(message, columns, column_count, arena);
}

int
flake_relay_advance(FlakeStage *stage)
{
	FlakeRelay *relay = (FlakeRelay *) stage;

	if (relay->reader == NULL)
		return flake_relay_batch(relay, linitial(stage->inputs),
								 flake_stage_next(linitial(stage->inputs)));
	relay->batch = NULL;
	return flake_spool_next(relay->reader, &relay->columns);
}

int
flake_relay_poll(FlakeStage *stage)
{
	return flake_relay_batch((FlakeRelay *) stage, linitial(stage->inputs),
							 flake_stage_poll(linitial(stage->inputs)));
}

void
flake_relay_spool(FlakeRelay *relay, int (*advance)(FlakeStage *stage))
{
	FlakeStage *stage = &relay->base;
	FlakeStage *input = linitial(stage->inputs);
	int count;

	relay->spool = flake_spool_create(&stage->account, input->target_types, input->target_count,
									  flake_account_allowance(&stage->account) / 2);
	while ((count = advance(stage)) > 0)
	{
		CHECK_FOR_INTERRUPTS();
		flake_spool_append(relay->spool,
						   relay->batch
							   ? flake_stage_targets(input, relay->batch, 0, input->target_count)
							   : relay->columns,
						   NULL, count);
		flake_account_set(&stage->account, flake_spool_memory(relay->spool));
	}
	relay->reader = flake_spool_read(relay->spool);
}

FlakeVector
flake_relay_load(FlakeStage *stage, int column, const FlakePosition *positions, int count,
				 FlakeArena *arena)
{
	FlakeRelay *relay = (FlakeRelay *) stage;

	if (relay->batch == NULL)
		return flake_vector_gather(&relay->columns[column], positions, count, arena);
	return *flake_stage_target(relay->input, flake_batch_narrow(relay->batch, positions, count),
							   column);
}

void
flake_relay_close(FlakeStage *stage)
{
	FlakeRelay *relay = (FlakeRelay *) stage;

	if (relay->spool != NULL)
		flake_spool_free(relay->spool);
	relay->spool = NULL;
	relay->reader = NULL;
}

int
flake_relay_trace(const FlakePlan *plan, int column, int input)
{
	return column;
}
