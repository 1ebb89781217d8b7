/*
 * The rows that each type of join yields.
 */
#include "postgres.h"

#include "src/scan/join/prober.h"

typedef enum ProberState
{
	PROBER_IDLE,
	PROBER_MATCHES,		   /* yields each block of matches as it is */
	PROBER_OUTER_MATCHES,  /* and then the probe rows without one */
	PROBER_OUTER_IN_ORDER, /* puts those in between */
	PROBER_DECIDED,		   /* "pairs" has all the batch's rows */
	PROBER_MARKED
} ProberState;

struct FlakeProber
{
	FlakeStage *stage;
	const FlakeJoinPlan *plan;
	FlakeJoinMatcher *matcher;
	FlakeArena *batch_arena;
	FlakeArena *block_arena;

	ProberState state;
	FlakeJoinTable *table;
	FlakeProbeBatch probe;
	FlakePairs pairs;

	/* The probe rows or build rows that are still to be gone through. */
	uint32 next_row;
	uint32 end_row;
};

FlakeProber *
flake_prober_create(FlakeStage *stage, FlakeJoinMatcher *matcher)
{
	FlakeProber *prober = palloc(sizeof(FlakeProber));

	*prober = (FlakeProber){.stage = stage,
							.plan = (const FlakeJoinPlan *) stage->plan,
							.matcher = matcher,
							.batch_arena = flake_arena_create(CurrentMemoryContext),
							.block_arena = flake_arena_create(CurrentMemoryContext)};
	return prober;
}

static const FlakePairs *
next_matches(FlakeProber *prober)
{
	const FlakePairs *matches = flake_join_matcher_next(prober->matcher);
	bool *marks = prober->table->marks;

	if (matches != NULL && marks != NULL)
	{
		const uint32 *rows = matches->rows;
		int count = matches->count;

		for (int pair = 0; pair < count; pair++)
			marks[rows[pair]] = true;
	}
	return matches;
}

/* Marks the build rows that match. "firsts", unless it is NULL, gets each probe row's first. */
static void
drain_lookup(FlakeProber *prober, FlakeJoinLookup lookup, const bool *skipped, uint32 *firsts)
{
	const FlakePairs *matches;

	flake_join_matcher_start(prober->matcher, prober->table, lookup,
							 firsts ? FLAKE_FIRST_MATCHES : FLAKE_NEW_MATCHES, prober->probe.batch,
							 skipped);
	while ((matches = next_matches(prober)) != NULL)
	{
		const FlakePosition *positions =
			firsts ? flake_join_matcher_positions(prober->matcher) : NULL;

		for (int pair = 0; firsts != NULL && pair < matches->count; pair++)
			firsts[positions[pair]] = Min(firsts[positions[pair]], matches->rows[pair]);
	}
}

/* Those that need no more matches, or whose flag in "nulls" is not "wanted". */
static const bool *
rows_to_skip(FlakeProber *prober, const uint32 *firsts, const bool *nulls, bool wanted)
{
	const bool *matched = prober->probe.matched;
	int count = prober->probe.batch->count;
	bool *skipped = flake_arena_array(prober->batch_arena, bool, count);

	for (int row = 0; row < count; row++)
		skipped[row] = (nulls != NULL && nulls[row]) != wanted ||
					   (firsts != NULL && firsts[row] != FLAKE_NO_ROW) ||
					   (firsts != NULL && matched != NULL && matched[row]);
	return skipped;
}

/* Rows with a NULL cannot be found by their keys, so they are tried against all of the others. */
static void
drain_null_aware(FlakeProber *prober, uint32 *firsts)
{
	const FlakeJoinKeys *keys = prober->table->keys;
	FlakeBatch *batch = prober->probe.batch;
	FlakeArena *arena = prober->batch_arena;
	const bool *nulls = flake_any_null(
		flake_probe_columns(prober->stage, batch, keys->count, arena) + keys->strict_count,
		keys->count - keys->strict_count, batch->count, arena);

	if (prober->table->has_null_rows)
		drain_lookup(prober, FLAKE_AMONG_NULL_ROWS, rows_to_skip(prober, firsts, nulls, false),
					 firsts);
	if (nulls != NULL)
		drain_lookup(prober, FLAKE_BY_STRICT_KEYS, rows_to_skip(prober, firsts, nulls, true),
					 firsts);
}

