/*
 * Launching a team and ending it.
 */
#include "postgres.h"

#include "access/xact.h"
#include "miscadmin.h"
#include "storage/procarray.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "src/base/parallel.h"
#include "src/am/table.h"
#include "src/scan/engine.h"
#include "src/scan/operator/sampling.h"
#include "src/scan/parallel/edge.h"
#include "src/scan/parallel/edge_explain.h"
#include "src/scan/parallel/helpers.h"
#include "src/scan/parallel/scan_lists.h"
#include "src/scan/parallel/team.h"
#include "src/scan/warehouse/warehouse.h"

/* Fresh shared memory is dear, and a join's probe rows are narrow. Costly calls may get documents.
 */
#define POOL_BYTES_PER_PROCESS ((Size) 64 * 1024)
#define POOL_BYTES_FOR_CALLS ((Size) 2 * 1024 * 1024)

#define EXIT_POLL_MICROSECONDS 50

typedef struct Part
{
	uint64 key;
	Size bytes;
	const void *contents; /* or NULL */
} Part;

static List *
add_stages(List *stages, FlakeStage *stage)
{
	check_stack_depth();
	stages = lappend(stages, stage);
	if (stage->plan->kind == &flake_leader_kind)
		return stages;

	/* A CTE is listed below the one reader whose plan has it. */
	for (int index = 0; index < list_length(stage->plan->inputs); index++)
		stages = add_stages(stages, flake_stage_input(stage, index));
	return stages;
}

List *
flake_team_stages(FlakeStage *gather)
{
	if (gather->plan->kind == &flake_helpers_kind)
		return list_make2(gather, linitial(gather->inputs));
	return add_stages(NIL, gather);
}

bool
flake_workers_are_possible(bool calls_user_code)
{
	return IsUnderPostmaster && !IsParallelWorker() && ActiveSnapshotSet() &&
		   INTERRUPTS_CAN_BE_PROCESSED() && !(calls_user_code && flake_has_unpublished_rows());
}

/* Those that lead to the team's stages. A Leader's input has none. */
static List *
edges_of(List *stages)
{
	List *edges = NIL;
	ListCell *cell;

	foreach(cell, stages)
	{
		const FlakeStage *stage = lfirst(cell);

		if (stage->inputs != NIL && flake_stage_input(stage, 0)->edge != NULL &&
			flake_skew_handling != FLAKE_SKEW_OFF)
			edges = lappend(edges, flake_stage_input(stage, 0)->edge);
	}
	return edges;
}

static FlakeBoardShape
board_shape(List *stages, int processes)
{
	List *edges = edges_of(stages);
	FlakeBoardShape shape = {processes, list_length(edges)};
	ListCell *cell;

	foreach(cell, edges)
		shape.pool_bytes = Max(shape.pool_bytes,
							   ((FlakeEdge *) lfirst(cell))->stage->plan->edge == FLAKE_EDGE_TO_JOIN
								   ? POOL_BYTES_PER_PROCESS * processes
								   : POOL_BYTES_FOR_CALLS);
	return shape;
}

FlakeTeam *
flake_team_join(List *stages, FlakeBoard board, FlakePeer *peers)
{
	FlakeTeam *team = palloc(sizeof(FlakeTeam));
	FlakeStage *gather = linitial(stages);
	ListCell *cell;

	*team = (FlakeTeam){.self = board.self,
						.processes = board.processes,
						.peers = peers,
						.stages = stages,
						.edges = edges_of(stages),
						.board = board,
						.context = AllocSetContextCreate(CurrentMemoryContext, "flake messages",
														 ALLOCSET_DEFAULT_SIZES),
						.channels = palloc0(sizeof(List *) * list_length(stages)),
						.channels_made = palloc0(sizeof(int) * list_length(stages)),
						.filed = {.budget = gather->engine->budget, .counters = &gather->counters}};
	foreach(cell, stages)
	{
		FlakeStage *stage = lfirst(cell);

		stage->number = foreach_current_index(cell);
		stage->team = stage->plan->replicated ? NULL : team;
	}
	foreach(cell, team->edges)
		flake_edge_sit_down(lfirst(cell), &team->board, foreach_current_index(cell));
	return team;
}

