/*
 * Finds the matches of a probe batch. The "run" of a hit is the build rows that have its word.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "src/scan/join/lookup.h"
#include "src/scan/join/matcher.h"
#include "src/scan/operator/pipeline.h"

/* Runs up to this long are copied whole, without a branch on their length. */
#define SHORT_RUN 8

/* A run this long gets blocks of its own, in which the probe row is a constant. */
#define LONG_RUN 512

struct FlakeJoinMatcher
{
	FlakeSource source; /* of the candidates, for the residuals */
	FlakeStage *stage;
	FlakePipeline *residuals; /* or NULL */
	FlakeCounters counters;

	FlakeArena *batch_arena;
	FlakeArena *block_arena;
	FlakeArena *match_arena;

	FlakeJoinTable *table;
	FlakeJoinIndex *index;
	FlakeMatchGoal goal;

	FlakeHits hits;
	FlakeBatch *hit_rows;
	uint32 *run_lengths;

	/* The next candidate: a hit, and a place in its run. */
	int next_hit;
	uint32 offset;

	/* For FLAKE_FIRST_MATCHES, each block takes "width" more of each hit that is still waiting. */
	FlakePosition *waiting;
	int waiting_count;
	bool *answered;
	uint32 width;

	FlakePairs candidates;
	FlakePairs matches;
};

static bool advance_candidates(FlakeSource *source);

static FlakeVector
load_candidates(FlakeSource *source, AttrNumber column, const FlakePosition *positions, int count,
				FlakeArena *arena)
{
	return flake_pairs_load(&((FlakeJoinMatcher *) source)->candidates, column - 1, positions,
							count, arena);
}

FlakeJoinMatcher *
flake_join_matcher_create(FlakeStage *stage)
{
	const FlakeJoinPlan *plan = (const FlakeJoinPlan *) stage->plan;
	FlakeJoinMatcher *matcher = palloc0(sizeof(FlakeJoinMatcher));

	matcher->source = (FlakeSource){.advance = advance_candidates, .load = load_candidates};
	matcher->stage = stage;
	if (plan->residuals != NIL)
	{
		FlakeProgram *program = flake_stage_program(stage, plan->base.columns);

		matcher->residuals = flake_pipeline_create(stage, &matcher->source, program,
												   flake_compile_list(program, plan->residuals),
												   NIL, NULL, &matcher->counters);
	}
	return matcher;
}

void
flake_join_matcher_open(FlakeJoinMatcher *matcher, bool may_stop)
{
	matcher->batch_arena = flake_arena_create(CurrentMemoryContext);
	matcher->block_arena = flake_arena_create(CurrentMemoryContext);
	matcher->match_arena = flake_arena_create(CurrentMemoryContext);
	if (matcher->residuals != NULL)
		flake_pipeline_open(matcher->residuals, may_stop);
}

void
flake_join_matcher_close(FlakeJoinMatcher *matcher)
{
	if (matcher->residuals != NULL)
		flake_pipeline_close(matcher->residuals);
}

static void
start_rounds(FlakeJoinMatcher *matcher)
{
	int count = matcher->hits.count;

	matcher->waiting = flake_positions_alloc(matcher->batch_arena, count);
	for (int hit = 0; hit < count; hit++)
		matcher->waiting[hit] = (FlakePosition) hit;
	matcher->waiting_count = count;
	matcher->answered = flake_arena_zeroed(matcher->batch_arena, count);
	matcher->width = 0;
}

/* In a loop of its own, the cache misses overlap. */
static void
fetch_runs(FlakeJoinMatcher *matcher)
{
	const uint32 *members = matcher->index->members;
	const uint32 *heads = matcher->hits.heads;
	int count = matcher->hits.count;
	uint32 *restrict lengths = flake_arena_array(matcher->batch_arena, uint32, count);

	for (int hit = 0; hit < count; hit++)
	{
		lengths[hit] = members[heads[hit]];
		__builtin_prefetch(&members[heads[hit]] + SHORT_RUN);
	}
	matcher->run_lengths = lengths;
}

