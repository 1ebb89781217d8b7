/*
 * The Load stage, which only the leader runs. It decides whether workers are to write the table,
 * and afterwards makes their rows the statement's. Without them, it may append batches itself.
 */
#include "postgres.h"

#include <math.h>

#include "access/tableam.h"
#include "access/xact.h"
#include "miscadmin.h"
#include "optimizer/cost.h"
#include "optimizer/optimizer.h"
#include "pgstat.h"
#include "utils/guc.h"
#include "utils/rel.h"

#include "src/am/write.h"
#include "src/base/settings.h"
#include "src/scan/explain.h"
#include "src/scan/node.h"
#include "src/scan/operator/relay.h"
#include "src/scan/operator/table_scan.h"
#include "src/scan/parallel/gather.h"
#include "src/scan/parallel/team.h"
#include "src/scan/sink/encode.h"
#include "src/scan/sink/runs.h"
#include "src/scan/sink/shelf.h"
#include "src/scan/sink/sink.h"
#include "src/scan/sink/target.h"

/* In FlakeCounters.own. */
#define ROWS_LOADED 0
#define ROWS_APPENDED 1

/* PostgreSQL inserts a smaller batch about as fast. */
#define FEWEST_APPENDED_ROWS 32

/* As for a scan, a worker pays from this many times parallel_setup_cost. */
#define SETUP_COSTS_PER_WORKER 4

/* So that a full partition does. */
#define ENCODING_COST (SETUP_COSTS_PER_WORKER * DEFAULT_PARALLEL_SETUP_COST / FLAKE_PARTITION_ROWS)

typedef struct Loading
{
	FlakeRelay relay;
	FlakeTarget target;
	FlakeParallelWrite *write; /* NULL without workers */
	bool appends;
	bool has_yielded;
} Loading;

uint64
flake_load_threshold(double row_cost)
{
	double rows = SETUP_COSTS_PER_WORKER * parallel_setup_cost / (ENCODING_COST + row_cost);

	/* Only an edge can share out less than a partition. */
	return (uint64) Max(Min(rint(rows), (double) PG_INT64_MAX / 2),
						row_cost > 0 ? 1 : flake_partition_rows);
}

int
flake_load_workers(double rows, double row_cost, int most)
{
	return (int) Max(Min(ceil(rows / (double) flake_load_threshold(row_cost)) - 1, most), 0);
}

static const FlakeLoadPlan *
plan_of(const Loading *load)
{
	return (const FlakeLoadPlan *) load->relay.base.plan;
}

static FlakeStage *
gather_of(const Loading *load)
{
	return linitial(load->relay.base.inputs);
}

static FlakeStage *
encode_of(const Loading *load)
{
	return linitial(gather_of(load)->inputs);
}

static const FlakeRowRules *
rules_of(const Loading *load)
{
	return &((const FlakeEncodePlan *) encode_of(load)->plan)->rules;
}

/* Once there are more rows than one process should encode, nothing says how many more. */
static int
workers_for_runs(const Loading *load, FlakeStage *runs, int most)
{
	const FlakeLoadPlan *plan = plan_of(load);
	bool is_forced = flake_skew_handling == FLAKE_SKEW_FORCE;
	uint64 enough =
		is_forced ? (uint64) flake_partition_rows : flake_load_threshold(plan->row_cost);
	FlakeStage *source;
	int64 rows;

	if (flake_shelf_most_places() == 0 || (plan->must_drain && temp_file_limit >= 0))
		return 0;
	source = flake_runs_open_source(runs);
	if (plan->is_reserve && ((const Loading *) source)->write != NULL)
		return 0;
	rows = plan->must_drain ? flake_runs_drain(runs) : flake_runs_look_ahead(runs, enough);
	if (rows < 0 || (is_forced && rows > 0))
		return most;
	return flake_load_workers((double) rows, plan->row_cost, most);
}

/* Pruning has been done, which bounds the rows unless a join multiplies them. */
static double
expected_rows(const Loading *load, const FlakeOrdinalPath *path)
{
	double most = 0;
	ListCell *cell;

	foreach(cell, path->sources)
	{
		FlakeStage *source = flake_stage_input(lfirst(cell), 0);

		if (source->plan->kind != &flake_scan_kind)
			most += source->plan->rows;
		else if (source->state != FLAKE_STAGE_CLOSED)
			most += (double) flake_scan_list(source)->rows;
	}
	return path->has_join && most > 0 ? plan_of(load)->base.rows
									  : Min(plan_of(load)->base.rows, most);
}

static int
choose_workers(const Loading *load)
{
	const FlakeGatherPlan *gather = (const FlakeGatherPlan *) gather_of(load)->plan;
	const FlakeOrdinalPath *path = flake_encode_path(encode_of(load));
	FlakeStage *source = flake_ordinal_source(path, 0);
	int most = Min(gather->most_workers, max_parallel_workers_per_gather);
	int for_query;

	if (most == 0 || !flake_workers_are_possible(gather->calls_user_code))
		return 0;
	if (source->plan->kind == &flake_runs_kind)
		return workers_for_runs(load, source, most);
	for_query = flake_gather_choose_workers(gather_of(load));
	if (flake_skew_handling == FLAKE_SKEW_FORCE)
		return most;
	return Max(for_query, flake_load_workers(expected_rows(load, path), 0, most));
}

