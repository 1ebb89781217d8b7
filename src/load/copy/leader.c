/*
 * The leader keeps the ring full, loads runs itself while it is, and adopts what all have written
 * in the order of the input.
 */
#include "postgres.h"

#include "access/xact.h"
#include "commands/progress.h"
#include "miscadmin.h"
#include "optimizer/optimizer.h"
#include "pgstat.h"
#include "utils/memutils.h"
#include "utils/rel.h"

#include "src/base/settings.h"
#include "src/load/copy/crew.h"
#include "src/load/copy/dealer.h"
#include "src/load/copy/leader.h"

/* Workers drain it while the leader encodes. Two fit in a container's 64 MB. */
#define RING_BYTES (24 * FLAKE_MEGABYTE)

StaticAssertDecl(RING_BYTES >= FLAKE_PIECE_BYTES + FLAKE_MAX_RECORD_BYTES + FLAKE_LOOKAHEAD_BYTES,
				 "every piece must fit in the ring");

typedef struct Leader
{
	FlakeCopyJob *job;
	FlakeParallelWrite *write;
	FlakeDealer dealer;
	FlakeCrew crew;
	FlakeCopyProcess self;
	bool has_dealt_all;
	FlakeRowOrigin indexed;
} Leader;

/*
 * A guess from the records in the buffer. Staged, a field takes a few bytes more than as text, and
 * a partition that does not compress takes as much again.
 */
static double
memory_per_process(const FlakeInput *input)
{
	const char *start = input->buffer + input->cut;
	const char *end = input->buffer + input->filled;
	int attributes = RelationGetNumberOfAttributes(input->state->rel);
	FlakeRecord record = {0};
	double row_bytes;
	int records = 0;

	for (; flake_split(input->dialect, start, end, &record) == FLAKE_SPLIT_FOUND; records++)
	{
		start += record.length;
		record = (FlakeRecord){0};
	}
	row_bytes = (double) (input->filled - input->cut) / Max(records, 1) + attributes * 4.0;
	return 2 * Min(row_bytes * flake_partition_rows, (double) FLAKE_MAX_RUN_BYTES);
}

/* All processes together stay within twice flake.write_memory, but one worker is always allowed. */
static int
choose_workers(const FlakeCopyJob *job, int most)
{
	double processes;

	if (job->edge.is_forced)
		return most;
	processes = 2 * 1024.0 * flake_write_memory_kb / memory_per_process(job->input);
	return (int) Min(Max(processes - 1, 1), most);
}

static Size
choose_ring_bytes(const FlakeInput *input)
{
	return input->is_drained ? Min(input->filled - input->cut, RING_BYTES) : RING_BYTES;
}

static void
receive_own_parcel(void *write, const char *parcel, Size length)
{
	flake_parallel_write_receive(write, parcel, length);
}

/* False if a worker is lost. */
static bool
receive_parcels(Leader *leader, bool is_wanted)
{
	for (int worker = 0; worker < leader->crew.workers; worker++)
	{
		FlakeMail mail;
		void *parcel;
		Size length;

		while ((mail = flake_crew_receive(&leader->crew, worker, &parcel, &length)) ==
			   FLAKE_MAIL_PARCEL)
			if (is_wanted)
				flake_skew_log_gave(&leader->job->log, FLAKE_COPY_EDGE,
									flake_parallel_write_receive(leader->write, parcel, length));
		if (mail == FLAKE_MAIL_WORKER_LOST)
			return false;
	}
	return true;
}

/* In that mode PostgreSQL passes a worker's error on without a line of context about the worker. */
static void
raise_workers_error(Leader *leader)
{
	int mode = debug_parallel_query;

	PG_TRY();
	{
		debug_parallel_query = DEBUG_PARALLEL_REGRESS;
		flake_copy_ring_ask_for_error(leader->crew.ring);
		while (receive_parcels(leader, false))
			flake_copy_process_wait(&leader->self);
		flake_crew_report_loss();
	}
	PG_FINALLY();
	{
		debug_parallel_query = mode;
	}
	PG_END_TRY();
}