static inline uint32 *
run_of(const FlakeJoinMatcher *matcher, int hit)
{
	return matcher->index->members + matcher->hits.heads[hit] + 1;
}

void
flake_join_matcher_start(FlakeJoinMatcher *matcher, FlakeJoinTable *table, FlakeJoinLookup lookup,
						 FlakeMatchGoal goal, FlakeBatch *batch, const bool *skipped)
{
	FlakeArena *arena = matcher->batch_arena;
	FlakeJoinIndex *index = flake_join_table_index(table, lookup);
	const FlakeVector *keys;

	flake_arena_reset(arena);
	keys = flake_probe_columns(matcher->stage, batch, index->key_count, arena);
	matcher->table = table;
	matcher->index = index;
	matcher->goal = goal;
	matcher->next_hit = 0;
	matcher->offset = 0;
	matcher->hits = flake_join_look_up(table, index, keys, skipped, batch->count, arena);
	if (matcher->hits.count == 0)
		return;
	matcher->hit_rows = flake_batch_narrow(batch, matcher->hits.positions, matcher->hits.count);
	if (index->members == NULL)
		return;
	fetch_runs(matcher);
	if (goal == FLAKE_FIRST_MATCHES)
		start_rounds(matcher);
}

uint64
flake_join_matcher_candidates(const FlakeJoinMatcher *matcher)
{
	uint64 candidates = 0;

	if (matcher->index->members == NULL)
		return matcher->hits.count;
	for (int hit = 0; hit < matcher->hits.count; hit++)
		candidates += matcher->run_lengths[hit];
	return candidates;
}

const uint32 *
flake_join_matcher_weigh(FlakeJoinMatcher *matcher, int count)
{
	const FlakeHits *hits = &matcher->hits;
	uint32 *weights = flake_arena_array(matcher->batch_arena, uint32, count);

	for (int row = 0; row < count; row++)
		weights[row] = 1;
	for (int hit = 0; hit < hits->count; hit++)
		weights[hits->positions[hit]] += matcher->run_lengths[hit];
	return weights;
}

/* Each of these lists up to a batch of candidates, and returns 0 only at the end. */

static int
list_all(FlakeJoinMatcher *matcher, FlakePosition *restrict hits, uint32 *restrict rows)
{
	const uint32 *lengths = matcher->run_lengths;
	uint32 offset = matcher->offset;
	int hit = matcher->next_hit;
	int end = lengths[hit] >= LONG_RUN ? hit + 1 : matcher->hits.count;
	uint32 count = 0;

	while (hit < end && count < FLAKE_BATCH_ROWS)
	{
		const uint32 *from = run_of(matcher, hit) + offset;
		uint32 taken = Min(lengths[hit] - offset, FLAKE_BATCH_ROWS - count);

		for (uint32 done = 0; done < taken; done += SHORT_RUN)
		{
			memcpy(rows + count + done, from + done, sizeof(uint32) * SHORT_RUN);
			for (int place = 0; place < SHORT_RUN; place++)
				hits[(Size) count + done + place] = (FlakePosition) hit;
		}
		count += taken;
		offset += taken;
		if (likely(offset == lengths[hit]))
		{
			hit++;
			offset = 0;
		}
	}
	matcher->next_hit = hit;
	matcher->offset = offset;
	return (int) count;
}

/* Marked rows are taken out of their runs, so a key with many rows on both sides stays linear. */
static int
list_unmarked(FlakeJoinMatcher *matcher, FlakePosition *restrict hits, uint32 *restrict rows)
{
	const bool *marks = matcher->table->marks;
	uint32 offset = matcher->offset;
	int count = 0;

	for (; matcher->next_hit < matcher->hits.count; matcher->next_hit++, offset = 0)
	{
		uint32 *members = run_of(matcher, matcher->next_hit);
		uint32 *length = members - 1;

		while (offset < *length)
		{
			if (marks[members[offset]])
				members[offset] = members[--*length];
			else if (count < FLAKE_BATCH_ROWS)
			{
				hits[count] = (FlakePosition) matcher->next_hit;
				rows[count++] = members[offset++];
			}
			else
			{
				matcher->offset = offset;
				return count;
			}
		}
	}
	return count;
}

