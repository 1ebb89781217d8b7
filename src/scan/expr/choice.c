/*
 * CASE and COALESCE: each arm is evaluated for the rows that take it, and the pieces are merged.
 * GREATEST and LEAST merge likewise, having evaluated all their arguments.
 */
#include "postgres.h"

#include "catalog/pg_type_d.h"
#include "utils/typcache.h"

#include "src/base/decimal.h"
#include "src/scan/expr/nodes.h"
#include "src/scan/kernel/kernel.h"
#include "src/scan/sort/key.h"

typedef struct Piece
{
	int arm;
	FlakeVector values;
	const FlakePosition *rows; /* in the batch */
	int count;
} Piece;

/* A CASE whose results are all constant strings yields a dictionary, which groups quickly. */
typedef struct Labels
{
	FlakeString *entries;
	FlakeDictionary dictionary;
} Labels;

/* Later pieces overwrite earlier ones. */
static inline void
scatter(void *lanes, const void *values, Size width, const Piece *piece)
{
	const FlakePosition *rows = piece->rows; /* or each store would make these be read again */
	Size count = piece->count;

	if (rows == NULL)
	{
		memcpy(lanes, values, width * count);
		return;
	}
#pragma GCC unroll 8
	for (Size index = 0; index < count; index++)
		memcpy((char *) lanes + rows[index] * width, (const char *) values + index * width, width);
}

static void
scatter_bytes(void *lanes, const void *values, uint8 otherwise, const Piece *piece,
			  FlakeArena *arena)
{
	if (values == NULL && piece->rows == NULL)
	{
		memset(lanes, otherwise, piece->count);
		return;
	}
	if (values == NULL)
		values = memset(flake_arena_alloc(arena, piece->count), otherwise, piece->count);
	scatter(lanes, values, 1, piece);
}

static const bool *
merge_nulls(const Piece *pieces, int piece_count, FlakeBatch *batch)
{
	bool *nulls = NULL;

	for (int index = 0; index < piece_count; index++)
	{
		if (nulls == NULL && pieces[index].values.nulls != NULL)
			nulls = flake_arena_zeroed(batch->arena, batch->count);
		if (nulls != NULL)
			scatter_bytes(nulls, pieces[index].values.nulls, false, &pieces[index], batch->arena);
	}
	return nulls && memchr(nulls, true, batch->count) ? nulls : NULL;
}

static bool
raise_scale(FlakeVector *vector, int scale, int count, FlakeArena *arena)
{
	int digits = scale - vector->scale;
	int64 *values;
	bool fits = true;

	if (digits == 0 || (vector->constant && vector->ints[0] == 0))
		return true;
	values = flake_arena_array(arena, int64, count);
	for (int row = 0; row < count; row++)
		fits &= flake_decimal_rescale(vector->ints[row], digits, &values[row]);
	vector->ints = values;
	return fits;
}

static bool
merge_decimals(const Piece *pieces, int piece_count, FlakeBatch *batch, FlakeVector *result)
{
	int64 *values = flake_arena_array(batch->arena, int64, batch->count);
	uint8 *display_scales = NULL;
	bool mixed = false;
	uint8 scale = 0;

	for (int index = 0; index < piece_count; index++)
	{
		const FlakeVector *vector = &pieces[index].values;

		if (vector->kind != FLAKE_DECIMAL)
			return false;
		mixed |= vector->display_scales != NULL || vector->scale != pieces[0].values.scale;
		scale = Max(scale, vector->scale);
	}
	if (mixed)
		display_scales = flake_arena_alloc(batch->arena, batch->count);

	for (const Piece *piece = pieces; piece < pieces + piece_count; piece++)
	{
		FlakeVector scaled = piece->values;

		if (!raise_scale(&scaled, scale, piece->count, batch->arena))
			return false;
		scatter(values, scaled.ints, sizeof(int64), piece);
		if (mixed)
			scatter_bytes(display_scales, piece->values.display_scales, piece->values.scale, piece,
						  batch->arena);
	}
	*result = (FlakeVector){
		.kind = FLAKE_DECIMAL, .scale = scale, .display_scales = display_scales, .ints = values};
	return true;
}

static FlakeVector
merge_strings(const Piece *pieces, int piece_count, FlakeBatch *batch)
{
	FlakeString *strings = flake_arena_array(batch->arena, FlakeString, batch->count);

	for (const Piece *piece = pieces; piece < pieces + piece_count; piece++)
	{
		FlakeVector values = flake_vector_flatten(&piece->values, piece->count, batch->arena);

		flake_vector_to_numeric_bytes(&values, piece->count, batch->arena);
		scatter(strings, values.strings, sizeof(FlakeString), piece);
	}
	return (FlakeVector){.kind = FLAKE_BYTES, .strings = strings};
}

