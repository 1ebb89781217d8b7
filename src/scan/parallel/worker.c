/*
 * A parallel worker. If it loses a peer it ends quietly, so that the leader reports the error of
 * the process that really failed.
 */
#include "postgres.h"

#include "access/table.h"
#include "miscadmin.h"
#include "pgstat.h"
#include "tcop/tcopprot.h"

#include "src/scan/engine.h"
#include "src/scan/operator/wire.h"
#include "src/scan/parallel/merge.h"
#include "src/scan/parallel/shared.h"

#define LAUNCH_POLL_MICROSECONDS 100

PGDLLEXPORT void flake_worker_main(dsm_segment *segment, shm_toc *toc);

static bool
send_to_leader(FlakeMesh *mesh, FlakeString message)
{
	FlakeDelivery result;

	while ((result = flake_mesh_send(mesh, 0, message)) == FLAKE_WOULD_WAIT)
		flake_mesh_wait();
	return result == FLAKE_DELIVERED;
}

static void
return_rows(FlakeEngine *engine, FlakeMesh *mesh)
{
	const FlakeOutlet *output = engine->output;
	FlakeArena *arena = flake_arena_create(CurrentMemoryContext);

	while (flake_engine_step(engine) != FLAKE_FINISHED)
	{
		for (int first = 0; first < output->count;)
		{
			FlakeString message;

			flake_arena_reset(arena);
			first = flake_wire_pack(output->columns, list_length(output->base.exprs), first,
									output->count, arena, &message);
			if (!send_to_leader(mesh, message))
				return;
		}
	}
	send_to_leader(mesh, flake_empty_string);
}

/* The leader sets it right after asking for its workers, so this hardly ever waits. */
static int
process_count(FlakeShared *shared)
{
	while (pg_atomic_read_u32(&shared->processes) == 0)
	{
		CHECK_FOR_INTERRUPTS();
		pg_usleep(LAUNCH_POLL_MICROSECONDS);
	}
	return (int) pg_atomic_read_u32(&shared->processes);
}

static void
run(FlakeEngine *engine, FlakeShared *shared, dsm_segment *segment, shm_toc *toc)
{
	int self = ParallelWorkerNumber + 1;
	int processes = process_count(shared);
	FlakeMesh *mesh = flake_mesh_attach(shm_toc_lookup(toc, FLAKE_KEY_MESH, false), self, processes,
										segment, NULL);

	flake_engine_begin(engine, shared->memory);
	flake_table_scan_start(
		engine->scan, flake_shared_list_attach(shm_toc_lookup(toc, FLAKE_KEY_SCAN_LIST, false)),
		false);
	if (engine->aggregation != NULL)
		flake_engine_group_input(engine);
	if ((engine->aggregation == NULL ||
		 flake_merge_groups(engine->aggregation, mesh, self,
							shared->workers_return_rows ? processes : 1)) &&
		shared->workers_return_rows)
		return_rows(engine, mesh);
	flake_mesh_detach(mesh);
}

void
flake_worker_main(dsm_segment *segment, shm_toc *toc)
{
	FlakeShared *shared = shm_toc_lookup(toc, FLAKE_KEY_SHARED, false);
	FlakeWorkerReport *report = &shared->reports[ParallelWorkerNumber];
	Relation relation = table_open(shared->table, AccessShareLock);
	FlakeEngine *engine;

	debug_query_string = shm_toc_lookup(toc, FLAKE_KEY_QUERY_TEXT, false);
	pgstat_report_activity(STATE_RUNNING, debug_query_string);
	InstrStartParallelQuery();

	engine = flake_engine_create(flake_query_restore(shm_toc_lookup(toc, FLAKE_KEY_QUERY, false)),
								 relation, NULL);
	engine->profile.timed = shared->timed;
	run(engine, shared, segment, toc);
	flake_engine_release(engine);

	report->counters = engine->profile.counters;
	InstrEndParallelQuery(&report->buffers, &report->wal);
	table_close(relation, AccessShareLock);
}
