/*
 * One process's pipelines for a query.
 */
#include "postgres.h"

#include "executor/executor.h"
#include "utils/rel.h"

#include "src/scan/engine.h"
#include "src/scan/operator/top_n.h"

typedef struct Listing
{
	FlakeEngine *engine;
	FlakeScanList *list;
	List *with_hidden_rows; /* partitions that metadata may answer for */
	uint64 all_proven;
} Listing;

/* The columns that the scan will surely read: the first condition's, or else all that are used. */
static Bitmapset *
first_columns(FlakeProgram *program, const FlakeQuery *query)
{
	List *exprs = query->facts.groups ? list_make2(query->keys, query->aggregates) : query->targets;
	Bitmapset *columns = NULL;
	ListCell *cell;

	foreach(cell, flake_compile_columns(program, query->conditions ? linitial(query->conditions)
																   : (Node *) exprs))
	{
		AttrNumber column = ((FlakeExpr *) lfirst(cell))->column;

		if (column > 0)
			columns = bms_add_member(columns, column);
	}
	return columns;
}

static void
append_filter(FlakePipeline *pipeline, List *conditions, FlakeStep step)
{
	if (conditions != NIL)
		flake_pipeline_append(
			pipeline, flake_filter_create(flake_compile_list(pipeline->program, conditions), step));
}

static FlakePipeline *
create_group_pipeline(FlakeEngine *engine, PlanState *parent)
{
	const FlakeQuery *query = &engine->query;
	TupleDesc columns = ExecTypeFromExprList(list_concat_copy(query->keys, query->aggregates));
	FlakePipeline *pipeline;

	engine->aggregation =
		flake_aggregation_create(engine->input->program, query->keys, query->key_operators,
								 query->aggregates, &engine->profile);
	flake_pipeline_append(engine->input, &engine->aggregation->sink);
	pipeline =
		flake_pipeline_create(&engine->aggregation->source, FLAKE_STEP_AGGREGATE,
							  flake_program_create(columns, InvalidOid, parent), &engine->profile);
	append_filter(pipeline, query->having, FLAKE_STEP_HAVING);
	return pipeline;
}

FlakeEngine *
flake_engine_create(FlakeQuery query, Relation relation, PlanState *parent)
{
	FlakeEngine *engine = palloc0(sizeof(FlakeEngine));
	FlakeProgram *program =
		flake_program_create(RelationGetDescr(relation), RelationGetRelid(relation), parent);
	List *targets;

	engine->query = query;
	engine->relation = relation;
	engine->profile.step = FLAKE_STEP_NONE;
	engine->pruner =
		flake_pruner_create(query.conditions, query.prunable, parent, program->econtext);
	engine->scan = flake_table_scan_create(relation, engine->pruner, first_columns(program, &query),
										   &engine->profile);
	engine->input = flake_pipeline_create(flake_table_scan_source(engine->scan), FLAKE_STEP_SCAN,
										  program, &engine->profile);
	append_filter(engine->input, query.conditions, FLAKE_STEP_FILTER);

	engine->results = query.facts.groups ? create_group_pipeline(engine, parent) : engine->input;
	targets = flake_compile_list(engine->results->program, query.targets);
	flake_pipeline_append(engine->results, flake_project_create(targets));
	if (query.facts.top_n_target > 0)
	{
		engine->top_n =
			flake_top_n_create(list_nth(targets, query.facts.top_n_target - 1),
							   query.facts.top_n_descending, query.facts.top_n_nulls_first);
		flake_pipeline_append(engine->results, engine->top_n);
	}
	engine->output = flake_outlet_create(targets);
	flake_pipeline_append(engine->results, &engine->output->base);
	return engine;
}

void
flake_engine_begin(FlakeEngine *engine, Size memory)
{
	flake_pruner_reset(engine->pruner);
	flake_table_scan_stop(engine->scan);
	flake_pipeline_reset(engine->input);
	if (engine->top_n != NULL)
		flake_top_n_begin(engine->top_n, engine->query.facts.top_n_limit);
	if (engine->aggregation == NULL)
		return;
	flake_pipeline_reset(engine->results);
	flake_groups_begin(engine->aggregation->groups, memory);
}

static void
summarize(FlakeEngine *engine, const FlakePartition *partition)
{
	flake_aggregation_summarize(engine->aggregation, partition);
	engine->profile.counters.partitions_summarized++;
}

static void
list_partition(const FlakePartition *partition, uint64 proven, void *state)
{
	Listing *listing = state;
	FlakeAggregation *aggregation = listing->engine->aggregation;

	if (aggregation == NULL ||
		!flake_all_are_proven(proven, list_length(listing->engine->query.conditions)) ||
		!flake_aggregation_can_summarize(aggregation, partition))
		flake_scan_list_add(listing->list, partition, proven);
	else if (partition->hidden == NULL)
		summarize(listing->engine, partition);
	else
	{
		listing->with_hidden_rows = lappend(listing->with_hidden_rows, (void *) partition);
		listing->all_proven = proven;
	}
}

/* The aggregates that metadata answers do not depend on the order of their input. */
static void
list_with_hidden_rows(Listing *listing)
{
	FlakeEngine *engine = listing->engine;
	List *unproven = flake_aggregation_take_unproven(engine->aggregation, engine->relation,
													 &listing->with_hidden_rows);
	ListCell *cell;

	foreach(cell, unproven)
		flake_scan_list_add(listing->list, lfirst(cell), listing->all_proven);
	foreach(cell, listing->with_hidden_rows)
		summarize(engine, lfirst(cell));
	list_free(unproven);
	list_free(listing->with_hidden_rows);
}

FlakeScanList *
flake_engine_list_partitions(FlakeEngine *engine, FlakeManifest *manifest)
{
	FlakeStep caller = flake_profile_switch(&engine->profile, FLAKE_STEP_SCAN);
	Listing listing = {.engine = engine, .list = flake_scan_list_create()};

	flake_prune_partitions(engine->pruner, engine->relation, manifest, list_partition, &listing);
	if (listing.with_hidden_rows != NIL)
		list_with_hidden_rows(&listing);
	engine->profile.counters.partitions_total += manifest->count;
	engine->profile.counters.partitions_scanned += listing.list->count;
	flake_profile_switch(&engine->profile, caller);
	return listing.list;
}

void
flake_engine_group_input(FlakeEngine *engine)
{
	while (flake_pipeline_step(engine->input) != FLAKE_FINISHED)
		continue;
}

FlakeProgress
flake_engine_step(FlakeEngine *engine)
{
	engine->output->count = 0;
	return flake_pipeline_step(engine->results);
}

void
flake_engine_release(FlakeEngine *engine)
{
	flake_table_scan_close(engine->scan);
	flake_arena_free(engine->input->arena);
	flake_arena_free(engine->results->arena);
	if (engine->aggregation != NULL)
		flake_groups_end(engine->aggregation->groups);
}
