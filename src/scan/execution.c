/*
 * The leader's execution of a query.
 *
 * A batch runs ahead of its consumer. Unless that is known to fetch every row, the last pipeline is
 * speculative: it does only what cannot fail, and a batch that it declines is finished here by
 * PostgreSQL, a row for each fetch. So an error comes exactly when heap would raise it.
 */
#include "postgres.h"

#include "access/parallel.h"
#include "access/xact.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "pgstat.h"
#include "utils/memutils.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"

#include "src/am/table.h"
#include "src/base/datum.h"
#include "src/base/settings.h"
#include "src/scan/execution.h"
#include "src/scan/parallel/team.h"

/* With fewer groups, one process merges them faster than several exchange them. */
#define FEW_GROUPS 2000

struct FlakeExecution
{
	FlakeEngine *engine;
	ScanState *node;
	MemoryContext context; /* from start to stop */
	FlakeManifest *manifest;
	FlakeTeam *team;
	bool entered_parallel_mode;
	bool own_rows_ended;
	uint64 starts; /* a node that is rescanned keeps its memory, and what it has read */

	/* The batch being returned: "columns", or if NULL the one that the pipeline declined. */
	FlakeVector *columns;
	int count;
	int next_row;
	FlakeType *types;
	FlakeArena *row_arena;

	/* For declined batches; made when first needed. */
	bool has_row_programs;
	List *row_conditions; /* of ExprState */
	List *condition_columns;
	List *target_columns;
};

FlakeExecution *
flake_execution_create(FlakeEngine *engine, ScanState *node)
{
	FlakeExecution *execution = palloc0(sizeof(FlakeExecution));
	List *targets = engine->output->base.exprs;
	ListCell *cell;

	execution->engine = engine;
	execution->node = node;
	execution->context =
		AllocSetContextCreate(CurrentMemoryContext, "flake execution", ALLOCSET_DEFAULT_SIZES);
	execution->row_arena = flake_arena_create(CurrentMemoryContext);
	execution->types = palloc(sizeof(FlakeType) * list_length(targets));
	foreach(cell, targets)
		execution->types[foreach_current_index(cell)] = ((FlakeExpr *) lfirst(cell))->type;
	return execution;
}

/* A function in a worker that read a flake table would miss this transaction's unpublished rows. */
static bool
workers_are_possible(const FlakeEngine *engine)
{
	return engine->query.facts.most_workers > 0 && IsUnderPostmaster && !IsParallelWorker() &&
		   ActiveSnapshotSet() && INTERRUPTS_CAN_BE_PROCESSED() &&
		   !(flake_has_unpublished_rows() && flake_query_calls_user_code(&engine->query));
}

static void
launch_workers(FlakeExecution *execution, FlakeScanList *list, FlakeTeamPlan plan)
{
	/* This runs the subqueries behind parameters, which may be unsafe in parallel mode. */
	plan.query = flake_query_serialize(&execution->engine->query, plan.workers_return_rows,
									   &execution->node->ps);
	if (!IsInParallelMode())
	{
		EnterParallelMode();
		execution->entered_parallel_mode = true;
	}
	execution->team = flake_team_launch(execution->engine, list, plan, &execution->node->ps);
}

static void
end_workers(FlakeExecution *execution)
{
	FlakeTeam *team = execution->team;

	execution->team = NULL;
	if (team != NULL)
		flake_team_finish(team);
	if (execution->entered_parallel_mode)
		ExitParallelMode();
	execution->entered_parallel_mode = false;
}

/* "may_stream" says that parallel mode can stay on while rows are returned. */
static FlakeTeamPlan
plan_team(const FlakeEngine *engine, const FlakeScanList *list, bool may_stream)
{
	const FlakePlanFacts *facts = &engine->query.facts;
	FlakeTeamPlan plan = {0};

	plan.workers_return_rows = may_stream && facts->results_safe &&
							   !engine->results->program->speculative &&
							   (!facts->groups || facts->expected_groups > FEW_GROUPS);
	if ((facts->groups || plan.workers_return_rows) && list->blocks > 1 &&
		workers_are_possible(engine))
		plan.workers = (int) Min(flake_workers_for(facts, (double) list->rows), list->blocks - 1);
	plan.memory = (Size) flake_query_memory_kb * 1024 / (plan.workers + 1);
	return plan;
}

void
flake_execution_start(FlakeExecution *execution, bool uninterrupted)
{
	FlakeEngine *engine = execution->engine;
	const FlakePlanFacts *facts = &engine->query.facts;
	EState *estate = execution->node->ps.state;
	bool drained = facts->drain == FLAKE_DRAIN_ALWAYS ||
				   (facts->drain == FLAKE_DRAIN_WITH_PLAN && estate->es_use_parallel_mode);
	MemoryContext caller = MemoryContextSwitchTo(estate->es_query_cxt);
	FlakeScanList *list;
	FlakeTeamPlan plan;

	if (execution->manifest == NULL)
		execution->manifest = flake_table_manifest(engine->relation, estate->es_snapshot);
	pgstat_count_heap_scan(engine->relation);
	engine->results->program->speculative = !drained || engine->results->program->has_volatile;
	execution->starts++;
	execution->own_rows_ended = false;
	execution->count = execution->next_row = 0;

	MemoryContextReset(execution->context);
	MemoryContextSwitchTo(execution->context);
	flake_engine_begin(engine, (Size) flake_query_memory_kb * 1024);
	list = flake_engine_list_partitions(engine, execution->manifest);
	plan = plan_team(engine, list, uninterrupted || estate->es_use_parallel_mode);
	if (plan.workers > 0)
		launch_workers(execution, list, plan);
	if (execution->team == NULL)
		flake_table_scan_start(engine->scan, list, !drained && !facts->groups);
	else if (facts->groups)
		flake_groups_set_limit(engine->aggregation->groups, plan.memory);
	MemoryContextSwitchTo(caller);

	if (facts->groups)
		flake_engine_group_input(engine);
	if (facts->groups && execution->team != NULL)
		flake_team_merge_groups(execution->team);
	if (execution->team == NULL || (!plan.workers_return_rows && !estate->es_use_parallel_mode))
		end_workers(execution);
}

