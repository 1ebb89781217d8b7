/*
 * The leader puts a run on the shelf unless enough wait there, and otherwise keeps it. So it never
 * waits for a worker, and at the end it helps to clear the shelf.
 */
#include "postgres.h"

#include "src/base/settings.h"
#include "src/scan/memory/row_store.h"
#include "src/scan/operator/relay.h"
#include "src/scan/operator/wire.h"
#include "src/scan/parallel/channel.h"
#include "src/scan/sink/runs.h"
#include "src/scan/sink/shelf.h"
#include "src/scan/sink/sink.h"

/* Smaller batches are joined, up to so many rows or bytes. */
#define ENOUGH_ROWS (FLAKE_BATCH_ROWS / 8)
#define ENOUGH_BYTES ((Size) 1024 * 1024)

/* The leader's rows, on their way into runs. */
typedef struct Supply
{
	bool is_open;
	bool has_ended;
	uint64 rows_ahead; /* in the relay's spool */
	FlakeRowStore *joined;
	uint32 joined_rows_done;
	FlakeArena *arena;
	FlakeVector *columns; /* of "rows" that are in no run yet */
	int rows;
} Supply;

typedef struct Runs
{
	FlakeRelay relay;
	Supply supply;
	FlakeShelf *shelf;
	FlakeChannel *channel; /* from the leader: the shelf's handle, and then that it has changed */
	FlakeArena *arena;
	bool is_cutting; /* only the leader, until its rows end */
	int64 current;
	int64 next;
	int kept_rows_left;
} Runs;

static void
prepare_runs(FlakeStage *stage)
{
	((Runs *) stage)->supply = (Supply){.arena = flake_arena_create(CurrentMemoryContext)};
}

static void
open_input(Runs *runs)
{
	if (!runs->supply.is_open)
		flake_stage_open(linitial(runs->relay.base.inputs), runs->relay.base.may_stop);
	runs->supply.is_open = true;
}

static int
read_input(Runs *runs, const FlakeVector **columns)
{
	FlakeStage *input = linitial(runs->relay.base.inputs);
	FlakeBatch *batch = runs->supply.has_ended ? NULL : flake_stage_next(input);

	runs->supply.has_ended = batch == NULL;
	if (batch == NULL)
		return 0;
	*columns = flake_stage_targets(input, batch, 0, input->target_count);
	return batch->count;
}

FlakeStage *
flake_runs_open_source(FlakeStage *stage)
{
	flake_stage_prepare(stage);
	open_input((Runs *) stage);
	return flake_stage_input(flake_stage_input(stage, 0), 0);
}

static int64
read_ahead(FlakeStage *stage, uint64 rows, uint64 bytes)
{
	Runs *runs = (Runs *) stage;
	FlakeSpool *spool;
	const FlakeVector *columns;
	MemoryContext caller = MemoryContextSwitchTo(stage->context);
	int count;

	spool = runs->relay.spool =
		flake_spool_create(&stage->account, stage->target_types, stage->target_count,
						   flake_account_allowance(&stage->account) / 2);
	while (flake_spool_rows(spool) <= rows &&
		   flake_spool_memory(spool) + stage->counters.spilled_bytes <= bytes &&
		   (count = read_input(runs, &columns)) > 0)
	{
		flake_spool_append(spool, columns, NULL, count);
		flake_account_set(&stage->account, flake_spool_memory(spool));
	}
	runs->relay.reader = flake_spool_read(spool);
	MemoryContextSwitchTo(caller);
	runs->supply.rows_ahead = flake_spool_rows(spool);
	return runs->supply.has_ended ? (int64) runs->supply.rows_ahead : -1;
}

int64
flake_runs_look_ahead(FlakeStage *stage, uint64 rows)
{
	return read_ahead(stage, rows, FLAKE_MOST_RUN_BYTES);
}

int64
flake_runs_drain(FlakeStage *stage)
{
	return read_ahead(stage, PG_UINT64_MAX, PG_UINT64_MAX);
}

