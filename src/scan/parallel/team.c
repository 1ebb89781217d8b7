/*
 * The leader's side of a parallel execution.
 */
#include "postgres.h"

#include "optimizer/optimizer.h"
#include "utils/rel.h"

#include "src/scan/operator/wire.h"
#include "src/scan/parallel/merge.h"
#include "src/scan/parallel/shared.h"
#include "src/scan/parallel/team.h"

struct FlakeTeam
{
	FlakeEngine *engine;
	ParallelContext *context;
	FlakeShared *shared;
	FlakeMesh *mesh;
	FlakeArena *arena;
};

typedef struct Part
{
	uint64 key;
	Size bytes;
	const void *contents; /* or NULL */
} Part;

static void
share_parts(ParallelContext *context, const Part *parts, int count)
{
	for (int index = 0; index < count; index++)
		shm_toc_estimate_chunk(&context->estimator, parts[index].bytes);
	shm_toc_estimate_keys(&context->estimator, count);
	InitializeParallelDSM(context);
	for (int index = 0; index < count; index++)
	{
		void *space = shm_toc_allocate(context->toc, parts[index].bytes);

		if (parts[index].contents != NULL)
			memcpy(space, parts[index].contents, parts[index].bytes);
		shm_toc_insert(context->toc, parts[index].key, space);
	}
}

static ParallelContext *
create_context(FlakeEngine *engine, const FlakeScanList *list, FlakeTeamPlan plan,
			   PlanState *parent)
{
	const char *text = parent->state->es_sourceText ? parent->state->es_sourceText : "";
	bool busy = engine->aggregation == NULL || engine->query.keys != NIL;
	Size shared_bytes = offsetof(FlakeShared, reports) + sizeof(FlakeWorkerReport) * plan.workers;
	FlakeShared *shared = palloc0(shared_bytes);
	Part parts[] = {
		{FLAKE_KEY_SHARED, shared_bytes, shared},
		{FLAKE_KEY_QUERY, strlen(plan.query) + 1, plan.query},
		{FLAKE_KEY_QUERY_TEXT, strlen(text) + 1, text},
		{FLAKE_KEY_SCAN_LIST, flake_shared_list_size(list), NULL},
		{FLAKE_KEY_MESH, flake_mesh_size(plan.workers + 1, busy), NULL},
	};
	ParallelContext *context =
		CreateParallelContext("$libdir/flake", "flake_worker_main", plan.workers);

	shared->table = RelationGetRelid(engine->relation);
	shared->memory = plan.memory;
	shared->timed = engine->profile.timed;
	shared->workers_return_rows = plan.workers_return_rows;
	share_parts(context, parts, lengthof(parts));
	flake_mesh_initialize(shm_toc_lookup(context->toc, FLAKE_KEY_MESH, false), plan.workers + 1,
						  busy);
	return context;
}

FlakeTeam *
flake_team_launch(FlakeEngine *engine, FlakeScanList *list, FlakeTeamPlan plan, PlanState *parent)
{
	ParallelContext *context = create_context(engine, list, plan, parent);
	FlakeShared *shared = shm_toc_lookup(context->toc, FLAKE_KEY_SHARED, false);
	FlakeSharedList *shared_list = shm_toc_lookup(context->toc, FLAKE_KEY_SCAN_LIST, false);
	FlakeTeam *team;
	int processes;

	pg_atomic_init_u32(&shared->processes, 0);
	flake_shared_list_fill(shared_list, list, plan.workers + 1);
	LaunchParallelWorkers(context);
	if (context->nworkers_launched == 0)
	{
		DestroyParallelContext(context);
		return NULL;
	}
	processes = context->nworkers_launched + 1;
	pg_atomic_write_u32(&shared->processes, processes);
	engine->profile.counters.workers_launched += context->nworkers_launched;

	team = palloc(sizeof(FlakeTeam));
	*team =
		(FlakeTeam){.engine = engine,
					.context = context,
					.shared = shared,
					.mesh = flake_mesh_attach(shm_toc_lookup(context->toc, FLAKE_KEY_MESH, false),
											  0, processes, context->seg, context),
					.arena = flake_arena_create(CurrentMemoryContext)};
	flake_shared_list_join(shared_list, list);
	flake_table_scan_start(engine->scan, parallel_leader_participation ? list : NULL, false);
	return team;
}

/* Raises the error of a worker that has failed, or never started and so keeps the others waiting.
 */
static void
await_workers(FlakeTeam *team)
{
	flake_mesh_detach(team->mesh);
	WaitForParallelWorkersToAttach(team->context);
	WaitForParallelWorkersToFinish(team->context);
}

static void
report_lost_worker(FlakeTeam *team)
{
	await_workers(team);
	ereport(ERROR, (errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
					errmsg("parallel worker exited before finishing its work"),
					errhint("The server log may say why. The query can be run again.")));
}

void
flake_team_merge_groups(FlakeTeam *team)
{
	int owners = team->shared->workers_return_rows ? team->context->nworkers_launched + 1 : 1;

	if (!flake_merge_groups(team->engine->aggregation, team->mesh, 0, owners))
		report_lost_worker(team);
}

int
flake_team_receive(FlakeTeam *team, bool wait, FlakeVector **columns)
{
	int column_count = list_length(team->engine->query.targets);
	FlakeDelivery result;
	FlakeString message;

	if (!team->shared->workers_return_rows)
		return 0;
	while ((result = flake_mesh_receive(team->mesh, &message)) == FLAKE_WOULD_WAIT && wait)
		flake_mesh_wait();
	if (result == FLAKE_PEER_LOST)
		report_lost_worker(team);
	if (result != FLAKE_DELIVERED)
		return 0;
	flake_arena_reset(team->arena);
	*columns = flake_arena_array(team->arena, FlakeVector, column_count);
	return flake_wire_unpack(message, *columns, column_count, team->arena);
}

void
flake_team_finish(FlakeTeam *team)
{
	flake_table_scan_stop(team->engine->scan);
	await_workers(team);
	for (int worker = 0; worker < team->context->nworkers_launched; worker++)
	{
		FlakeWorkerReport *report = &team->shared->reports[worker];

		flake_counters_add(&team->engine->profile.counters, &report->counters);
		InstrAccumParallelQuery(&report->buffers, &report->wal);
	}
	DestroyParallelContext(team->context);
}