static FlakeVector
merge_labels(Labels *labels, const Piece *pieces, int piece_count, FlakeBatch *batch)
{
	uint32 *codes = flake_arena_array(batch->arena, uint32, batch->count);

	for (const Piece *piece = pieces; piece < pieces + piece_count; piece++)
	{
		labels->entries[piece->arm] = piece->values.strings[0];
		for (int index = 0; index < piece->count; index++)
			codes[flake_position(piece->rows, index)] = piece->arm;
	}
	return (FlakeVector){.kind = FLAKE_BYTES, .dictionary = &labels->dictionary, .codes = codes};
}

static FlakeVector
merge_pieces(FlakeKind kind, Labels *labels, const Piece *pieces, int piece_count,
			 FlakeBatch *batch)
{
	FlakeVector result = {.kind = kind};

	if (labels != NULL)
		result = merge_labels(labels, pieces, piece_count, batch);
	else if (piece_count == 1)
		return pieces[0].values;
	else if (result.kind == FLAKE_INT || result.kind == FLAKE_FLOAT)
	{
		int64 *words = flake_arena_array(batch->arena, int64, batch->count);

		for (int index = 0; index < piece_count; index++)
			scatter(words, pieces[index].values.ints, sizeof(int64), &pieces[index]);
		result.ints = words;
	}
	else if (result.kind == FLAKE_BYTES || !merge_decimals(pieces, piece_count, batch, &result))
		result = merge_strings(pieces, piece_count, batch);
	result.nulls = merge_nulls(pieces, piece_count, batch);
	return result;
}

/* The rows of a batch that are not at "taken". */
static const FlakePosition *
other_rows(const FlakePosition *taken, int taken_count, FlakeBatch *batch)
{
	bool *is_taken = flake_arena_zeroed(batch->arena, batch->count);
	FlakePosition *others = flake_positions_alloc(batch->arena, batch->count);

	for (int index = 0; index < taken_count; index++)
		is_taken[taken[index]] = true;
	flake_select_flags(is_taken, false, batch->count, others);
	return others;
}

static bool
evaluate_piece(Piece *piece, FlakeExpr *arm, FlakeBatch *batch)
{
	const FlakeVector *values = flake_evaluate(
		arm, arm->is_constant ? batch : flake_batch_narrow(batch, piece->rows, piece->count));

	if (values != NULL)
		piece->values = *values;
	return values != NULL;
}

static bool
is_true_throughout(FlakeExpr *condition, FlakeBatch *batch)
{
	const FlakeVector *truth = condition->column > 0 ? flake_evaluate(condition, batch) : NULL;

	return truth != NULL && truth->constant && !flake_vector_is_null(truth, 0) && truth->ints[0];
}

static bool
evaluate_case(FlakeExpr *expr, FlakeBatch *batch, FlakeVector *result)
{
	int conditions = list_length(expr->args) / 2;
	FlakeExpr *otherwise = llast(expr->args);
	Piece *pieces = flake_arena_array(batch->arena, Piece, conditions + 1) + 1;
	Piece rest = {.arm = conditions, .count = batch->count};
	FlakeBatch *open = batch;
	int piece_count = 0;

	if (is_true_throughout(flake_arg(expr, 0), batch))
	{
		if (!evaluate_piece(&rest, flake_arg(expr, 1), batch))
			return false;
		*result = rest.values;
		return true;
	}
	for (int arm = 0; arm < conditions && rest.count > 0; arm++)
	{
		Piece *piece = &pieces[piece_count];
		const FlakePosition *others;
		FlakePosition *taken;

		piece->arm = arm;
		piece->count = flake_select(flake_arg(expr, 2 * arm), open, &taken);
		if (piece->count < 0)
			return false;
		if (piece->count == 0)
			continue;
		piece->rows = flake_positions_compose(rest.rows, taken, piece->count, batch->arena);
		if (!evaluate_piece(piece, flake_arg(expr, 2 * arm + 1), batch))
			return false;
		piece_count++;

		rest.count -= piece->count;
		if (arm + 1 == conditions && otherwise->is_constant)
			break;
		others = other_rows(taken, piece->count, open);
		rest.rows = flake_positions_compose(rest.rows, others, rest.count, batch->arena);
		if (arm + 1 < conditions)
			open = flake_batch_narrow(open, others, rest.count);
	}
	if (rest.count > 0)
	{
		/* It goes first, so a constant can simply fill all rows. */
		if (otherwise->is_constant)
			rest = (Piece){.arm = conditions, .count = batch->count};
		if (!evaluate_piece(&rest, otherwise, batch))
			return false;
		*--pieces = rest;
		piece_count++;
	}
	*result = merge_pieces(expr->type.kind, expr->state, pieces, piece_count, batch);
	return true;
}