/* What was read ahead comes first. */
static int
read_rows(Runs *runs, const FlakeVector **columns)
{
	int count;

	if (runs->supply.rows_ahead == 0)
	{
		flake_relay_close(&runs->relay.base);
		flake_account_set(&runs->relay.base.account, 0);
		return read_input(runs, columns);
	}
	count = flake_spool_next(runs->relay.reader, columns);
	runs->supply.rows_ahead -= count;
	return count;
}

static int
slice_joined(Runs *runs)
{
	Supply *supply = &runs->supply;
	int count = Min((int) (flake_row_store_count(supply->joined) - supply->joined_rows_done),
					flake_batch_rows);

	for (int column = 0; column < runs->relay.base.target_count; column++)
		supply->columns[column] = flake_row_store_slice(
			supply->joined, column, supply->joined_rows_done, count, supply->arena);
	supply->joined_rows_done += count;
	return count;
}

/* A volatile function or a selective filter yields few rows at a time. */
static int
next_batch(Runs *runs)
{
	Supply *supply = &runs->supply;
	const FlakeVector *columns;
	int count;

	if (supply->joined_rows_done < flake_row_store_count(supply->joined))
		return slice_joined(runs);
	if ((count = read_rows(runs, &columns)) >= ENOUGH_ROWS)
	{
		memcpy(supply->columns, columns, sizeof(FlakeVector) * runs->relay.base.target_count);
		return count;
	}
	flake_row_store_reset(supply->joined);
	supply->joined_rows_done = 0;
	for (; count > 0; count = read_rows(runs, &columns))
	{
		flake_row_store_append(supply->joined, columns, NULL, count);
		if (flake_row_store_count(supply->joined) >= ENOUGH_ROWS ||
			flake_row_store_memory(supply->joined) >= ENOUGH_BYTES)
			break;
	}
	return slice_joined(runs);
}

static bool
has_rows(Runs *runs)
{
	Supply *supply = &runs->supply;

	if (supply->rows == 0)
	{
		flake_arena_reset(supply->arena);
		supply->columns =
			flake_arena_array(supply->arena, FlakeVector, runs->relay.base.target_count);
		supply->rows = next_batch(runs);
	}
	return supply->rows > 0;
}

/* Makes up to "most" of the leader's rows the relay's columns. */
static int
take_rows(Runs *runs, int most)
{
	Supply *supply = &runs->supply;
	int column_count = runs->relay.base.target_count;
	int count = has_rows(runs) ? Min(supply->rows, most) : 0;
	FlakeVector *rest;

	runs->relay.columns = supply->columns;
	supply->rows -= count;
	if (supply->rows == 0)
		return count;
	rest = flake_arena_array(supply->arena, FlakeVector, column_count);
	for (int column = 0; column < column_count; column++)
		rest[column] = flake_vector_slice(&supply->columns[column], count);
	supply->columns = rest;
	return count;
}

/* Cutting */

static void
fill_place(Runs *runs)
{
	int left = flake_partition_rows;
	int count;

	while (left > 0 && flake_shelf_written(runs->shelf) < FLAKE_MOST_RUN_BYTES &&
		   (count = take_rows(runs, left)) > 0)
	{
		for (int done = 0; done < count;)
		{
			FlakeString message;

			flake_arena_reset(runs->arena);
			done = flake_wire_pack_compact(runs->relay.columns, runs->relay.base.target_count, done,
										   count, runs->arena, &message);
			flake_shelf_write(runs->shelf, message);
		}
		left -= count;
	}
	flake_shelf_offer(runs->shelf);
	flake_channel_send(runs->channel, FLAKE_ANY_PROCESS, (FlakeString){"", 1});
}

