/*
 * One process's instance of an adaptive edge. Between any two slices it measures its consumer,
 * looks at the board, and gives rows away if its state says so.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "optimizer/optimizer.h"

#include "src/scan/engine.h"
#include "src/scan/operator/pipeline.h"
#include "src/scan/operator/wire.h"
#include "src/scan/parallel/edge.h"

/*
 * Rows cannot be taken back from the consumer, and any of them may turn out slow. The more it has
 * had, the less that risk weighs against the cost of small slices.
 */
#define FIRST_ROWS_FOR_ANY_CODE 8
#define MOST_ROWS_FOR_ANY_CODE 64
#define ROWS_PER_GROWTH 2048

/* Packing, copying and unpacking, in nanoseconds. */
#define MOVING_TIME_PER_SLICE 20000.0
#define MOVING_TIME_PER_VALUE 15.0

/* A slice that is given away is this fraction of a process's share of the rows in hand. */
#define SLICES_PER_SHARE 2

#define NOBODY (-1)

FlakeEdge *
flake_edge_create(FlakeStage *stage)
{
	FlakeEdge *edge = palloc0(sizeof(FlakeEdge));

	edge->stage = stage;
	return edge;
}

void
flake_edge_open(FlakeEdge *edge)
{
	edge->run = (FlakeEdgeRun){.is_active = edge->seat.board != NULL,
							   .held = {.stage = edge->stage},
							   .arena = flake_arena_create(edge->stage->context),
							   .scratch = flake_arena_create(edge->stage->context)};
	if (!parallel_leader_participation && edge->stage->engine->parent != NULL &&
		!edge->seat.machine.is_forced)
		flake_edge_abstain(edge);
}

static void
free_stock(FlakeEdgeRun *run)
{
	if (run->stock != NULL)
		flake_spool_free(run->stock);
	run->stock = NULL;
}

void
flake_edge_close(FlakeEdge *edge)
{
	free_stock(&edge->run);
	edge->run = (FlakeEdgeRun){0};
}

void
flake_edge_sit_down(FlakeEdge *edge, const FlakeBoard *board, int number)
{
	edge->seat = (FlakeEdgeSeat){.board = board,
								 .number = number,
								 .machine = {.is_forced = flake_skew_handling == FLAKE_SKEW_FORCE}};
}

void
flake_edge_get_up(FlakeEdge *edge)
{
	flake_board_add_totals(edge->seat.board, edge->seat.number, &edge->totals);
	edge->seat = (FlakeEdgeSeat){0};
	edge->run.has_ended = false;
}

static FlakeSkewLog *
own_log(const FlakeEdgeSeat *seat)
{
	return &seat->board->logs[seat->board->self];
}

static void
step_machine(FlakeEdge *edge, FlakeEdgeEvent event)
{
	FlakeEdgeSeat *seat = &edge->seat;
	FlakeEdgeState from = seat->machine.state;

	if (flake_skew_log_step(own_log(seat), seat->number, &seat->machine, event))
		flake_board_own_totals(seat->board, seat->number)->transitions[from][seat->machine.state]++;
}

void
flake_edge_abstain(FlakeEdge *edge)
{
	if (edge->run.is_active)
		flake_board_close_work(edge->seat.board, edge->seat.number);
	edge->run.is_active = false;
}

/* Getting rows */

static void
hold(FlakeEdge *edge, FlakeBatch *batch, uint64 ordinal)
{
	flake_slicer_hold(&edge->run.held, batch, ordinal);
	if (edge->seat.board == NULL)
		return;
	edge->seat.has_given = false;
	flake_board_count_rows(edge->seat.board, edge->seat.number, batch->count);
	step_machine(edge, FLAKE_EDGE_BATCH_SENT);
}

static bool
take_slice(FlakeEdge *edge, int unwanted_giver)
{
	FlakeEdgeSeat *seat = &edge->seat;
	FlakeStage *stage = edge->stage;
	FlakeArena *arena = edge->run.arena;
	FlakeSliceLabel label;
	FlakeString message;
	FlakeVector *columns;
	int count;

	flake_arena_reset(arena);
	if (!flake_pool_take(seat->board->pool, seat->number, unwanted_giver, arena, &label, &message))
		return false;
	columns = flake_arena_array(arena, FlakeVector, stage->target_count);
	count = flake_wire_unpack(message, columns, stage->target_count, arena);
	seat->holds_taken_slice = true;
	seat->breaks++;
	hold(edge, flake_batch_of_targets(stage, columns, count, arena), label.ordinal);
	if (label.giver != seat->board->self)
	{
		FlakeEdgeTotals *totals = flake_board_own_totals(seat->board, seat->number);

		totals->rows_moved += count;
		totals->slices_moved++;
		flake_skew_log_took(own_log(seat), seat->number, count, label.giver);
	}
	return true;
}

