/*
 * The stage that joins. It reads the build side when it is opened, and a probe batch whenever the
 * last one has yielded all its rows.
 */
#include "postgres.h"

#include "src/base/settings.h"
#include "src/scan/engine.h"
#include "src/scan/join/explosion.h"
#include "src/scan/join/reorder.h"
#include "src/scan/join/share.h"
#include "src/scan/parallel/edge.h"
#include "src/scan/parallel/exchange.h"

typedef enum JoinPhase
{
	JOIN_PROBING,
	JOIN_PASS_ENDING,
	JOIN_FINISHED
} JoinPhase;

typedef struct JoinExecution
{
	FlakeJoinPasses *passes;
	FlakeProber *prober;
	const uint32 *origins;
	FlakeArena *arena;
	JoinPhase phase;
	FlakeExplosion explosion;

	/* A residual must not fail on a row while the consumer may still stop at the one before. */
	bool goes_row_by_row;
	FlakeProbeBatch probe;
	int probe_rows_left;

	/* The prober's latest pairs, and the part of them that is the current block. */
	const FlakePairs *pairs;
	int pairs_left;
	FlakePairs block;

	FlakeReorder *reorder; /* if the order has to be restored */
	const FlakeVector *reordered;
} JoinExecution;

typedef struct JoinStage
{
	FlakeStage base;
	const FlakeJoinPlan *plan;
	FlakeJoinKeys *keys;
	FlakeJoinMatcher *matcher;
	FlakeJoinTable *kept; /* from an earlier execution, or NULL */
	JoinExecution run;
} JoinStage;

static void
init_join(FlakeStage *stage)
{
	JoinStage *join = (JoinStage *) stage;

	join->plan = (const FlakeJoinPlan *) stage->plan;
	join->keys = flake_join_keys_create(stage);
	join->matcher = flake_join_matcher_create(stage);
}

static FlakeProbeBatch
next_single_row(JoinExecution *run)
{
	FlakeProbeBatch single = run->probe;
	FlakePosition *position = flake_positions_alloc(single.batch->arena, 1);

	*position = (FlakePosition) (single.batch->count - run->probe_rows_left--);
	single.batch = flake_batch_narrow(single.batch, position, 1);
	if (single.matched != NULL)
		single.matched += *position;
	return single;
}

/* False at the end of the pass, or if the probe side has paused. */
static bool
start_probe(JoinStage *join)
{
	JoinExecution *run = &join->run;

	if (run->probe_rows_left == 0)
	{
		if (!flake_passes_next_probe(run->passes, &run->probe))
			return false;
		if (run->goes_row_by_row)
		{
			run->probe_rows_left = run->probe.batch->count;
			flake_probe_columns(&join->base, run->probe.batch, join->plan->probe_columns,
								run->probe.batch->arena);
		}
	}
	flake_prober_start(run->prober, run->passes->table,
					   run->goes_row_by_row ? next_single_row(run) : run->probe);
	if (run->passes->current == NULL)
		flake_watch_explosion(&run->explosion, &join->base, run->prober, run->probe.batch->count,
							  !run->passes->has_spilled);
	return true;
}

static void
end_probing(JoinStage *join)
{
	JoinExecution *run = &join->run;
	FlakeJoinTable *table = run->passes->table;

	if (run->passes->current == NULL)
		flake_stage_close(flake_stage_input(&join->base, FLAKE_PROBE));
	if (table->marks != NULL)
		flake_prober_start_marked(run->prober, table,
								  run->origins ? flake_join_pool_marks(table, run->origins)
											   : flake_join_table_count(table));
	run->phase = JOIN_PASS_ENDING;
}

static void
end_pass(JoinExecution *run)
{
	if (run->reorder != NULL)
		flake_reorder_end_pass(run->reorder);
	run->phase = flake_passes_next(run->passes) ? JOIN_PROBING : JOIN_FINISHED;
}

static const FlakePairs *
next_pairs(JoinStage *join)
{
	JoinExecution *run = &join->run;

	while (run->phase != JOIN_FINISHED)
	{
		const FlakePairs *pairs = flake_prober_next(run->prober);

		if (pairs != NULL)
			return pairs;
		if (run->phase == JOIN_PASS_ENDING)
			end_pass(run);
		else if (!start_probe(join))
		{
			if (flake_stage_input(&join->base, FLAKE_PROBE)->is_paused)
				break;
			end_probing(join);
		}
	}
	return NULL;
}

