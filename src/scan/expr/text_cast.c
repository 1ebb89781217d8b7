/*
 * Casts between integers and text, which PostgreSQL makes through output and input functions.
 */
#include "postgres.h"

#include "catalog/pg_type_d.h"
#include "nodes/nodeFuncs.h"
#include "utils/builtins.h"

#include "src/scan/expr/nodes.h"
#include "src/scan/kernel/lanes.h"

/* So many cannot overflow 64 bits. */
#define MOST_DIGITS 18

static bool
is_integer(Oid type)
{
	return type == INT2OID || type == INT4OID || type == INT8OID;
}

static bool
is_text(Oid type)
{
	return type == TEXTOID || type == VARCHAROID;
}

bool
flake_text_cast_supported(const CoerceViaIO *source)
{
	Oid from = exprType((Node *) source->arg);

	return is_integer(from) ? is_text(source->resulttype)
							: is_text(from) && is_integer(source->resulttype);
}

static bool
print_integers(FlakeExpr *expr, FlakeBatch *batch, FlakeVector *result)
{
	const FlakeVector *values = flake_evaluate(flake_arg(expr, 0), batch);
	FlakeString *strings = flake_arena_array(batch->arena, FlakeString, batch->count);
	char *next = flake_arena_alloc(batch->arena, (Size) batch->count * (MAXINT8LEN + 1));

	if (values == NULL)
		return false;
	for (int row = 0; row < batch->count; row++)
	{
		strings[row] = (FlakeString){next, pg_lltoa(values->ints[row], next)};
		next += strings[row].length;
	}
	*result = (FlakeVector){.kind = FLAKE_BYTES, .nulls = values->nulls, .strings = strings};
	return true;
}

/* False for anything but digits, with or without a minus sign. */
static inline bool
parse_integer(FlakeString string, int64 *value)
{
	uint32 first = string.length > 0 && string.data[0] == '-';
	int64 magnitude = 0;

	if (string.length == first || string.length - first > MOST_DIGITS)
		return false;
	for (uint32 index = first; index < string.length; index++)
	{
		if (string.data[index] < '0' || string.data[index] > '9')
			return false;
		magnitude = magnitude * 10 + (string.data[index] - '0');
	}
	*value = first ? -magnitude : magnitude;
	return true;
}

/* A batch with any other form goes through PostgreSQL, for its result or its error. */
static bool
read_integers(FlakeExpr *expr, FlakeBatch *batch, FlakeVector *result)
{
	const FlakeVector *texts = flake_evaluate(flake_arg(expr, 0), batch);
	FlakeBounds bounds = flake_integer_bounds(expr->type.length * BITS_PER_BYTE);
	int64 *values = flake_arena_zeroed(batch->arena, batch->count * sizeof(int64));
	FlakeExpr *row_wise = expr->state;

	if (texts == NULL)
		return false;
	for (int row = 0; row < batch->count; row++)
	{
		if (!flake_vector_is_null(texts, row) &&
			(!parse_integer(flake_vector_string(texts, row), &values[row]) ||
			 flake_outside(bounds, values[row])))
			return row_wise->evaluate(row_wise, batch, result);
	}
	*result = (FlakeVector){.kind = FLAKE_INT, .nulls = texts->nulls, .ints = values};
	return true;
}

void
flake_init_text_cast(FlakeExpr *expr)
{
	FlakeExpr *row_wise;

	expr->evaluate = is_integer(expr->type.oid) ? read_integers : print_integers;
	if (expr->evaluate == print_integers)
		return;
	expr->state = row_wise = palloc(sizeof(FlakeExpr));
	*row_wise = *expr;
	row_wise->args = flake_compile_columns(expr->program, (Node *) expr->source);
	flake_init_row_wise(row_wise);
}