void
flake_execution_stop(FlakeExecution *execution)
{
	end_workers(execution);
	execution->count = execution->next_row = 0;
	execution->own_rows_ended = true;
}

/* Workers' batches go first, since a worker whose queue is full stands still. */
static bool
next_batch(FlakeExecution *execution)
{
	FlakeEngine *engine = execution->engine;

	execution->count = execution->next_row = 0;
	while (execution->count == 0)
	{
		FlakeProgress progress;

		if (execution->team != NULL)
			execution->count =
				flake_team_receive(execution->team, execution->own_rows_ended, &execution->columns);
		if (execution->count > 0)
			break;
		if (execution->own_rows_ended)
		{
			end_workers(execution);
			if (execution->starts == 1)
				flake_engine_release(engine);
			return false;
		}
		progress = flake_engine_step(engine);
		execution->own_rows_ended = progress == FLAKE_FINISHED;
		execution->columns = progress == FLAKE_DECLINED ? NULL : engine->output->columns;
		execution->count =
			progress == FLAKE_DECLINED ? engine->results->declined->count : engine->output->count;
	}
	return true;
}

static TupleTableSlot *
vector_row(FlakeExecution *execution, int row)
{
	TupleTableSlot *slot = execution->node->ps.ps_ResultTupleSlot;
	int column_count = slot->tts_tupleDescriptor->natts;

	ExecClearTuple(slot);
	flake_arena_reset(execution->row_arena);
	for (int index = 0; index < column_count; index++)
	{
		const FlakeVector *column = &execution->columns[index];

		slot->tts_isnull[index] = flake_vector_is_null(column, row);
		slot->tts_values[index] =
			slot->tts_isnull[index]
				? 0
				: flake_vector_datum(&execution->types[index], column, row, execution->row_arena);
	}
	slot->tts_flags &= ~TTS_FLAG_EMPTY;
	slot->tts_nvalid = (AttrNumber) column_count;
	return slot;
}

static void
prepare_row_programs(FlakeExecution *execution)
{
	const FlakeQuery *query = &execution->engine->query;
	FlakeProgram *program = execution->engine->results->program;
	List *conditions = query->facts.groups ? query->having : query->conditions;
	MemoryContext caller = MemoryContextSwitchTo(program->context);
	ListCell *cell;

	foreach(cell, conditions)
		execution->row_conditions =
			lappend(execution->row_conditions,
					ExecInitQual(list_make1(lfirst(cell)), &execution->node->ps));
	execution->condition_columns = flake_compile_columns(program, (Node *) conditions);
	execution->target_columns = flake_compile_columns(program, (Node *) query->targets);
	execution->has_row_programs = true;
	MemoryContextSwitchTo(caller);
}

/* NULL if the row fails a condition. */
static TupleTableSlot *
declined_row(FlakeExecution *execution, int row)
{
	FlakeEngine *engine = execution->engine;
	FlakePipeline *pipeline = engine->results;
	FlakeCounters *counters = &engine->profile.counters;
	PlanState *node = &execution->node->ps;
	ListCell *cell;

	if (!execution->has_row_programs)
		prepare_row_programs(execution);
	counters->rows_deferred++;
	node->ps_ExprContext->ecxt_scantuple = pipeline->program->row;
	ResetExprContext(node->ps_ExprContext);
	if (pipeline->conditions_met < list_length(execution->row_conditions))
		flake_load_row(pipeline->program, execution->condition_columns, pipeline->declined, row);
	for_each_from(cell, execution->row_conditions, pipeline->conditions_met)
	{
		if (!ExecQual(lfirst(cell), node->ps_ExprContext))
			return NULL;
	}
	counters->rows[engine->aggregation ? FLAKE_STEP_HAVING : FLAKE_STEP_FILTER]++;
	counters->rows[FLAKE_STEP_PROJECT]++;
	flake_load_row(pipeline->program, execution->target_columns, pipeline->declined, row);

	/* The consumer may change the slot that it gets, so it must not be the program's. */
	return node->ps_ProjInfo ? ExecProject(node->ps_ProjInfo)
							 : ExecCopySlot(node->ps_ResultTupleSlot, pipeline->program->row);
}

TupleTableSlot *
flake_execution_next(FlakeExecution *execution)
{
	TupleTableSlot *slot = NULL;

	while (slot == NULL && (execution->next_row < execution->count || next_batch(execution)))
	{
		int row = execution->next_row++;

		slot = execution->columns ? vector_row(execution, row) : declined_row(execution, row);
	}
	return slot;
}

ItemPointerData
flake_execution_tid(const FlakeExecution *execution)
{
	int last = list_length(execution->engine->query.targets) - 1;
	ItemPointerData tid;

	if (execution->columns == NULL)
		return execution->engine->results->program->row->tts_tid;
	memcpy(&tid, flake_vector_string(&execution->columns[last], execution->next_row - 1).data,
		   sizeof(tid));
	return tid;
}
