/*
 * An expression over one dictionary-encoded column is evaluated once for each entry. Entries are
 * evaluated when a row first uses them, so one that only excluded rows use cannot raise an error.
 */
#include "postgres.h"

#include "src/base/decimal.h"
#include "src/scan/expr/nodes.h"

typedef struct FlakeMemo
{
	uint64 input_id; /* of the dictionary that the arrays belong to */
	uint64 execution;
	FlakeArena *arena;

	/* By code; the code after the dictionary's last stands for NULL. */
	bool *known;
	bool *nulls;
	int64 *words;
	FlakeString *strings;
	uint32 unknown; /* how many entries are not known yet */
	bool any_null;
	FlakeDictionary output;
} FlakeMemo;

static bool
yields_words(const FlakeExpr *expr)
{
	return expr->type.kind == FLAKE_INT || expr->type.kind == FLAKE_FLOAT;
}

static bool
is_for(const FlakeExpr *expr, const FlakeDictionary *dictionary)
{
	return expr->memo != NULL && expr->memo->input_id == dictionary->id &&
		   expr->memo->execution == expr->program->execution;
}

bool
flake_memo_has_room(const FlakeExpr *expr, const FlakeDictionary *dictionary)
{
	return !is_for(expr, dictionary) || expr->memo->arena->reserved < FLAKE_MOST_PRODUCED_BYTES / 2;
}

static FlakeMemo *
memo_for(FlakeExpr *expr, const FlakeDictionary *dictionary)
{
	FlakeMemo *memo = expr->memo;
	uint32 count = dictionary->count + 1;

	if (memo == NULL)
	{
		expr->memo = memo = MemoryContextAllocZero(expr->program->context, sizeof(FlakeMemo));
		memo->arena = flake_arena_create(expr->program->context);
	}
	if (is_for(expr, dictionary))
		return memo;

	flake_arena_reset(memo->arena);
	memo->input_id = dictionary->id;
	memo->execution = expr->program->execution;
	memo->known = flake_arena_zeroed(memo->arena, count);
	memo->nulls = flake_arena_array(memo->arena, bool, count);
	memo->unknown = dictionary->count;
	memo->any_null = false;
	if (yields_words(expr))
		memo->words = flake_arena_array(memo->arena, int64, count);
	else
	{
		memo->strings = flake_arena_array(memo->arena, FlakeString, count);
		memo->output = (FlakeDictionary){flake_dictionary_id(), count, memo->strings};
	}
	return memo;
}

static const uint32 *
codes_with_null(const FlakeVector *column, int count, FlakeArena *arena)
{
	uint32 null_code = column->dictionary->count;
	uint32 *codes;

	if (column->nulls == NULL)
		return column->codes;
	codes = flake_arena_array(arena, uint32, count);
	for (int row = 0; row < count; row++)
	{
		uint32 code = column->codes[row];

		codes[row] = column->nulls[row] ? null_code : code;
	}
	return codes;
}

static void
store_results(FlakeExpr *expr, FlakeVector results, const uint32 *codes, const FlakePosition *rows,
			  int count, FlakeArena *arena)
{
	FlakeMemo *memo = expr->memo;

	if (results.kind == FLAKE_DECIMAL)
		flake_vector_to_numeric_bytes(&results, count, arena);
	for (int index = 0; index < count; index++)
	{
		uint32 code = codes[rows[index]];

		memo->nulls[code] = flake_vector_is_null(&results, index);
		memo->any_null |= memo->nulls[code];
		if (yields_words(expr))
			memo->words[code] = results.ints[index];
		else
			memo->strings[code] =
				flake_string_copy(flake_vector_string(&results, index), memo->arena);
	}
}

/* Evaluates the entries that the batch is the first to use. */
static bool
learn_entries(FlakeExpr *expr, FlakeBatch *batch, const FlakeVector *column, const uint32 *codes)
{
	FlakeMemo *memo = expr->memo;
	bool *known = memo->known;
	FlakePosition *rows = flake_positions_alloc(batch->arena, batch->count);
	bool knew_null = known[column->dictionary->count];
	FlakeVector entries;
	FlakeVector results;
	FlakeBatch *firsts;
	int count = 0;

	for (int row = 0; row < batch->count; row++)
	{
		if (unlikely(!known[codes[row]]))
		{
			known[codes[row]] = true;
			rows[count++] = (FlakePosition) row;
		}
	}
	if (count == 0)
		return true;

	firsts = flake_batch_create(NULL, NULL, count, batch->slot_count, batch->arena);
	entries =
		flake_vector_gather(flake_evaluate(expr->sole_column, batch), rows, count, batch->arena);
	flake_batch_remember(firsts, expr->sole_column->slot,
						 flake_vector_flatten(&entries, count, batch->arena));
	if (!expr->evaluate(expr, firsts, &results))
	{
		for (int index = 0; index < count; index++)
			known[codes[rows[index]]] = false;
		return false;
	}
	store_results(expr, results, codes, rows, count, batch->arena);
	memo->unknown -= count - (known[column->dictionary->count] && !knew_null);
	return true;
}

bool
flake_memo_evaluate(FlakeExpr *expr, FlakeBatch *batch, const FlakeVector *column,
					FlakeVector *result)
{
	FlakeMemo *memo = memo_for(expr, column->dictionary);
	const uint32 *codes = codes_with_null(column, batch->count, batch->arena);
	bool complete =
		memo->unknown == 0 && (!column->nulls || memo->known[column->dictionary->count]);
	int count = batch->count;

	if (!complete && !learn_entries(expr, batch, column, codes))
		return false;

	if (yields_words(expr))
	{
		int64 *restrict words = flake_arena_array(batch->arena, int64, count);
		const int64 *by_code = memo->words;

#pragma GCC unroll 4
		for (int row = 0; row < count; row++)
			words[row] = by_code[codes[row]];
		*result = (FlakeVector){.kind = expr->type.kind, .ints = words};
	}
	else
		*result = (FlakeVector){.kind = FLAKE_BYTES, .dictionary = &memo->output, .codes = codes};

	if (memo->any_null)
	{
		bool *restrict nulls = flake_arena_array(batch->arena, bool, count);

		for (int row = 0; row < count; row++)
			nulls[row] = memo->nulls[codes[row]];
		result->nulls = nulls;
	}
	if (expr->type.kind == FLAKE_DECIMAL)
		flake_vector_to_decimal(result, count, batch->arena);
	return true;
}
