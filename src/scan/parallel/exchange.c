/*
 * The stage that brings rows with equal keys to the same process.
 */
#include "postgres.h"

#include "src/scan/explain.h"
#include "src/scan/expr/hash.h"
#include "src/scan/operator/relay.h"
#include "src/scan/parallel/channel.h"
#include "src/scan/parallel/exchange.h"

/* In FlakeCounters.own. */
#define ROWS_SENT 0

typedef struct ExchangePlan
{
	FlakePlan base;
	List *operators;
	List *collations;
} ExchangePlan;

typedef struct Exchange
{
	FlakeRelay relay;
	FlakeHashKey *keys;
	int key_count;
	bool is_skipped;
	FlakeExchangeFilter filter; /* or NULL */
	void *filter_state;
	FlakeExchangeTest spreads; /* or NULL */
	const void *spread_state;
	uint32 spread_rows;
	FlakeChannel *channel; /* NULL if rows stay where they are */
	bool input_ended;
	FlakeArena *arena;
} Exchange;

FlakePlan *
flake_plan_exchange(FlakePlan *input, List *operators, List *collations)
{
	ExchangePlan *plan = flake_plan_over(&flake_exchange_kind, input);

	plan->operators = operators;
	plan->collations = collations;
	return &plan->base;
}

FlakePlan *
flake_plan_in_leader(FlakePlan *input)
{
	return input->ordered ? input : flake_plan_exchange(input, NIL, NIL);
}

void
flake_exchange_skip(FlakeStage *exchange)
{
	flake_stage_prepare(exchange);
	((Exchange *) exchange)->is_skipped = true;
}

void
flake_exchange_filter(FlakeStage *exchange, FlakeExchangeFilter filter, void *state)
{
	flake_stage_prepare(exchange);
	((Exchange *) exchange)->filter = filter;
	((Exchange *) exchange)->filter_state = state;
}

void
flake_exchange_spread(FlakeStage *exchange, FlakeExchangeTest test, const void *state)
{
	flake_stage_prepare(exchange);
	((Exchange *) exchange)->spreads = test;
	((Exchange *) exchange)->spread_state = state;
}

bool
flake_exchange_is_skipped(const FlakeStage *exchange)
{
	return ((const Exchange *) exchange)->is_skipped;
}

static void
init_exchange(FlakeStage *stage)
{
	const ExchangePlan *plan = (const ExchangePlan *) stage->plan;
	Exchange *exchange = (Exchange *) stage;
	const FlakeStage *input = linitial(stage->inputs);

	exchange->key_count = list_length(plan->operators);
	exchange->keys = palloc(sizeof(FlakeHashKey) * exchange->key_count);
	for (int key = 0; key < exchange->key_count; key++)
		flake_hash_key_init(&exchange->keys[key], input->target_types[key],
							list_nth_oid(plan->operators, key), false,
							list_nth_oid(plan->collations, key));
}

static void
prepare_exchange(FlakeStage *stage)
{
	((Exchange *) stage)->is_skipped = false;
	((Exchange *) stage)->filter = NULL;
	((Exchange *) stage)->spreads = NULL;
}

static void
open_exchange(FlakeStage *stage)
{
	Exchange *exchange = (Exchange *) stage;

	exchange->channel = stage->team && !exchange->is_skipped ? flake_channel_create(stage) : NULL;
	exchange->input_ended = false;
	exchange->arena = flake_arena_create(CurrentMemoryContext);
	flake_stage_open(linitial(stage->inputs), stage->may_stop);
}

/* Each process's rows, in room for the whole batch. */
static FlakePosition **
route(Exchange *exchange, const FlakeVector *columns, int count, int *counts)
{
	int processes = flake_processes(&exchange->relay.base);
	FlakePosition **rows = flake_arena_array(exchange->arena, FlakePosition *, processes);
	const uint64 *hashes =
		flake_hash_keys(exchange->keys, columns, exchange->key_count, count, exchange->arena);
	const bool *spread = exchange->spreads ? exchange->spreads(exchange->spread_state, hashes,
															   count, exchange->arena)
										   : NULL;

	for (int process = 0; process < processes; process++)
		rows[process] = flake_positions_alloc(exchange->arena, count);
	for (int row = 0; row < count; row++)
	{
		int owner = spread && spread[row] ? (int) (exchange->spread_rows++ % processes)
										  : flake_hash_owner(hashes[row], processes);

		rows[owner][counts[owner]++] = (FlakePosition) row;
	}
	return rows;
}

/* Returns the rows that stay, or NULL. */
static FlakeBatch *
send_foreign_rows(Exchange *exchange, FlakeStage *input, FlakeBatch *batch)
{
	FlakeStage *stage = &exchange->relay.base;
	int self = flake_own_process(stage);
	int *counts = flake_arena_zeroed(exchange->arena, sizeof(int) * flake_processes(stage));
	FlakePosition **rows;

	if (exchange->filter &&
		(batch = exchange->filter(exchange->filter_state, input, batch)) == NULL)
		return NULL;
	rows = route(exchange, flake_stage_targets(input, batch, 0, input->target_count), batch->count,
				 counts);
	for (int process = 0; process < flake_processes(stage); process++)
	{
		if (process == self || counts[process] == 0)
			continue;
		flake_channel_send_rows(
			exchange->channel, process,
			flake_stage_targets(input, flake_batch_narrow(batch, rows[process], counts[process]), 0,
								input->target_count),
			input->target_count, counts[process], exchange->arena);
		stage->counters.own[ROWS_SENT] += counts[process];
	}
	return counts[self] > 0 ? flake_batch_narrow(batch, rows[self], counts[self]) : NULL;
}

static int
advance_exchange(FlakeStage *stage)
{
	Exchange *exchange = (Exchange *) stage;
	FlakeStage *input = linitial(stage->inputs);

	if (exchange->channel == NULL)
		return flake_relay_poll(stage);
	for (;;)
	{
		FlakeString message;
		FlakeBatch *batch;

		flake_arena_reset(exchange->arena);
		if (flake_channel_receive(exchange->channel, FLAKE_ANY_PROCESS, false, &message))
			return flake_relay_message(&exchange->relay, message, exchange->arena);
		if (exchange->input_ended)
			return flake_channel_has_ended(exchange->channel) ? 0 : FLAKE_PAUSE;
		if ((batch = flake_stage_poll(input)) == NULL)
		{
			if (input->is_paused)
				return FLAKE_PAUSE;
			exchange->input_ended = true;
			flake_channel_finish(exchange->channel);
		}
		else if ((batch = send_foreign_rows(exchange, input, batch)) != NULL)
			return flake_relay_batch(&exchange->relay, input, batch);
	}
}

/* Whether it does anything is known only once it has run. */
static void
explain_exchange(FlakeExplain *explain, FlakeStage *stage)
{
	if (stage->counters.own[ROWS_SENT] == 0)
		return;
	flake_explain_operator(explain, "Exchange", &stage->counters.source);
	flake_explain_count(explain, "Rows Sent", stage->counters.own[ROWS_SENT]);
}

const FlakePlanKind flake_exchange_kind = {
	.node_members = {offsetof(ExchangePlan, operators), offsetof(ExchangePlan, collations)},
	.streaming = FLAKE_STREAMS_ALL,
	.stage_size = sizeof(Exchange),
	.init = init_exchange,
	.prepare = prepare_exchange,
	.open = open_exchange,
	.advance = advance_exchange,
	.load = flake_relay_load,
	.explain = explain_exchange,
	.trace = flake_relay_trace,
};