/* A team that was launched for a stock gets no other rows. */
static FlakeBatch *
next_own_batch(FlakeEdge *edge)
{
	FlakeEdgeRun *run = &edge->run;
	const FlakeVector *columns;
	int count;

	if (run->stock != NULL)
	{
		flake_arena_reset(run->arena);
		if ((count = flake_spool_next(run->stock_reader, &columns)) > 0)
			return flake_batch_of_targets(edge->stage, columns, count, run->arena);
		free_stock(run);
		if (edge->seat.board != NULL)
			return NULL;
	}
	return flake_pipeline_next(edge->stage->pipeline);
}

static bool
read_own_rows(FlakeEdge *edge)
{
	FlakeEdgeRun *run = &edge->run;
	FlakeBatch *batch = run->has_ended ? NULL : next_own_batch(edge);

	if (edge->seat.board != NULL)
		flake_board_set_idle(edge->seat.board, edge->seat.number, batch == NULL);
	if (batch != NULL)
	{
		hold(edge, batch, run->own_rows);
		run->own_rows += batch->count;
		return true;
	}
	if (!run->has_ended && !edge->stage->is_paused && edge->seat.board != NULL)
	{
		run->has_ended = true;
		step_machine(edge, FLAKE_EDGE_END_OF_INPUT);
		flake_board_close_work(edge->seat.board, edge->seat.number);
	}
	return false;
}

/* A process takes its own slices back only when it has nothing else, and under force never. */
static bool
refill(FlakeEdge *edge)
{
	FlakeEdgeSeat *seat = &edge->seat;
	bool found;

	if (seat->board == NULL)
		return read_own_rows(edge);
	if (seat->holds_taken_slice)
		flake_board_close_work(seat->board, seat->number);
	seat->breaks += seat->holds_taken_slice;
	seat->holds_taken_slice = false;
	found = take_slice(edge, seat->board->self) || read_own_rows(edge) ||
			take_slice(edge, seat->machine.is_forced ? seat->board->self : NOBODY);
	edge->stage->is_paused =
		!found && (seat->leads_helpers || !flake_board_is_over(seat->board, seat->number));
	return found;
}

/* Giving rows away */

/* The pace of a join's rows says nothing about that of its matches. */
static bool
pace_applies(const FlakeEdgeRun *run)
{
	return flake_slicer_is_weighed(&run->held) == run->handed_was_weighed;
}

static uint64
slice_units(const FlakeEdge *edge)
{
	const FlakeEdgeRun *run = &edge->run;

	if (flake_slicer_is_weighed(&run->held))
		return pace_applies(run) ? Min(flake_pace_slice(&run->pace), FLAKE_LIGHT_SLICE_UNITS)
								 : FLAKE_LIGHT_SLICE_UNITS;
	if (edge->stage->plan->edge == FLAKE_EDGE_TO_JOIN)
		return FLAKE_BATCH_ROWS;
	return flake_pace_slice(&run->pace);
}

/* It judges by the whole batch, or the skew would seem to go at the end of each. */
static void
observe(FlakeEdge *edge, uint64 now)
{
	const FlakeSlicer *held = &edge->run.held;
	double rows = held->batch->count;
	FlakeSkewView view;

	if (!pace_applies(&edge->run))
		return;
	view = flake_board_view(edge->seat.board, edge->seat.number, now);

	/* They count as idle while they start, or they would find nothing for the length of a call. */
	if (edge->seat.leads_helpers)
		view.longest_idle = FLAKE_GRACE_PERIOD;
	view.held_time = edge->run.pace.cautious * (double) held->units_left / held->rows_left * rows;
	view.moving_time =
		MOVING_TIME_PER_SLICE + MOVING_TIME_PER_VALUE * rows * edge->stage->target_count;
	step_machine(edge, flake_is_skewed(flake_skew_model, &view) ? FLAKE_EDGE_SKEW_DETECTED
																: FLAKE_EDGE_SKEW_GONE);
}

/*
 * The units of the next slice to give away, or 0. A taken one stays whole while each process has
 * another to take, and its end would only bounce.
 */
static uint64
gift_units(const FlakeEdge *edge)
{
	const FlakeEdgeSeat *seat = &edge->seat;
	const FlakeSlicer *held = &edge->run.held;
	uint64 share = held->units_left / seat->board->processes / SLICES_PER_SHARE;
	uint64 units = Max(share, slice_units(edge));

	if (held->rows_left == 0)
		return 0;
	if (seat->machine.is_forced && !seat->holds_taken_slice && !seat->has_given)
		return (held->units_left + 1) / 2;
	if (seat->holds_taken_slice &&
		(flake_pool_count(seat->board->pool) >= seat->board->processes ||
		 flake_slicer_measure(held, units, FLAKE_BATCH_ROWS).rows == held->rows_left))
		return 0;
	return edge->run.pace.latest > 0 ? units : 0;
}