static void
share_parts(ParallelContext *context, const Part *parts, int count)
{
	for (int index = 0; index < count; index++)
		shm_toc_estimate_chunk(&context->estimator, parts[index].bytes);
	shm_toc_estimate_keys(&context->estimator, count);
	flake_initialize_parallel(context);
	for (int index = 0; index < count; index++)
	{
		void *space = shm_toc_allocate(context->toc, parts[index].bytes);

		if (parts[index].contents != NULL)
			memcpy(space, parts[index].contents, parts[index].bytes);
		shm_toc_insert(context->toc, parts[index].key, space);
	}
}

/* Only a grouping of a scan into one row is sure to send next to nothing. */
static bool
sends_much(List *stages)
{
	return list_length(stages) > 3 || ((FlakeStage *) linitial(stages))->plan->rows > 1;
}

static void
create_segment(ParallelContext *context, List *stages, const char *plan)
{
	FlakeEngine *engine = ((FlakeStage *) linitial(stages))->engine;
	const char *source = engine->parent->state->es_sourceText;
	const char *text = source ? source : "";
	int workers = context->nworkers;
	Size shared_bytes = offsetof(FlakeShared, usage) + sizeof(FlakeWorkerUsage) * workers;
	Size counters_bytes = sizeof(FlakeCounters) * list_length(stages) * workers;
	FlakeShared *shared = palloc0(shared_bytes);
	FlakeBoardShape shape = board_shape(stages, workers + 1);
	Part parts[] = {
		{FLAKE_KEY_SHARED, shared_bytes, shared},
		{FLAKE_KEY_PLAN, strlen(plan) + 1, plan},
		{FLAKE_KEY_QUERY_TEXT, strlen(text) + 1, text},
		{FLAKE_KEY_MESH, flake_mesh_size(workers + 1, sends_much(stages)), NULL},
		{FLAKE_KEY_COUNTERS, counters_bytes, NULL},
		{FLAKE_KEY_SCANS, flake_shared_scans_size(stages), NULL},
		{FLAKE_KEY_BOARD, flake_board_size(shape), NULL},
	};

	shared->whole_memory = engine->budget->whole;
	shared->memory = engine->budget->limit;
	shared->timed = engine->clock.timed;
	shared->samples_times = flake_samples_times();
	share_parts(context, parts, lengthof(parts));
	flake_mesh_initialize(shm_toc_lookup(context->toc, FLAKE_KEY_MESH, false), workers + 1,
						  sends_much(stages));
	flake_board_initialize(shm_toc_lookup(context->toc, FLAKE_KEY_BOARD, false), shape);
	memset(shm_toc_lookup(context->toc, FLAKE_KEY_COUNTERS, false), 0, counters_bytes);
	flake_shared_scans_fill(shm_toc_lookup(context->toc, FLAKE_KEY_SCANS, false), stages,
							workers + 1, context->seg);
}

FlakeTeam *
flake_team_launch(List *stages, int workers)
{
	return flake_team_launch_for(stages, ((FlakeStage *) linitial(stages))->plan, workers);
}

FlakeTeam *
flake_team_launch_for(List *stages, const FlakePlan *plan, int workers)
{
	FlakeStage *gather = linitial(stages);
	FlakeBudget *budget = gather->engine->budget;

	/* This runs the subqueries behind parameters, which may be unsafe in parallel mode. */
	const char *plan_text = flake_plan_serialize(plan, gather->engine->parent);
	ParallelContext *context;
	FlakeShared *shared;
	FlakeTeam *team;
	int processes;

	EnterParallelMode();
	context = CreateParallelContext("$libdir/flake", "flake_worker_main", workers);
	create_segment(context, stages, plan_text);
	shared = shm_toc_lookup(context->toc, FLAKE_KEY_SHARED, false);
	pg_atomic_init_u32(&shared->processes, 0);
	flake_launch_workers(context);
	if (context->nworkers_launched == 0)
	{
		DestroyParallelContext(context);
		ExitParallelMode();
		return NULL;
	}
	processes = context->nworkers_launched + 1;
	pg_atomic_write_u32(&shared->processes, processes);

	team = flake_team_join(
		stages,
		flake_board_join(shm_toc_lookup(context->toc, FLAKE_KEY_BOARD, false), 0, processes),
		flake_mesh_attach(shm_toc_lookup(context->toc, FLAKE_KEY_MESH, false), 0, processes,
						  context->seg, context));
	team->parallel = context;
	team->memory_given = budget->limit - budget->limit / processes;
	budget->limit -= team->memory_given;
	flake_shared_scans_join(shm_toc_lookup(context->toc, FLAKE_KEY_SCANS, false), stages);
	return team;
}