/* Has PostgreSQL nothing to do for a row but to look for NULLs? A Load above may want workers. */
static bool
may_append(const Loading *load)
{
	Relation table = load->target.relation;
	const TupleConstr *constraints = RelationGetDescr(table)->constr;

	return (constraints == NULL ||
			(constraints->num_check == 0 && !constraints->has_generated_stored)) &&
		   !table->rd_rel->relhasindex && load->relay.base.consumers == NIL;
}

static void
begin_writing(Loading *load)
{
	FlakeStage *stage = &load->relay.base;
	FlakeTarget target = flake_find_target(stage->engine->parent->state, plan_of(load)->table);
	int workers;

	if (target.relation == NULL || flake_parallel_write_obstacle(target.relation) != NULL)
		return;
	load->target = target;
	if ((workers = choose_workers(load)) == 0)
	{
		load->appends = may_append(load);
		return;
	}
	load->write = flake_parallel_write_begin(target.relation, target.command, target.frozen);
	flake_gather_set_workers(gather_of(load), workers);
	flake_encode_set_table(encode_of(load), RelationGetRelid(target.relation), load->write);
}

static void
open_load(FlakeStage *stage)
{
	Loading *load = (Loading *) stage;

	load->write = NULL;
	load->appends = false;
	load->has_yielded = false;
	if (!stage->may_stop && flake_skew_handling != FLAKE_SKEW_OFF)
		begin_writing(load);
	flake_stage_open(gather_of(load), stage->may_stop);
}

static void
count_rows(Loading *load, int counter, uint64 rows)
{
	FlakeStage *stage = &load->relay.base;

	stage->counters.own[counter] += rows;
	if (plan_of(load)->sets_tag)
		stage->engine->parent->state->es_processed += rows;
}

static void
finish_writing(Loading *load)
{
	if (load->has_yielded && gather_of(load)->counters.own[FLAKE_WORKERS_LAUNCHED] > 0)
		ereport(ERROR, (errcode(ERRCODE_CHECK_VIOLATION),
						errmsg("a constraint of table \"%s\" gave two results for one row",
							   RelationGetRelationName(load->target.relation)),
						errhint("A function in it is declared IMMUTABLE, but is not.")));
	count_rows(load, ROWS_LOADED, flake_parallel_write_finish(load->write, NULL));
}

/* False leaves the current batch to PostgreSQL, which also reports a NULL. */
static bool
append_batch(Loading *load, int count)
{
	FlakeStage *input = gather_of(load);
	FlakeTarget target = load->target;
	const FlakeVector *columns;
	FlakePending *pending;
	ListCell *cell;

	if (count < FEWEST_APPENDED_ROWS || IsInParallelMode())
		return false;
	columns = flake_stage_targets(input, load->relay.batch, 0, input->target_count);
	foreach(cell, rules_of(load)->not_null)
	{
		const bool *nulls = columns[lfirst_int(cell)].nulls;

		if (nulls != NULL && memchr(nulls, true, count) != NULL)
			return false;
	}
	pending = flake_write_begin(target.relation, target.command, CMD_INSERT, count);
	for (int done = 0; done < count;)
	{
		FlakeRange numbers = flake_write_append_vectors(pending, target.relation, columns, done,
														count - done, target.frozen);

		done += (int) (numbers.end - numbers.first);
	}
	pgstat_count_heap_insert(target.relation, count);
	count_rows(load, ROWS_APPENDED, count);
	return true;
}

static int
advance_load(FlakeStage *stage)
{
	Loading *load = (Loading *) stage;
	int count = flake_relay_advance(stage);

	while (load->appends && append_batch(load, count))
	{
		CHECK_FOR_INTERRUPTS();
		count = flake_relay_advance(stage);
	}
	load->has_yielded |= count > 0;
	if (count == 0 && load->write != NULL)
		finish_writing(load);
	return count;
}

static void
explain_load(FlakeExplain *explain, FlakeStage *stage)
{
	const Loading *load = (const Loading *) stage;
	const FlakeStage *encode = encode_of(load);
	FlakeMeter meter = {stage->counters.own[ROWS_LOADED],
						stage->counters.source.nanoseconds + encode->counters.source.nanoseconds};

	if (plan_of(load)->is_reserve && meter.rows + stage->counters.own[ROWS_APPENDED] == 0)
		return;
	flake_explain_operator(explain, "Parallel Load", &meter);
	flake_explain_unless_zero(explain, "Rows Appended by Leader",
							  stage->counters.own[ROWS_APPENDED]);
	if (meter.rows == 0)
		return;
	flake_explain_count(explain, "Rows Encoded by Workers",
						encode->counters.own[FLAKE_ROWS_OF_WORKERS]);
	flake_explain_unless_zero(explain, "Rows Reordered",
							  encode->counters.own[FLAKE_ROWS_LEFT_OVER]);
	flake_explain_unless_zero(explain, "Rows Sent", encode->counters.own[FLAKE_ROWS_SENT]);
	flake_explain_unless_zero(explain, "Bytes Spilled", encode->counters.spilled_bytes);
}

const FlakePlanKind flake_load_kind = {
	.streaming = FLAKE_STREAMS_ALL,
	.stage_size = sizeof(Loading),
	.open = open_load,
	.advance = advance_load,
	.load = flake_relay_load,
	.explain = explain_load,
};