/* Returns the number of rows, which is 0 if the pool is full. */
static int
give_slice(FlakeEdge *edge, uint64 units)
{
	FlakeEdgeSeat *seat = &edge->seat;
	FlakeSlicer *held = &edge->run.held;
	Size room = flake_pool_room(seat->board->pool);
	FlakeSliceLabel label = {seat->number, seat->board->self, flake_slicer_ordinal(held)};
	FlakeString message;
	FlakeCut cut;

	if (room == 0)
		return 0;
	flake_arena_reset(edge->run.scratch);
	cut = flake_slicer_pack(held, units, room, edge->run.scratch, &message);
	if (cut.rows == 0)
		return 0;
	flake_board_open_work(seat->board, seat->number);
	if (!flake_pool_put(seat->board->pool, label, message))
	{
		flake_board_close_work(seat->board, seat->number);
		return 0;
	}
	flake_slicer_drop(held, cut);
	seat->has_given = true;
	seat->breaks++;
	return cut.rows;
}

static void
balance(FlakeEdge *edge)
{
	FlakeEdgeSeat *seat = &edge->seat;
	uint64 start = flake_now();
	int given = 0;
	uint64 units;
	int rows;

	while ((units = gift_units(edge)) > 0 && (rows = give_slice(edge, units)) > 0)
		given += rows;
	if (given == 0)
		return;
	flake_board_count_rows(seat->board, seat->number, -given);
	flake_board_wake(seat->board, seat->number);
	flake_skew_log_gave(own_log(seat), seat->number, given);
	flake_board_own_totals(seat->board, seat->number)->giving_time += flake_now() - start;
}

/* Handing rows to the consumer */

static FlakeBatch *
hand_over(FlakeEdge *edge)
{
	FlakeEdgeRun *run = &edge->run;
	bool is_any_code = edge->stage->plan->edge == FLAKE_EDGE_TO_ANY_CODE;
	int risked = (int) Min(FIRST_ROWS_FOR_ANY_CODE + run->consumer_rows / ROWS_PER_GROWTH,
						   MOST_ROWS_FOR_ANY_CODE);
	FlakeBatch *batch;

	run->handed = flake_slicer_measure(&run->held, slice_units(edge),
									   is_any_code ? risked : FLAKE_BATCH_ROWS);
	run->handed_was_weighed = flake_slicer_is_weighed(&run->held);
	run->handed_ordinal = flake_slicer_ordinal(&run->held);
	batch = flake_slicer_batch(&run->held, run->handed.rows);
	flake_slicer_drop(&run->held, run->handed);
	run->handed_at = flake_now();
	edge->stage->engine->steps++;
	return batch;
}

void
flake_edge_hand_back(FlakeEdge *edge, const uint32 *weights)
{
	flake_slicer_restore(&edge->run.held, edge->run.handed.rows, weights);
	edge->run.handed = (FlakeCut){0};
}

static void
measure_consumer(FlakeEdgeRun *run, uint64 now)
{
	if (run->handed.rows == 0)
		return;
	flake_pace_note(&run->pace, run->handed.units, now - run->handed_at);
	run->consumer_time += now - run->handed_at;
	run->consumer_rows += run->handed.rows;
	run->slowest_slice = Max(run->slowest_slice, now - run->handed_at);
	run->handed = (FlakeCut){0};
}

FlakeBatch *
flake_edge_next(FlakeEdge *edge)
{
	FlakeEdgeRun *run = &edge->run;
	uint64 now = flake_now();

	measure_consumer(run, now);
	do
	{
		CHECK_FOR_INTERRUPTS();
		if (run->held.rows_left == 0 && !refill(edge))
			return NULL;
		if (edge->seat.board != NULL)
			observe(edge, now);
		else if ((edge->stage->is_paused = run->wants_helpers(edge)))
			return NULL;
		if (edge->seat.machine.state == FLAKE_EDGE_LOAD_BALANCING)
			balance(edge);
	} while (run->held.rows_left == 0);
	return hand_over(edge);
}

uint64
flake_edge_stock(FlakeEdge *edge, FlakeAccount *account, Size bytes)
{
	FlakeEdgeRun *run = &edge->run;
	FlakeStage *stage = edge->stage;
	FlakeBatch *batch = flake_slicer_batch(&run->held, run->held.rows_left);
	FlakeSpool *stock;

	stock = run->stock =
		flake_spool_create(account, stage->target_types, stage->target_count, 2 * bytes);
	run->own_rows = flake_slicer_ordinal(&run->held);
	run->held.rows_left = 0;
	do
		flake_spool_append(stock, flake_stage_targets(stage, batch, 0, stage->target_count), NULL,
						   batch->count);
	while (flake_spool_memory(stock) < bytes && flake_spool_rows(stock) < bytes &&
		   (batch = flake_pipeline_next(stage->pipeline)) != NULL);
	run->stock_reader = flake_spool_read(stock);
	flake_account_set(account, flake_spool_memory(stock));
	return flake_spool_rows(stock);
}