static void
reset_labels(FlakeExpr *expr)
{
	((Labels *) expr->state)->dictionary.id = flake_dictionary_id();
}

void
flake_init_case(FlakeExpr *expr)
{
	int arms = list_length(expr->args) / 2 + 1;
	bool has_labels = expr->type.kind == FLAKE_BYTES;
	Labels *labels;

	expr->evaluate = evaluate_case;
	for (int arm = 0; arm < arms; arm++)
		has_labels &= flake_arg(expr, Min(2 * arm + 1, list_length(expr->args) - 1))->is_constant;
	if (!has_labels)
		return;
	labels = palloc(sizeof(Labels));
	labels->entries = palloc0(sizeof(FlakeString) * arms);
	labels->dictionary = (FlakeDictionary){flake_dictionary_id(), arms, labels->entries};
	expr->state = labels;
	expr->reset = reset_labels;
}

static bool
evaluate_coalesce(FlakeExpr *expr, FlakeBatch *batch, FlakeVector *result)
{
	Piece *pieces = flake_arena_array(batch->arena, Piece, list_length(expr->args));
	Piece next = {.count = batch->count};
	int piece_count = 0;

	while (next.count > 0 && piece_count < list_length(expr->args))
	{
		FlakePosition *missing = flake_positions_alloc(batch->arena, next.count);

		if (!evaluate_piece(&next, flake_arg(expr, piece_count), batch))
			return false;
		pieces[piece_count++] = next;
		if (next.values.nulls == NULL)
			break;
		next.count = flake_select_flags(next.values.nulls, true, next.count, missing);
		next.rows = flake_positions_compose(next.rows, missing, next.count, batch->arena);
	}
	*result = merge_pieces(expr->type.kind, NULL, pieces, piece_count, batch);
	return true;
}

void
flake_init_coalesce(FlakeExpr *expr)
{
	expr->evaluate = evaluate_coalesce;
}

/* The rows in which "next" comes strictly before "best" in the key's order. */
static Piece
better_rows(const FlakeSortKey *key, const FlakeVector *best, const FlakeVector *next,
			FlakeBatch *batch)
{
	FlakePosition *rows = flake_positions_alloc(batch->arena, batch->count);
	const uint64 *best_words = flake_key_words(key, best, batch->count, batch->arena);
	const uint64 *next_words = flake_key_words(key, next, batch->count, batch->arena);
	int count = 0;

	for (int row = 0; row < batch->count; row++)
	{
		rows[count] = (FlakePosition) row;
		if (best_words != NULL && best_words[row] != next_words[row])
			count += next_words[row] < best_words[row];
		else
			count += flake_key_compare(key, next, row, best, row) < 0;
	}
	return (Piece){.values = flake_vector_gather(next, rows, count, batch->arena),
				   .rows = rows,
				   .count = count};
}

static bool
evaluate_extreme(FlakeExpr *expr, FlakeBatch *batch, FlakeVector *result)
{
	for (int arg = 0; arg < list_length(expr->args); arg++)
	{
		const FlakeVector *next = flake_evaluate(flake_arg(expr, arg), batch);
		Piece pieces[2];

		if (next == NULL)
			return false;
		if (arg == 0)
		{
			*result = *next;
			continue;
		}
		pieces[0] = (Piece){.values = *result, .count = batch->count};
		pieces[1] = better_rows(expr->state, result, next, batch);
		*result = merge_pieces(expr->type.kind, NULL, pieces, 1 + (pieces[1].count > 0), batch);
	}
	return true;
}

bool
flake_extreme_supported(const MinMaxExpr *source)
{
	Oid type = source->minmaxtype;

	if (type == TEXTOID || type == VARCHAROID || type == BPCHAROID)
		return OidIsValid(source->inputcollid);
	return flake_has_numeric_order(type) || type == BYTEAOID || type == UUIDOID;
}

/* The result is what would sort first, with NULLs last. */
void
flake_init_extreme(FlakeExpr *expr)
{
	const MinMaxExpr *source = (const MinMaxExpr *) expr->source;
	TypeCacheEntry *type =
		lookup_type_cache(source->minmaxtype, TYPECACHE_LT_OPR | TYPECACHE_GT_OPR);
	SortGroupClause order = {.sortop = source->op == IS_LEAST ? type->lt_opr : type->gt_opr};
	FlakeSortKey *key = palloc(sizeof(FlakeSortKey));

	*key = flake_sort_key(&order, expr->type, source->inputcollid);
	expr->state = key;
	expr->evaluate = evaluate_extreme;
}
