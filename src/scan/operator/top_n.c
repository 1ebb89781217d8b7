/*
 * The filter below ORDER BY ... LIMIT.
 *
 * Keys become ranks: doubles that are lower for rows that sort earlier. Rounding can swap only
 * ranks that are nearly equal, and a row is dropped only if its rank is clearly too high.
 */
#include "postgres.h"

#include <math.h>

#include "lib/binaryheap.h"

#include "src/base/decimal.h"
#include "src/scan/operator/top_n.h"

#define ROUNDING_SLACK 1e-14
#define LARGEST_LIMIT 100000

typedef struct TopN
{
	FlakeOperator base;
	int limit;
	double sign;
	double null_rank;
	binaryheap *best; /* the lowest ranks so far, with the highest of them on top */
	double cutoff;
} TopN;

static int
compare_ranks(Datum left, Datum right, void *unused)
{
	return (DatumGetFloat8(left) > DatumGetFloat8(right)) -
		   (DatumGetFloat8(left) < DatumGetFloat8(right));
}

static const double *
rank_rows(const TopN *top, const FlakeVector *keys, int count, FlakeArena *arena)
{
	double *ranks = flake_arena_array(arena, double, count);
	double factor = top->sign;

	if (keys->kind == FLAKE_DECIMAL)
		factor /= (double) flake_powers_of_ten[keys->scale];
	if (keys->kind == FLAKE_FLOAT)
	{
		for (int row = 0; row < count; row++)
			ranks[row] = factor * (isnan(keys->floats[row]) ? INFINITY : keys->floats[row]);
	}
	else
	{
		for (int row = 0; row < count; row++)
			ranks[row] = factor * (double) keys->ints[row];
	}
	for (int row = 0; keys->nulls != NULL && row < count; row++)
		ranks[row] = keys->nulls[row] ? top->null_rank : ranks[row];
	return ranks;
}

static void
note_rank(TopN *top, double rank)
{
	double worst;

	if (top->best->bh_size < top->limit)
		binaryheap_add(top->best, Float8GetDatum(rank));
	else if (rank < DatumGetFloat8(binaryheap_first(top->best)))
		binaryheap_replace_first(top->best, Float8GetDatum(rank));
	if (top->best->bh_size < top->limit)
		return;
	worst = DatumGetFloat8(binaryheap_first(top->best));
	top->cutoff = isinf(worst) ? worst : worst + fabs(worst) * ROUNDING_SLACK;
}

static bool
push_top_n(FlakeOperator *self, FlakeBatch *batch)
{
	TopN *top = (TopN *) self;
	FlakeVector keys = *flake_evaluate(linitial(self->exprs), batch);
	FlakePosition *positions = flake_positions_alloc(batch->arena, batch->count);
	const double *ranks;
	int candidates = 0;
	int count = 0;

	if (top->limit == 0 ||
		(keys.kind == FLAKE_BYTES && !flake_vector_to_decimal(&keys, batch->count, batch->arena)))
		return flake_operator_emit(self, batch);
	ranks = rank_rows(top, &keys, batch->count, batch->arena);
	for (int row = 0; row < batch->count; row++)
	{
		positions[candidates] = (FlakePosition) row;
		candidates += ranks[row] <= top->cutoff;
	}

	/* Backwards, so that a key that improves from row to row tightens the cutoff at once. */
	for (int index = candidates - 1; index >= 0; index--)
	{
		if (ranks[positions[index]] <= top->cutoff)
			note_rank(top, ranks[positions[index]]);
	}
	for (int index = 0; index < candidates; index++)
	{
		positions[count] = positions[index];
		count += ranks[positions[index]] <= top->cutoff;
	}
	return count == 0 || flake_operator_emit(self, flake_batch_narrow(batch, positions, count));
}

void
flake_top_n_begin(FlakeOperator *self, int limit)
{
	TopN *top = (TopN *) self;
	MemoryContext caller = MemoryContextSwitchTo(self->pipeline->program->context);

	if (top->best != NULL)
		binaryheap_free(top->best);
	top->limit = limit <= LARGEST_LIMIT ? limit : 0;
	top->best = binaryheap_allocate(top->limit, compare_ranks, NULL);
	top->cutoff = INFINITY;
	MemoryContextSwitchTo(caller);
}

FlakeOperator *
flake_top_n_create(FlakeExpr *key, bool descending, bool nulls_first)
{
	TopN *top = palloc0(sizeof(TopN));

	top->base =
		(FlakeOperator){.push = push_top_n, .step = FLAKE_STEP_TOP_N, .exprs = list_make1(key)};
	top->sign = descending ? -1 : 1;
	top->null_rank = nulls_first ? -INFINITY : INFINITY;
	return &top->base;
}