/* What could fail never sees a pair after a row's first match, as on heap. */
static int
list_round(FlakeJoinMatcher *matcher, FlakePosition *restrict hits, uint32 *restrict rows)
{
	const FlakeJoinPlan *plan = (const FlakeJoinPlan *) matcher->stage->plan;
	const uint32 *lengths = matcher->run_lengths;
	uint32 offset = matcher->offset += matcher->width;
	uint32 width = plan->residuals_may_fail ? 1 : Max(offset, 1);
	int waiting = 0;
	int count = 0;

	for (int place = 0; place < matcher->waiting_count; place++)
	{
		FlakePosition hit = matcher->waiting[place];

		matcher->waiting[waiting] = hit;
		waiting += !matcher->answered[hit] & (lengths[hit] > offset);
	}
	matcher->waiting_count = waiting;
	matcher->width = width = Min(width, (uint32) FLAKE_BATCH_ROWS / Max(waiting, 1));
	for (int place = 0; place < waiting; place++)
	{
		FlakePosition hit = matcher->waiting[place];
		const uint32 *from = run_of(matcher, hit) + offset;
		uint32 taken = Min(lengths[hit] - offset, width);

		for (uint32 member = 0; member < taken; member++)
		{
			hits[count] = hit;
			rows[count++] = from[member];
		}
	}
	return count;
}

static void
keep_flagged(FlakeJoinMatcher *matcher, const bool *flags, bool wanted)
{
	FlakePairs *pairs = &matcher->candidates;
	const FlakePosition *positions;
	int count = flake_rows_flagged(flags, wanted, pairs->count, &positions, matcher->block_arena);

	*pairs = flake_pairs_pick(pairs, positions, count, matcher->block_arena);
}

/* With one row for each word, the hits are the candidates. */
static void
take_hits(FlakeJoinMatcher *matcher)
{
	int count = matcher->next_hit = matcher->hits.count;
	bool *marked;

	matcher->candidates.count = count;
	matcher->candidates.rows = matcher->hits.heads;
	matcher->candidates.rows_ascend = flake_join_table_count(matcher->table) == 1;
	if (matcher->goal != FLAKE_NEW_MATCHES ||
		(matcher->residuals == NULL && matcher->hits.equal_keys == matcher->table->keys->count))
		return;
	marked = flake_arena_array(matcher->block_arena, bool, count);
	for (int hit = 0; hit < count; hit++)
		marked[hit] = matcher->table->marks[matcher->hits.heads[hit]];
	keep_flagged(matcher, marked, false);
}

/* In a nested loop with a short inner side, a block is all the hits with one constant build row. */
static bool
goes_by_build_rows(const FlakeJoinMatcher *matcher)
{
	return matcher->goal == FLAKE_ANY_ORDER && matcher->table->keys->count == 0 &&
		   matcher->run_lengths[0] <= (uint32) matcher->hits.count;
}

static void
take_build_row(FlakeJoinMatcher *matcher, uint32 *restrict rows)
{
	FlakePairs *pairs = &matcher->candidates;
	uint32 row = run_of(matcher, 0)[matcher->offset++];
	int count = matcher->hits.count;

	for (int hit = 0; hit < count; hit++)
		rows[hit] = row;
	pairs->count = count;
	pairs->rows_ascend = true;
	if (matcher->offset == matcher->run_lengths[0])
		matcher->next_hit = count;
}

static void
take_from_runs(FlakeJoinMatcher *matcher, uint32 *rows)
{
	FlakePairs *pairs = &matcher->candidates;
	FlakePosition *hits = flake_positions_alloc(matcher->block_arena, FLAKE_BATCH_ROWS + SHORT_RUN);

	pairs->positions = hits;
	if (matcher->goal == FLAKE_FIRST_MATCHES)
		pairs->count = list_round(matcher, hits, rows);
	else if (matcher->goal == FLAKE_NEW_MATCHES)
		pairs->count = list_unmarked(matcher, hits, rows);
	else
		pairs->count = list_all(matcher, hits, rows);
	pairs->rows_ascend =
		matcher->goal != FLAKE_NEW_MATCHES && pairs->count > 0 && hits[0] == hits[pairs->count - 1];
}