/* Each worker is to find a run, also while the leader encodes one and cuts the next. */
static bool
should_offer(const Runs *runs)
{
	const Supply *supply = &runs->supply;

	if (supply->has_ended && supply->rows_ahead + supply->rows <= (uint64) flake_partition_rows)
		return false;
	return flake_shelf_backlog(runs->shelf) < flake_processes(&runs->relay.base);
}

/* The next rows of a run that the leader keeps, or 0 once it has cut the last run. */
static int
cut_runs(Runs *runs)
{
	int count;

	while (runs->kept_rows_left == 0)
	{
		if (flake_shelf_has_ended(runs->shelf) || !has_rows(runs))
			return 0;
		runs->current = runs->next++;
		if (should_offer(runs) && flake_shelf_begin(runs->shelf, runs->current))
			fill_place(runs);
		else
			runs->kept_rows_left = flake_partition_rows;
	}
	count = take_rows(runs, runs->kept_rows_left);
	runs->kept_rows_left -= count;
	return count;
}

/* The stage */

static int
read_shelf(Runs *runs)
{
	FlakeString message;

	flake_arena_reset(runs->arena);
	while (!flake_shelf_read(runs->shelf, runs->arena, &message))
	{
		while (flake_channel_receive(runs->channel, FLAKE_ANY_PROCESS, false, &message))
			continue;
		if ((runs->current = flake_shelf_take(runs->shelf)) < 0)
			return flake_channel_has_ended(runs->channel) ? 0 : FLAKE_PAUSE;
	}
	return flake_relay_message(&runs->relay, message, runs->arena);
}

static void
share_shelf(Runs *runs)
{
	FlakeStage *stage = &runs->relay.base;
	dsm_handle handle;
	FlakeString message = {(const char *) &handle, sizeof(handle)};

	if (flake_own_process(stage) == 0)
	{
		runs->shelf =
			flake_shelf_create(Min(2 * flake_processes(stage), flake_shelf_most_places()));
		handle = flake_shelf_handle(runs->shelf);
		flake_channel_send(runs->channel, FLAKE_ANY_PROCESS, message);
		return;
	}
	flake_channel_finish(runs->channel);
	flake_channel_receive(runs->channel, 0, true, &message);
	runs->shelf = flake_shelf_attach(*(const dsm_handle *) message.data);
}

static void
open_runs(FlakeStage *stage)
{
	Runs *runs = (Runs *) stage;

	open_input(runs);
	if (stage->team == NULL)
		return;
	runs->channel = flake_channel_create(stage);
	runs->arena = flake_arena_create(CurrentMemoryContext);
	runs->supply.joined = flake_row_store_create(stage->target_types, stage->target_count);
	runs->is_cutting = flake_own_process(stage) == 0;
	runs->next = runs->kept_rows_left = 0;
	share_shelf(runs);
}

static int
advance_runs(FlakeStage *stage)
{
	Runs *runs = (Runs *) stage;
	int count;

	runs->relay.batch = NULL;
	if (stage->team == NULL)
		return read_rows(runs, &runs->relay.columns);
	if (runs->is_cutting)
	{
		if ((count = cut_runs(runs)) > 0)
			return count;
		runs->is_cutting = false;
		flake_channel_finish(runs->channel);
	}
	return read_shelf(runs);
}

static void
close_runs(FlakeStage *stage)
{
	Runs *runs = (Runs *) stage;

	if (runs->shelf != NULL)
		flake_shelf_close(runs->shelf);
	runs->shelf = NULL;
	flake_relay_close(stage);
}

int64
flake_runs_current(const FlakeStage *stage)
{
	return ((const Runs *) stage)->current;
}

void
flake_runs_stop(FlakeStage *stage)
{
	flake_shelf_end(((Runs *) stage)->shelf);
}

const FlakePlanKind flake_runs_kind = {
	.streaming = FLAKE_STREAMS_ALL,
	.stage_size = sizeof(Runs),
	.prepare = prepare_runs,
	.open = open_runs,
	.advance = advance_runs,
	.load = flake_relay_load,
	.close = close_runs,
};
