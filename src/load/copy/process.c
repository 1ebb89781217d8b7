/*
 * One process's work, and a worker's entry point.
 */
#include "postgres.h"

#include "access/parallel.h"
#include "access/table.h"
#include "miscadmin.h"
#include "pgstat.h"
#include "storage/proc.h"
#include "tcop/tcopprot.h"

#include "src/base/clock.h"
#include "src/load/copy/process.h"

PGDLLEXPORT void flake_copy_worker_main(dsm_segment *segment, shm_toc *toc);

FlakeCopyProcess
flake_copy_process_begin(CopyFromState state, FlakeCopyRing *ring, int number, FlakeSkewLog *log,
						 FlakeWriter *writer)
{
	flake_copy_ring_join(ring, number);
	return (FlakeCopyProcess){.ring = ring,
							  .number = number,
							  .log = log,
							  .writer = writer,
							  .parser = flake_parser_create(state, writer),
							  .run = FLAKE_NO_RUN};
}

void
flake_copy_process_end(FlakeCopyProcess *process)
{
	flake_parser_free(process->parser);
	flake_writer_close(process->writer);
}

static void
load_piece(FlakeCopyProcess *process, const FlakePiece *piece)
{
	if (process->run == FLAKE_NO_RUN)
	{
		process->run = piece->run;
		process->run_records = 0;
		flake_writer_start_run(process->writer, piece->run);
	}
	process->run_records += piece->records;
	process->error = flake_parser_load(process->parser, piece);
	if (process->error != NULL)
		flake_copy_ring_fail(process->ring, process->number);
	else
		flake_copy_ring_finish_piece(process->ring, process->number);
}

static void
finish_run(FlakeCopyProcess *process)
{
	if (process->number != 0)
		flake_skew_log_took(process->log, FLAKE_COPY_EDGE, process->run_records, 0);
	flake_writer_flush(process->writer);
	flake_copy_ring_finish_run(process->ring, process->number);
	process->run = FLAKE_NO_RUN;
}

FlakeTurn
flake_copy_process_step(FlakeCopyProcess *process)
{
	bool has_run = process->run != FLAKE_NO_RUN;
	FlakePiece piece;
	FlakeTurn turn = has_run ? flake_copy_ring_continue(process->ring, process->number, &piece)
							 : flake_copy_ring_claim(process->ring, process->number, &piece);

	if (turn == FLAKE_TURN_PIECE)
		load_piece(process, &piece);
	else if (turn == FLAKE_TURN_END && has_run)
		finish_run(process);
	else
		return turn;
	return FLAKE_TURN_PIECE;
}

void
flake_copy_process_wait(FlakeCopyProcess *process)
{
	uint64 since = flake_now();

	(void) WaitLatch(MyLatch, WL_LATCH_SET | WL_EXIT_ON_PM_DEATH, 0, PG_WAIT_EXTENSION);
	ResetLatch(MyLatch);
	flake_skew_log_idle(process->log, since);
	CHECK_FOR_INTERRUPTS();
}

static void
report_lost_leader(void)
{
	ereport(ERROR, (errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
					errmsg("the leader of a parallel COPY has stopped")));
}

static void
send_parcel(void *queue, const char *parcel, Size length)
{
	if (shm_mq_send(queue, length, parcel, false, true) != SHM_MQ_SUCCESS)
		report_lost_leader();
}

static int
read_nothing(void *destination, int least, int most)
{
	return 0;
}

static CopyFromState
begin_copy(const FlakeCopyShared *shared, List *parts)
{
	Relation relation = table_open(shared->relation_id, RowExclusiveLock);
	CopyFromState state =
		BeginCopyFrom(NULL, relation, NULL, NULL, false, read_nothing,
					  list_nth(parts, FLAKE_COPY_COLUMNS), list_nth(parts, FLAKE_COPY_OPTIONS));

	/* The leader reports for all. */
	pgstat_progress_end_command();
	state->eol_type = shared->line_end;
	state->range_table = list_nth(parts, FLAKE_COPY_RANGE_TABLE);
	flake_copy_set_privileges(state, list_nth(parts, FLAKE_COPY_PRIVILEGES));
	return state;
}

/* An error waits for the leader's word, since an earlier record may be bad too. */
static void
work(FlakeCopyProcess *process)
{
	FlakeTurn turn;

	while (process->error == NULL && (turn = flake_copy_process_step(process)) != FLAKE_TURN_END)
		if (turn == FLAKE_TURN_WAIT)
			flake_copy_process_wait(process);
	if (process->error == NULL)
		return;
	while (!flake_copy_ring_wants_error(process->ring, process->number))
		flake_copy_process_wait(process);
	ReThrowError(process->error);
}

void
flake_copy_worker_main(dsm_segment *segment, shm_toc *toc)
{
	FlakeCopyShared *shared = shm_toc_lookup(toc, FLAKE_COPY_KEY_SHARED, false);
	FlakeCopyWorker *self = &shared->workers[ParallelWorkerNumber];
	shm_mq *queue = (shm_mq *) self->queue.bytes;
	dsm_segment *ring = dsm_attach(shared->ring);
	FlakeCopyProcess process;
	CopyFromState state;
	Relation relation;

	if (ring == NULL)
		report_lost_leader();
	debug_query_string = shm_toc_lookup(toc, FLAKE_COPY_KEY_QUERY_TEXT, false);
	pgstat_report_activity(STATE_RUNNING, debug_query_string);
	InstrStartParallelQuery();
	flake_skew_log_start(&self->log);

	state = begin_copy(shared, stringToNode(shm_toc_lookup(toc, FLAKE_COPY_KEY_STATEMENT, false)));
	relation = state->rel;
	shm_mq_set_sender(queue, MyProc);
	process = flake_copy_process_begin(
		state, dsm_segment_address(ring), ParallelWorkerNumber + 1, &self->log,
		flake_writer_create(relation, send_parcel, shm_mq_attach(queue, segment, NULL)));
	work(&process);
	flake_copy_process_end(&process);
	EndCopyFrom(state);
	table_close(relation, NoLock);
	dsm_detach(ring);

	flake_skew_log_end(&self->log);
	InstrEndParallelQuery(&self->buffers, &self->wal);
	self->is_done = true;
}
