/*
 * Casts to and from text, which PostgreSQL makes through output and input functions.
 */
#include "postgres.h"

#include "catalog/pg_type_d.h"
#include "nodes/nodeFuncs.h"
#include "utils/builtins.h"
#include "utils/uuid.h"

#include "src/base/decimal.h"
#include "src/scan/expr/nodes.h"
#include "src/scan/kernel/lanes.h"
#include "src/scan/kernel/text.h"

/* So many cannot overflow 64 bits. */
#define MOST_DIGITS 18

/* A sign, a zero or a further digit, and the point. */
#define LONGEST_DECIMAL (MOST_DIGITS + 3)

#define UUID_DIGITS (2 * UUID_LEN)
#define UUID_CHARACTERS (UUID_DIGITS + 4)

/* The digits between a uuid's hyphens. */
static const int uuid_groups[] = {8, 4, 4, 4, 12};

typedef uint8 ByteLanes __attribute__((vector_size(FLAKE_CHUNK_BYTES)));
typedef uint16 PairLanes __attribute__((vector_size(FLAKE_CHUNK_BYTES)));
typedef uint8 HalfLanes __attribute__((vector_size(FLAKE_CHUNK_BYTES / 2)));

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

	if (texts == NULL)
		return false;
	for (int row = 0; row < batch->count; row++)
	{
		if (!flake_vector_is_null(texts, row) &&
			(!parse_integer(flake_vector_string(texts, row), &values[row]) ||
			 flake_outside(bounds, values[row])))
			return flake_fall_back(expr, batch, result);
	}
	*result = (FlakeVector){.kind = FLAKE_INT, .nulls = texts->nulls, .ints = values};
	return true;
}

/* Writes backwards from "end". The value has only the digits that are printed. */
static inline FlakeString
print_decimal(int64 value, int scale, char *end)
{
	uint64 magnitude = flake_magnitude(value);
	char *start = end;

	for (int digits = 0; magnitude > 0 || digits <= scale; digits++, magnitude /= 10)
	{
		if (digits == scale && scale > 0)
			*--start = '.';
		*--start = (char) ('0' + magnitude % 10);
	}
	if (value < 0)
		*--start = '-';
	return flake_string_between(start, end);
}

static bool
print_numerics(FlakeExpr *expr, FlakeBatch *batch, FlakeVector *result)
{
	const FlakeVector *input = flake_evaluate(flake_arg(expr, 0), batch);
	FlakeString *strings = flake_arena_array(batch->arena, FlakeString, batch->count);
	char *next = flake_arena_alloc(batch->arena, (Size) batch->count * LONGEST_DECIMAL);
	FlakeVector values;

	if (input == NULL)
		return false;
	values = flake_vector_flatten(input, batch->count, batch->arena);
	if (!flake_vector_to_decimal(&values, batch->count, batch->arena))
		return flake_fall_back(expr, batch, result);
	for (int row = 0; row < batch->count; row++)
	{
		int64 value = values.ints[row];
		int scale = values.scale;

		next += LONGEST_DECIMAL;
		if (values.display_scales != NULL && !flake_vector_is_null(&values, row))
		{
			scale = values.display_scales[row];
			value /= flake_powers_of_ten[values.scale - scale];
		}
		strings[row] = print_decimal(value, scale, next);
	}
	*result = (FlakeVector){.kind = FLAKE_BYTES, .nulls = input->nulls, .strings = strings};
	return true;
}

static inline FlakeString
print_uuid(const char *bytes, char *to)
{
	char *next = to;

	for (Size group = 0; group < lengthof(uuid_groups); group++)
	{
		if (group > 0)
			*next++ = '-';
		for (int digit = 0; digit < uuid_groups[group]; digit += 2, bytes++)
		{
			*next++ = "0123456789abcdef"[(uint8) *bytes >> 4];
			*next++ = "0123456789abcdef"[*bytes & 0xF];
		}
	}
	return flake_string_between(to, next);
}