static int
next_block(JoinStage *join)
{
	JoinExecution *run = &join->run;
	FlakePosition *positions = NULL;
	int first;
	int count;

	if (run->pairs_left == 0)
	{
		if ((run->pairs = next_pairs(join)) == NULL)
			return run->phase == JOIN_FINISHED ? 0 : FLAKE_PAUSE;
		run->pairs_left = run->pairs->count;
	}
	first = run->pairs->count - run->pairs_left;
	count = Min(run->pairs_left, flake_batch_rows);
	flake_arena_reset(run->arena);
	if (count < run->pairs->count)
	{
		positions = flake_positions_alloc(run->arena, count);
		for (int pair = 0; pair < count; pair++)
			positions[pair] = (FlakePosition) (first + pair);
	}
	run->block = flake_pairs_pick(run->pairs, positions, count, run->arena);
	run->pairs_left -= count;
	return count;
}

/* Returns whether all processes know that there are no build rows. */
static bool
build_table(JoinStage *join)
{
	FlakeStage *stage = &join->base;
	JoinExecution *run = &join->run;
	bool keeps = join->plan->keeps_table && stage->team == NULL;
	FlakeBuildOutcome outcome;

	if (keeps && join->kept != NULL)
	{
		stage->counters.own[FLAKE_JOIN_REUSES]++;
		run->passes = flake_passes_create(join->kept);
		flake_passes_account(run->passes);
		return flake_join_table_count(join->kept) == 0;
	}
	run->passes = flake_passes_create(flake_join_table_create(
		stage, join->keys, keeps ? stage->engine->context : stage->context));
	outcome = flake_join_read_build(run->passes);
	flake_passes_end_build(run->passes);
	run->origins = outcome.origins;
	if (keeps && !run->passes->has_spilled)
		join->kept = run->passes->table;
	return outcome.is_empty;
}

/* A probe row can move only if every process has all the build rows that it could match. */
static void
open_probe(JoinStage *join, bool may_stop)
{
	FlakeStage *probe = flake_stage_input(&join->base, FLAKE_PROBE);
	const FlakeJoinIndex *index = join->run.passes->table->indexes[FLAKE_BY_ALL_KEYS];

	flake_stage_open(probe, may_stop);
	if (probe->edge == NULL)
		return;
	if ((join->plan->exchanges && !flake_exchange_is_skipped(probe)) ||
		(index->members == NULL && probe->plan->edge == FLAKE_EDGE_TO_JOIN &&
		 flake_skew_handling != FLAKE_SKEW_FORCE))
		flake_edge_abstain(probe->edge);
}

static void
open_join(FlakeStage *stage)
{
	JoinStage *join = (JoinStage *) stage;
	JoinExecution *run = &join->run;
	FlakeJoinType type = join->plan->type;
	bool may_stop = stage->may_stop && !flake_join_filters(type, FLAKE_BUILD);
	bool is_careful = may_stop && join->plan->residuals_may_fail;

	*run = (JoinExecution){.arena = flake_arena_create(CurrentMemoryContext),
						   .prober = flake_prober_create(stage, join->matcher),
						   .goes_row_by_row =
							   is_careful && (flake_join_keeps_unmatched(type, FLAKE_PROBE) ||
											  flake_join_filters(type, FLAKE_PROBE))};
	flake_join_matcher_open(join->matcher, is_careful && !flake_join_filters(type, FLAKE_PROBE));
	if (build_table(join) && !flake_join_keeps_unmatched(type, FLAKE_PROBE))
	{
		run->phase = JOIN_FINISHED;
		return;
	}
	open_probe(join, may_stop);
	if (!run->passes->has_spilled || !join->plan->keeps_order)
		return;
	run->reorder = flake_reorder_create(stage);
	while (next_block(join) > 0)
		flake_reorder_add(run->reorder, &run->block);
}

static int
advance_join(FlakeStage *stage)
{
	JoinStage *join = (JoinStage *) stage;

	if (join->run.reorder != NULL)
		return flake_reorder_next(join->run.reorder, &join->run.reordered);
	return next_block(join);
}

static FlakeVector
load_joined(FlakeStage *stage, int column, const FlakePosition *positions, int count,
			FlakeArena *arena)
{
	JoinExecution *run = &((JoinStage *) stage)->run;

	if (run->reorder != NULL)
		return flake_vector_gather(&run->reordered[column], positions, count, arena);
	return flake_pairs_load(&run->block, column, positions, count, arena);
}

static void
close_join(FlakeStage *stage)
{
	JoinStage *join = (JoinStage *) stage;

	flake_join_matcher_close(join->matcher);
	if (join->run.reorder != NULL)
		flake_reorder_close(join->run.reorder);
	if (join->run.passes != NULL)
		flake_passes_close(join->run.passes);
	join->run = (JoinExecution){0};
}

const FlakePlanKind flake_join_kind = {
	.expression_members = {offsetof(FlakeJoinPlan, keys), offsetof(FlakeJoinPlan, residuals)},
	.streaming = FLAKE_STREAMS_FIRST,
	.row_cost = 1,
	.stage_size = sizeof(JoinStage),
	.init = init_join,
	.open = open_join,
	.advance = advance_join,
	.load = load_joined,
	.close = close_join,
	.explain = flake_join_explain,
	.trace = flake_join_trace};