/* The runs before a failed one are all posted, so their processes come to an end by themselves. */
static void
raise_first_error(Leader *leader)
{
	for (;;)
	{
		FlakeRingStatus status = flake_copy_ring_status(leader->crew.ring);

		if (status.first_open == status.first_failed && status.failed_process != 0)
			raise_workers_error(leader);
		if (status.first_open == status.first_failed || !receive_parcels(leader, false))
			break;
		flake_copy_process_wait(&leader->self);
	}
	if (leader->self.error != NULL)
		ReThrowError(leader->self.error);
	flake_crew_report_loss();
}

/* A run's parcels are sent before it is finished, so the status must be taken first. */
static FlakeRingStatus
collect(Leader *leader)
{
	FlakeRingStatus status = flake_copy_ring_status(leader->crew.ring);

	if (status.first_failed != FLAKE_NO_RUN && leader->self.run >= status.first_failed)
		raise_first_error(leader);
	if (!receive_parcels(leader, true))
		flake_crew_report_loss();
	flake_parallel_write_adopt(leader->write, Min(status.first_open, leader->dealer.run));
	pgstat_progress_update_param(PROGRESS_COPY_TUPLES_PROCESSED,
								 (int64) (leader->job->rows + status.records));
	return status;
}

/* False if there is no room, or nothing left. */
static bool
deal(Leader *leader)
{
	FlakeDeal outcome;

	if (leader->has_dealt_all)
		return false;
	outcome = flake_deal(&leader->dealer, leader->crew.ring);
	if (outcome == FLAKE_DEAL_END)
	{
		leader->has_dealt_all = true;
		flake_copy_ring_close(leader->crew.ring);
	}
	return outcome != FLAKE_DEAL_NO_ROOM;
}

static void
lead(Leader *leader)
{
	for (;;)
	{
		FlakeRingStatus status = collect(leader);

		/* The first run is left to a worker, which has nothing else to start with. */
		bool may_load = status.has_begun || leader->crew.workers == 0;

		if (leader->has_dealt_all && status.first_open == FLAKE_NO_RUN)
			return;
		if (status.first_failed == FLAKE_NO_RUN && deal(leader))
			continue;
		if (!may_load || flake_copy_process_step(&leader->self) != FLAKE_TURN_PIECE)
			flake_copy_process_wait(&leader->self);
	}
}

static void
name_indexed_line(void *argument)
{
	const Leader *leader = argument;
	CopyFromState state = leader->job->input->state;

	if (leader->indexed.key == FLAKE_NO_RUN)
		return;
	state->cur_lineno =
		flake_dealer_line(&leader->dealer, leader->indexed.key + leader->indexed.offset);
	state->line_buf_valid = false;
	CopyFromErrorCallback(state);
}

static uint64
finish_writing(Leader *leader)
{
	ErrorContextCallback context = {error_context_stack, name_indexed_line, leader};
	uint64 rows;

	leader->indexed.key = FLAKE_NO_RUN;
	error_context_stack = &context;
	rows = flake_parallel_write_finish(leader->write, &leader->indexed);
	error_context_stack = context.previous;
	return rows;
}

void
flake_copy_in_parallel(FlakeCopyJob *job)
{
	CopyFromState state = job->input->state;
	MemoryContext context =
		AllocSetContextCreate(CurrentMemoryContext, "flake COPY", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(context);
	Leader leader = {
		.job = job,
		.write = flake_parallel_write_begin(state->rel, GetCurrentCommandId(true), job->is_frozen),
		.dealer = flake_dealer(job->input, job->lines),
	};

	leader.crew = flake_crew_launch(
		state, job->statement, choose_workers(job, flake_parallel_write_most_workers(state->rel)),
		choose_ring_bytes(job->input));
	leader.self =
		flake_copy_process_begin(state, leader.crew.ring, 0, &job->log,
								 flake_writer_create(state->rel, receive_own_parcel, leader.write));
	lead(&leader);
	flake_copy_process_end(&leader.self);
	flake_skew_log_step(&job->log, FLAKE_COPY_EDGE, &job->edge, FLAKE_EDGE_END_OF_INPUT);
	flake_skew_log_end(&job->log);
	flake_crew_finish(&leader.crew, &job->log, RelationGetRelationName(state->rel));

	job->rows += finish_writing(&leader);
	job->lines = leader.dealer.lines;
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(context);
}