static bool
print_uuids(FlakeExpr *expr, FlakeBatch *batch, FlakeVector *result)
{
	const FlakeVector *values = flake_evaluate(flake_arg(expr, 0), batch);
	FlakeString *strings = flake_arena_array(batch->arena, FlakeString, batch->count);
	char *next = flake_arena_alloc(batch->arena, (Size) batch->count * UUID_CHARACTERS);

	if (values == NULL)
		return false;
	for (int row = 0; row < batch->count; row++, next += UUID_CHARACTERS)
		strings[row] = print_uuid(flake_vector_string(values, row).data, next);
	*result = (FlakeVector){.kind = FLAKE_BYTES, .nulls = values->nulls, .strings = strings};
	return true;
}

/* Writes half a chunk of bytes for a chunk of hexadecimal digits, if that is what they are. */
static inline bool
parse_digits(const char *digits, char *to)
{
	ByteLanes chunk = (ByteLanes) flake_load_chunk(digits);
	ByteLanes is_letter = (ByteLanes) ((ByteLanes) ((chunk | 0x20) - 'a') < 6);
	ByteLanes is_digit = (ByteLanes) ((ByteLanes) (chunk - '0') < 10);
	PairLanes pairs = (PairLanes) ((chunk & 0xF) + (is_letter & 9));
	HalfLanes bytes = __builtin_convertvector(pairs << 4 | pairs >> BITS_PER_BYTE, HalfLanes);

	memcpy(to, &bytes, sizeof(bytes));
	return flake_chunk_mask((FlakeTextLanes) ~(is_letter | is_digit)) == 0;
}

/* False for anything but the digits, with all of the usual hyphens or none. */
static inline bool
parse_uuid(FlakeString string, char *to)
{
	char digits[UUID_DIGITS];

	if (string.length == UUID_CHARACTERS)
	{
		for (Size group = 0, done = 0; group < lengthof(uuid_groups); done += uuid_groups[group++])
		{
			if (group > 0 && string.data[done + group - 1] != '-')
				return false;
			memcpy(digits + done, string.data + done + group, uuid_groups[group]);
		}
		string = (FlakeString){digits, UUID_DIGITS};
	}
	return string.length == UUID_DIGITS && parse_digits(string.data, to) &&
		   parse_digits(string.data + FLAKE_CHUNK_BYTES, to + sizeof(HalfLanes));
}

static bool
read_uuids(FlakeExpr *expr, FlakeBatch *batch, FlakeVector *result)
{
	const FlakeVector *texts = flake_evaluate(flake_arg(expr, 0), batch);
	FlakeString *strings = flake_arena_array(batch->arena, FlakeString, batch->count);
	char *next = flake_arena_zeroed(batch->arena, (Size) batch->count * UUID_LEN);

	if (texts == NULL)
		return false;
	for (int row = 0; row < batch->count; row++, next += UUID_LEN)
	{
		if (!flake_vector_is_null(texts, row) && !parse_uuid(flake_vector_string(texts, row), next))
			return flake_fall_back(expr, batch, result);
		strings[row] = (FlakeString){next, UUID_LEN};
	}
	*result = (FlakeVector){.kind = FLAKE_BYTES, .nulls = texts->nulls, .strings = strings};
	return true;
}

static FlakeEvaluator
evaluator_for(const CoerceViaIO *source)
{
	Oid from = exprType((Node *) source->arg);
	Oid to = source->resulttype;

	if (is_text(from) && is_integer(to))
		return read_integers;
	if (is_text(from))
		return to == UUIDOID ? read_uuids : NULL;
	if (!is_text(to))
		return NULL;
	if (is_integer(from))
		return print_integers;
	if (from == NUMERICOID)
		return print_numerics;
	return from == UUIDOID ? print_uuids : NULL;
}

bool
flake_text_cast_supported(const CoerceViaIO *source)
{
	return evaluator_for(source) != NULL;
}

void
flake_init_text_cast(FlakeExpr *expr)
{
	expr->evaluate = evaluator_for((const CoerceViaIO *) expr->source);
	if (expr->evaluate != print_integers && expr->evaluate != print_uuids)
		flake_init_fallback(expr);
}