static void
drain(FlakeProber *prober, uint32 *firsts)
{
	bool is_filter = flake_join_filters(prober->plan->type, FLAKE_PROBE);

	drain_lookup(prober, FLAKE_BY_ALL_KEYS, is_filter ? prober->probe.matched : NULL, firsts);
	if (flake_join_is_null_aware(prober->plan))
		drain_null_aware(prober, firsts);
}

/* Narrows "pairs", which has one for each probe row, to those that are yielded for this table. */
static void
pick_decided(FlakeProber *prober)
{
	FlakeJoinType type = prober->plan->type;
	FlakePairs *pairs = &prober->pairs;
	bool wants_found = type != FLAKE_JOIN_ANTI;
	bool wants_unmatched = type != FLAKE_JOIN_SEMI && prober->probe.is_last_table;
	bool *matched = prober->probe.matched;
	bool *restrict wanted = flake_arena_array(prober->batch_arena, bool, pairs->count);
	const uint32 *firsts = pairs->rows;
	const FlakePosition *positions;
	int count = pairs->count;

	for (int row = 0; row < count; row++)
		wanted[row] = firsts[row] != FLAKE_NO_ROW ? wants_found : wants_unmatched;
	for (int row = 0; matched != NULL && row < count; row++)
	{
		wanted[row] &= firsts[row] != FLAKE_NO_ROW || !matched[row];
		matched[row] |= firsts[row] != FLAKE_NO_ROW;
	}
	if (!wants_found)
		pairs->rows = NULL;
	count = flake_rows_flagged(wanted, true, count, &positions, prober->batch_arena);
	*pairs = flake_pairs_pick(pairs, positions, count, prober->batch_arena);
}

/* For joins that yield a probe row at most once. Its columns are then just narrowed. */
static void
decide_rows(FlakeProber *prober)
{
	FlakeJoinType type = prober->plan->type;
	FlakeBatch *batch = prober->probe.batch;
	uint32 *firsts = flake_arena_array(prober->batch_arena, uint32, batch->count);

	memset(firsts, (uint8) FLAKE_NO_ROW, sizeof(uint32) * batch->count);
	drain(prober, firsts);
	prober->pairs = (FlakePairs){.count = batch->count,
								 .table = prober->table,
								 .rows = firsts,
								 .lacks_rows = type != FLAKE_JOIN_SEMI,
								 .batch = batch};
	if (flake_join_filters(type, FLAKE_PROBE) || prober->probe.matched != NULL)
		pick_decided(prober);
	prober->state = prober->pairs.count > 0 ? PROBER_DECIDED : PROBER_IDLE;
}

void
flake_prober_start(FlakeProber *prober, FlakeJoinTable *table, FlakeProbeBatch probe)
{
	FlakeJoinType type = prober->plan->type;
	bool is_outer = flake_join_keeps_unmatched(type, FLAKE_PROBE);
	bool is_single =
		prober->plan->single_match || table->indexes[FLAKE_BY_ALL_KEYS]->members == NULL;

	flake_arena_reset(prober->batch_arena);
	prober->table = table;
	prober->probe = probe;
	prober->state = PROBER_IDLE;
	if (flake_join_filters(type, FLAKE_BUILD))
		drain(prober, NULL);
	else if (flake_join_filters(type, FLAKE_PROBE) || (is_outer && is_single))
		decide_rows(prober);
	else
	{
		bool in_order = prober->plan->keeps_order || prober->stage->may_stop;

		flake_join_matcher_start(prober->matcher, table, FLAKE_BY_ALL_KEYS,
								 in_order ? FLAKE_IN_ORDER : FLAKE_ANY_ORDER, probe.batch, NULL);
		prober->state = !is_outer  ? PROBER_MATCHES
						: in_order ? PROBER_OUTER_IN_ORDER
								   : PROBER_OUTER_MATCHES;
		prober->next_row = 0;
		if (is_outer && probe.matched == NULL)
			prober->probe.matched = flake_arena_zeroed(prober->batch_arena, probe.batch->count);
	}
}

uint64
flake_prober_candidates(const FlakeProber *prober)
{
	if (prober->state != PROBER_MATCHES && prober->state != PROBER_OUTER_MATCHES)
		return 0;
	return flake_join_matcher_candidates(prober->matcher);
}

const uint32 *
flake_prober_refuse(FlakeProber *prober)
{
	prober->state = PROBER_IDLE;
	return flake_join_matcher_weigh(prober->matcher, prober->probe.batch->count);
}

