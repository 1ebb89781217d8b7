/*
 * The stage that yields its inputs' rows one input after another.
 */
#include "postgres.h"

#include "src/scan/explain.h"
#include "src/scan/operator/relay.h"

typedef struct Appending
{
	FlakeRelay relay;
	int current;
} Appending;

static void
open_append(FlakeStage *stage)
{
	((Appending *) stage)->current = 0;
	flake_stage_open(linitial(stage->inputs), stage->may_stop);
}

static int
advance_append(FlakeStage *stage)
{
	Appending *append = (Appending *) stage;

	for (;;)
	{
		FlakeStage *input = flake_stage_input(stage, append->current);
		FlakeBatch *batch = flake_stage_poll(input);

		if (batch != NULL || input->is_paused)
			return flake_relay_batch(&append->relay, input, batch);
		flake_stage_close(input);
		if (++append->current == list_length(stage->inputs))
			return 0;
		flake_stage_open(flake_stage_input(stage, append->current), stage->may_stop);
	}
}

static void
explain_append(FlakeExplain *explain, FlakeStage *stage)
{
	flake_explain_operator(explain, "Append", &stage->counters.source);
}

const FlakePlanKind flake_append_kind = {
	.streaming = FLAKE_STREAMS_ALL,
	.stage_size = sizeof(Appending),
	.open = open_append,
	.advance = advance_append,
	.load = flake_relay_load,
	.explain = explain_append,
	.trace = flake_relay_trace,
};