/* False at the end. The block may be empty. */
static bool
list_candidates(FlakeJoinMatcher *matcher)
{
	FlakePairs *pairs = &matcher->candidates;
	uint32 *rows;

	if (matcher->next_hit == matcher->hits.count)
		return false;
	flake_arena_reset(matcher->block_arena);
	*pairs = (FlakePairs){.table = matcher->table, .batch = matcher->hit_rows};
	if (matcher->index->members == NULL)
	{
		take_hits(matcher);
		return true;
	}
	pairs->rows = rows =
		flake_arena_array(matcher->block_arena, uint32, FLAKE_BATCH_ROWS + SHORT_RUN);
	pairs->repeats = true;
	if (goes_by_build_rows(matcher))
		take_build_row(matcher, rows);
	else
		take_from_runs(matcher, rows);
	return pairs->count > 0;
}

/* Those that the index has not decided. */
static void
compare_keys(FlakeJoinMatcher *matcher)
{
	FlakeJoinKeys *keys = matcher->table->keys;
	FlakePairs *pairs = &matcher->candidates;
	FlakeArena *arena = matcher->block_arena;
	int first = matcher->hits.equal_keys;
	bool *equal;

	if (first == keys->count || pairs->count == 0)
		return;
	equal = memset(flake_arena_array(arena, bool, pairs->count), true, pairs->count);
	for (int key = first; key < keys->count; key++)
	{
		FlakeVector probe = flake_pairs_probe_column(pairs, key, arena);
		FlakeVector build = flake_pairs_build_column(pairs, key, arena);

		flake_join_compare(keys, key, &probe, &build, pairs->count, equal, arena);
	}
	if (memchr(equal, false, pairs->count) != NULL)
		keep_flagged(matcher, equal, true);
}

static bool
advance_candidates(FlakeSource *source)
{
	FlakeJoinMatcher *matcher = (FlakeJoinMatcher *) source;

	do
	{
		CHECK_FOR_INTERRUPTS();
		if (!list_candidates(matcher))
			return false;
		compare_keys(matcher);
	} while (matcher->candidates.count == 0);
	source->count = matcher->candidates.count;
	return true;
}

/* EXPLAIN shows the residuals as part of the join. */
static void
charge_join(FlakeJoinMatcher *matcher)
{
	FlakeCounters *own = &matcher->counters;
	FlakeCounters *join = &matcher->stage->counters;

	join->source.nanoseconds +=
		own->source.nanoseconds + own->filter.nanoseconds + own->project.nanoseconds;
	own->source.nanoseconds = own->filter.nanoseconds = own->project.nanoseconds = 0;
}

static bool
find_matches(FlakeJoinMatcher *matcher)
{
	FlakeBatch *passed;

	flake_arena_reset(matcher->match_arena);
	if (matcher->residuals == NULL)
	{
		if (!advance_candidates(&matcher->source))
			return false;
		matcher->matches = matcher->candidates;
		return true;
	}
	passed = flake_pipeline_next(matcher->residuals);
	charge_join(matcher);
	if (passed != NULL)
		matcher->matches = flake_pairs_pick(&matcher->candidates, passed->positions, passed->count,
											matcher->match_arena);
	return passed != NULL;
}

const FlakePairs *
flake_join_matcher_next(FlakeJoinMatcher *matcher)
{
	const FlakePairs *matches = &matcher->matches;

	if (matcher->hits.count == 0 || !find_matches(matcher))
		return NULL;
	if (matcher->goal == FLAKE_FIRST_MATCHES && matcher->index->members != NULL)
		for (int pair = 0; pair < matches->count; pair++)
			matcher->answered[flake_position(matches->positions, pair)] = true;
	return matches;
}

const FlakePosition *
flake_join_matcher_positions(FlakeJoinMatcher *matcher)
{
	return flake_positions_compose(matcher->hits.positions, matcher->matches.positions,
								   matcher->matches.count, matcher->match_arena);
}