static const FlakePairs *
next_outer_matches(FlakeProber *prober)
{
	const FlakePairs *matches = next_matches(prober);
	FlakeBatch *batch = prober->probe.batch;
	FlakePairs *unmatched = &prober->pairs;
	bool *matched = prober->probe.matched;

	if (matches != NULL)
	{
		const FlakePosition *positions = flake_join_matcher_positions(prober->matcher);
		int count = matches->count;

		for (int pair = 0; pair < count; pair++)
			matched[positions[pair]] = true;
		return matches;
	}
	prober->state = PROBER_IDLE;
	*unmatched = (FlakePairs){.table = prober->table, .batch = batch};
	unmatched->count = flake_rows_flagged(matched, false, batch->count, &unmatched->positions,
										  prober->block_arena);
	return prober->probe.is_last_table && unmatched->count > 0 ? unmatched : NULL;
}

/* Adds a pair for each probe row before "end" that has no match. Returns the new count. */
static inline int
add_unmatched(FlakeProber *prober, uint32 end, FlakePosition *positions, uint32 *rows, int count)
{
	for (; prober->next_row < end; prober->next_row++)
	{
		positions[count] = (FlakePosition) prober->next_row;
		rows[count] = FLAKE_NO_ROW;
		count += !prober->probe.matched[prober->next_row] & prober->probe.is_last_table;
	}
	return count;
}

static int
next_outer_in_order(FlakeProber *prober)
{
	const FlakePairs *matches = next_matches(prober);
	FlakeBatch *batch = prober->probe.batch;
	int room = batch->count + (matches ? matches->count : 0);
	FlakePosition *positions = flake_positions_alloc(prober->block_arena, room);
	uint32 *rows = flake_arena_array(prober->block_arena, uint32, room);
	int count = 0;

	if (matches == NULL)
	{
		count = add_unmatched(prober, batch->count, positions, rows, count);
		prober->state = PROBER_IDLE;
	}
	else
	{
		const FlakePosition *matched = flake_join_matcher_positions(prober->matcher);

		for (int pair = 0; pair < matches->count; pair++)
		{
			count = add_unmatched(prober, matched[pair], positions, rows, count);
			prober->probe.matched[matched[pair]] = true;
			positions[count] = matched[pair];
			rows[count++] = matches->rows[pair];
		}
	}
	prober->pairs = (FlakePairs){.count = count,
								 .table = prober->table,
								 .rows = rows,
								 .lacks_rows = true,
								 .batch = batch,
								 .positions = positions,
								 .repeats = true};
	return count;
}

void
flake_prober_start_marked(FlakeProber *prober, FlakeJoinTable *table, uint32 count)
{
	prober->state = PROBER_MARKED;
	prober->table = table;
	prober->next_row = 0;
	prober->end_row = count;
}

static int
next_marked(FlakeProber *prober)
{
	const bool *marks = prober->table->marks;
	bool wanted = prober->plan->type == FLAKE_JOIN_RIGHT_SEMI;
	uint32 *rows = flake_arena_array(prober->block_arena, uint32, FLAKE_BATCH_ROWS);
	uint32 row = prober->next_row;
	int count = 0;

	for (; row < prober->end_row && count < FLAKE_BATCH_ROWS; row++)
	{
		rows[count] = row;
		count += marks[row] == wanted;
	}
	prober->next_row = row;
	if (row == prober->end_row)
		prober->state = PROBER_IDLE;
	prober->pairs = (FlakePairs){.count = count, .table = prober->table, .rows = rows};
	return count;
}

const FlakePairs *
flake_prober_next(FlakeProber *prober)
{
	const FlakePairs *matches;
	int count;

	flake_arena_reset(prober->block_arena);
	switch (prober->state)
	{
		case PROBER_MATCHES:
			if ((matches = next_matches(prober)) == NULL)
				prober->state = PROBER_IDLE;
			return matches;
		case PROBER_OUTER_MATCHES:
			return next_outer_matches(prober);
		case PROBER_OUTER_IN_ORDER:
			count = next_outer_in_order(prober);
			break;
		case PROBER_DECIDED:
			prober->state = PROBER_IDLE;
			count = prober->pairs.count;
			break;
		case PROBER_MARKED:
			count = next_marked(prober);
			break;
		default:
			count = 0;
	}
	return count > 0 ? &prober->pairs : NULL;
}