/* Raises the error of a worker that has failed, or never started and so keeps others waiting. */
static void
await_workers(FlakeTeam *team)
{
	flake_mesh_detach(team->peers, team->processes);
	WaitForParallelWorkersToAttach(team->parallel);
	WaitForParallelWorkersToFinish(team->parallel);
}

/*
 * PostgreSQL waits until the system has taken its workers' processes apart, which takes longer than
 * all the rest of their exit. Once out of the process array they hold nothing but their slots, so
 * that is long enough if the next team can do without those.
 */
static void
dismiss_workers(ParallelContext *context)
{
	int workers = context->nworkers_launched;
	bool has_spare_slots = flake_can_spare_workers(workers) &&
						   2 * workers <= max_parallel_workers &&
						   3 * workers < max_worker_processes;

	for (int worker = 0; has_spare_slots && worker < workers; worker++)
	{
		BackgroundWorkerHandle **handle = &context->worker[worker].bgwhandle;
		pid_t pid;

		while (GetBackgroundWorkerPid(*handle, &pid) == BGWH_STARTED && BackendPidGetProc(pid))
		{
			CHECK_FOR_INTERRUPTS();
			pg_usleep(EXIT_POLL_MICROSECONDS);
		}
		pfree(*handle);
		*handle = NULL;
	}
}

void
flake_team_give_up(FlakeTeam *team)
{
	if (team->quit != NULL)
		siglongjmp(*team->quit, 1);
	await_workers(team);
	ereport(ERROR, (errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
					errmsg("parallel worker exited before finishing its work"),
					errhint("The server log may say why. The query can be run again.")));
}

void
flake_team_finish(FlakeTeam *team)
{
	flake_mesh_detach(team->peers, team->processes);
	flake_stage_close(flake_stage_input(linitial(team->stages), 0));
	flake_team_disband(team);
}

void
flake_team_disband(FlakeTeam *team)
{
	FlakeStage *gather = linitial(team->stages);
	FlakeMeter *meter = flake_clock_switch(&gather->engine->clock, NULL);
	FlakeShared *shared = shm_toc_lookup(team->parallel->toc, FLAKE_KEY_SHARED, false);
	const FlakeCounters *counters = shm_toc_lookup(team->parallel->toc, FLAKE_KEY_COUNTERS, false);
	uint64 since;
	ListCell *cell;

	flake_close_channels(team);
	since = flake_now();
	await_workers(team);
	flake_skew_log_idle(&team->board.logs[0], since);
	flake_skew_log_end(&team->board.logs[0]);
	flake_team_report(team);
	foreach(cell, team->edges)
		flake_edge_get_up(lfirst(cell));
	for (int worker = 0; worker < team->processes - 1; worker++)
	{
		foreach(cell, team->stages)
		{
			FlakeStage *stage = lfirst(cell);

			if (!stage->plan->replicated)
				flake_counters_add(&stage->counters, counters);
			else
				stage->counters.spilled_bytes += counters->spilled_bytes;
			stage->team = NULL;
			counters++;
		}
		InstrAccumParallelQuery(&shared->usage[worker].buffers, &shared->usage[worker].wal);
		flake_progress_add_all(&shared->usage[worker].progress);
	}
	gather->engine->budget->limit += team->memory_given;
	dismiss_workers(team->parallel);
	DestroyParallelContext(team->parallel);
	ExitParallelMode();
	flake_clock_switch(&gather->engine->clock, meter);
}
