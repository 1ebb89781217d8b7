/*
 * min and max. Of equal values that print differently, each keeps the one that PostgreSQL keeps:
 * the last, but for char(n) the first.
 */
#include "postgres.h"

#include "catalog/pg_type_d.h"
#include "utils/float.h"
#include "utils/fmgroids.h"
#include "utils/fmgrprotos.h"

#include "src/base/collation.h"
#include "src/base/cpu.h"
#include "src/base/datum.h"
#include "src/base/decimal.h"
#include "src/scan/aggregate/accumulator.h"

/* The variant is the sign of a comparison in which a new value wins. */
#define LEAST (-1)
#define GREATEST 1

typedef struct WordState
{
	union
	{
		int64 integer;
		double real;
	};
	bool has_value;
} WordState;

typedef struct BytesState
{
	char *data; /* NULL until there is a value */
	uint32 length;
	uint32 capacity;
} BytesState;

typedef struct NumericState
{
	int64 value;
	uint8 scale;
	uint8 display_scale;
	bool has_value;
	bool in_bytes; /* the value is too long for the members above */
	BytesState bytes;
} NumericState;

/* Inverting the bits reverses the order, so one loop serves both. */
static inline int64
order_mask(const FlakeAccumulator *self)
{
	return self->variant == GREATEST ? -1 : 0;
}

static FLAKE_INLINE void
offer_integer(WordState *state, int64 value, int64 mask)
{
	bool wins = !state->has_value | ((value ^ mask) < (state->integer ^ mask));

	state->integer = wins ? value : state->integer;
	state->has_value = true;
}

static void
update_integers(FlakeAccumulator *self, FlakeRows rows, const FlakeVector *input)
{
	const int64 *values = input->ints;
	int64 mask = order_mask(self);
	Size offset = self->offset;

	for (int row = 0; row < rows.count; row++)
		offer_integer((WordState *) (rows.groups[row] + offset), values[row], mask);
}

static FLAKE_INLINE int64
extreme_loop(const int64 *values, int count, int64 mask)
{
	int64 least = PG_INT64_MAX;

	for (int row = 0; row < count; row++)
		least = Min(least, values[row] ^ mask);
	return least ^ mask;
}

FLAKE_DISPATCH(int64, extreme_integer, (const int64 *values, int count, int64 mask),
			   (values, count, mask), extreme_loop(values, count, mask))

static void
update_one_integer(FlakeAccumulator *self, FlakeRows rows, const FlakeVector *input)
{
	offer_integer(flake_state(WordState, self, rows.groups[0]),
				  extreme_integer(input->ints, rows.count, order_mask(self)), order_mask(self));
}

static bool
can_summarize_integers(const FlakeChunkInfo *chunk, bool has_hidden_rows)
{
	return !chunk->zone.has_values || chunk->zone.has_bounds;
}

static void
summarize_integers(FlakeAccumulator *self, FlakeGroup group, uint32 row_count,
				   const FlakeChunkInfo *chunk)
{
	if (chunk->zone.has_values)
		offer_integer(flake_state(WordState, self, group),
					  self->variant == GREATEST ? chunk->zone.max.integer : chunk->zone.min.integer,
					  order_mask(self));
}

static void
update_floats(FlakeAccumulator *self, FlakeRows rows, const FlakeVector *input)
{
	for (int row = 0; row < rows.count; row++)
	{
		WordState *state = flake_state(WordState, self, rows.groups[row]);
		double value = input->floats[row];

		if (!state->has_value || (self->variant == GREATEST ? float8_ge(value, state->real)
															: float8_le(value, state->real)))
			*state = (WordState){.real = value, .has_value = true};
	}
}

static FlakeVector
finish_words(FlakeAccumulator *self, FlakeRows rows)
{
	int64 *values = flake_arena_array(rows.arena, int64, rows.count);
	bool *nulls = flake_arena_array(rows.arena, bool, rows.count);

	for (int row = 0; row < rows.count; row++)
	{
		values[row] = flake_state(WordState, self, rows.groups[row])->integer;
		nulls[row] = !flake_state(WordState, self, rows.groups[row])->has_value;
	}
	return (FlakeVector){.kind = self->arg_types[0].kind,
						 .nulls = memchr(nulls, true, rows.count) ? nulls : NULL,
						 .ints = values};
}

static void
hold_bytes(FlakeAccumulator *self, BytesState *state, FlakeString value)
{
	if (state->data == NULL || state->capacity < value.length)
	{
		if (state->data != NULL)
			pfree(state->data);
		state->data = MemoryContextAllocHuge(self->memory->ecxt_per_tuple_memory, value.length);
		state->capacity = value.length;
	}
	memcpy(state->data, value.data, value.length);
	state->length = value.length;
}

static FlakeString
held_bytes(const BytesState *state)
{
	return state->data ? (FlakeString){state->data, state->length} : flake_empty_string;
}

/* Remembers the collation's kind, which takes a catalog lookup. */
static bool
sorts_bytewise(FlakeAccumulator *self)
{
	static bool answers[] = {false, true};

	if (self->private == NULL)
		self->private = &answers[flake_collation_sorts_bytewise(self->source->inputcollid)];
	return *(bool *) self->private;
}

static void
offer_strings(FlakeAccumulator *self, FlakeRows rows, const FlakeVector *input, bool one_group)
{
	bool padded = self->source->aggtype == BPCHAROID;
	bool bytewise = sorts_bytewise(self);

	for (int row = 0; row < rows.count; row++)
	{
		BytesState *state = flake_state(BytesState, self, rows.groups[one_group ? 0 : row]);
		FlakeString value = flake_vector_string(input, row);
		FlakeString left = padded ? flake_string_unpadded(value) : value;
		FlakeString right = padded ? flake_string_unpadded(held_bytes(state)) : held_bytes(state);
		int order = self->variant;

		if (state->data != NULL)
			order = bytewise ? flake_string_compare(left, right)
							 : flake_collation_compare(left, right, self->source->inputcollid);
		if (order == 0 ? !padded && !bytewise : (order > 0) == (self->variant > 0))
			hold_bytes(self, state, value);
	}
}

static void
update_strings(FlakeAccumulator *self, FlakeRows rows, const FlakeVector *input)
{
	offer_strings(self, rows, input, false);
}

static void
update_one_string(FlakeAccumulator *self, FlakeRows rows, const FlakeVector *input)
{
	FlakeVector changes = *input;

	/* A dictionary entry that has just been compared needs no second look. */
	if (input->dictionary != NULL && input->dictionary->count <= FLAKE_BATCH_ROWS &&
		flake_collation_equals_bytewise(self->source->inputcollid))
	{
		bool *seen = flake_arena_zeroed(rows.arena, input->dictionary->count);
		uint32 *codes = flake_arena_array(rows.arena, uint32, rows.count);
		int count = 0;

		for (int row = 0; row < rows.count; row++)
		{
			codes[count] = input->codes[row];
			count += !seen[input->codes[row]];
			seen[input->codes[row]] = true;
		}
		changes.codes = codes;
		rows.count = count;
	}
	offer_strings(self, rows, &changes, true);
}

static void
hold_strings(FlakeAccumulator *self, FlakeRows rows, const FlakeVector *input)
{
	for (int row = 0; row < rows.count; row++)
		hold_bytes(self, flake_state(BytesState, self, rows.groups[row]),
				   flake_vector_string(input, row));
}

static FlakeVector
finish_strings(FlakeAccumulator *self, FlakeRows rows)
{
	FlakeString *strings = flake_arena_array(rows.arena, FlakeString, rows.count);
	bool *nulls = flake_arena_array(rows.arena, bool, rows.count);

	for (int row = 0; row < rows.count; row++)
	{
		const BytesState *state = flake_state(BytesState, self, rows.groups[row]);

		strings[row] = flake_string_copy(held_bytes(state), rows.arena);
		nulls[row] = state->data == NULL;
	}
	return (FlakeVector){.kind = FLAKE_BYTES, .nulls = nulls, .strings = strings};
}

static Datum
held_numeric(const NumericState *state, FlakeArena *arena)
{
	if (state->in_bytes)
		return flake_bytes_datum(&flake_numeric_type, held_bytes(&state->bytes), arena);
	return flake_decimal_datum(state->value, state->scale, state->display_scale, arena);
}

static inline int
compare_numeric(const FlakeVector *input, int row, const NumericState *state, FlakeArena *arena)
{
	int128 left;
	int128 right;

	if (unlikely(input->kind == FLAKE_BYTES || state->in_bytes))
		return DatumGetInt32(DirectFunctionCall2(
			numeric_cmp, flake_vector_datum(&flake_numeric_type, input, row, arena),
			held_numeric(state, arena)));
	if (likely(input->scale == state->scale))
		return (input->ints[row] > state->value) - (input->ints[row] < state->value);
	left = (int128) input->ints[row] * flake_powers_of_ten[state->scale];
	right = (int128) state->value * flake_powers_of_ten[input->scale];
	return (left > right) - (left < right);
}

static void
offer_numerics(FlakeAccumulator *self, FlakeRows rows, const FlakeVector *input, bool one_group)
{
	for (int row = 0; row < rows.count; row++)
	{
		NumericState *state = flake_state(NumericState, self, rows.groups[one_group ? 0 : row]);

		if (state->has_value && compare_numeric(input, row, state, rows.arena) * self->variant < 0)
			continue;
		state->has_value = true;
		state->in_bytes = input->kind == FLAKE_BYTES;
		if (state->in_bytes)
			hold_bytes(self, &state->bytes, flake_vector_string(input, row));
		else
		{
			state->value = input->ints[row];
			state->scale = input->scale;
			state->display_scale = (uint8) flake_vector_display_scale(input, row);
		}
	}
}

static void
update_numerics(FlakeAccumulator *self, FlakeRows rows, const FlakeVector *input)
{
	offer_numerics(self, rows, input, false);
}

static void
update_one_numeric(FlakeAccumulator *self, FlakeRows rows, const FlakeVector *input)
{
	FlakeVector best = *input;
	int64 value;

	if (input->kind == FLAKE_DECIMAL && input->display_scales == NULL)
	{
		value = extreme_integer(input->ints, rows.count, order_mask(self));
		best.ints = &value;
		rows.count = 1;
	}
	offer_numerics(self, rows, &best, true);
}

static FlakeVector
finish_through_datums(FlakeAccumulator *self, FlakeRows rows)
{
	Datum *values = flake_arena_array(rows.arena, Datum, rows.count);
	bool *nulls = flake_arena_array(rows.arena, bool, rows.count);

	for (int row = 0; row < rows.count; row++)
	{
		const NumericState *state = flake_state(NumericState, self, rows.groups[row]);

		values[row] = held_numeric(state, rows.arena);
		nulls[row] = !state->has_value;
	}
	return flake_vector_from_datums(&flake_numeric_type, values, nulls, rows.count, rows.arena);
}

static FlakeVector
finish_numerics(FlakeAccumulator *self, FlakeRows rows)
{
	int64 *values = flake_arena_array(rows.arena, int64, rows.count);
	uint8 *display_scales = flake_arena_array(rows.arena, uint8, rows.count);
	bool *nulls = flake_arena_array(rows.arena, bool, rows.count);
	FlakeVector result = {.kind = FLAKE_DECIMAL, .ints = values};

	for (int row = 0; row < rows.count; row++)
		result.scale = Max(result.scale, flake_state(NumericState, self, rows.groups[row])->scale);
	for (int row = 0; row < rows.count; row++)
	{
		const NumericState *state = flake_state(NumericState, self, rows.groups[row]);

		if (state->in_bytes || (state->has_value && state->scale != result.scale))
			return finish_through_datums(self, rows);
		values[row] = state->value;
		display_scales[row] = state->display_scale;
		nulls[row] = !state->has_value;
		if (!state->has_value)
			result.nulls = nulls;
		else if (state->display_scale != result.scale)
			result.display_scales = display_scales;
	}
	return result;
}

static const FlakeAccumulatorMethods integers = {
	.state_size = sizeof(WordState),
	.update = update_integers,
	.update_one = update_one_integer,
	.can_summarize = can_summarize_integers,
	.summarize = summarize_integers,
	.summarizes_bound = true,
	.export = finish_words,
};

static const FlakeAccumulatorMethods floats = {
	.state_size = sizeof(WordState),
	.update = update_floats,
	.export = finish_words,
};

static const FlakeAccumulatorMethods strings = {
	.state_size = sizeof(BytesState),
	.update = update_strings,
	.update_one = update_one_string,
	.export = finish_strings,
};

static const FlakeAccumulatorMethods numerics = {
	.state_size = sizeof(NumericState),
	.update = update_numerics,
	.update_one = update_one_numeric,
	.export = finish_numerics,
};

static const FlakeAccumulatorMethods only_bytes = {
	.state_size = sizeof(BytesState),
	.update = hold_strings,
	.export = finish_strings,
};

const FlakeAggregateFunction *
flake_only_value_function(FlakeKind kind)
{
	static const FlakeAggregateFunction functions[] = {
		[FLAKE_INT] = {InvalidOid, &integers, LEAST, finish_words},
		[FLAKE_FLOAT] = {InvalidOid, &floats, LEAST, finish_words},
		[FLAKE_DECIMAL] = {InvalidOid, &numerics, LEAST, finish_numerics},
		[FLAKE_BYTES] = {InvalidOid, &only_bytes, LEAST, finish_strings},
	};

	return &functions[kind];
}

const FlakeAggregateFunction flake_extreme_functions[] = {
	{F_BOOL_AND, &integers, LEAST, finish_words},
	{F_EVERY, &integers, LEAST, finish_words},
	{F_BOOL_OR, &integers, GREATEST, finish_words},
	{F_MIN_INT2, &integers, LEAST, finish_words},
	{F_MAX_INT2, &integers, GREATEST, finish_words},
	{F_MIN_INT4, &integers, LEAST, finish_words},
	{F_MAX_INT4, &integers, GREATEST, finish_words},
	{F_MIN_INT8, &integers, LEAST, finish_words},
	{F_MAX_INT8, &integers, GREATEST, finish_words},
	{F_MIN_MONEY, &integers, LEAST, finish_words},
	{F_MAX_MONEY, &integers, GREATEST, finish_words},
	{F_MIN_DATE, &integers, LEAST, finish_words},
	{F_MAX_DATE, &integers, GREATEST, finish_words},
	{F_MIN_TIME, &integers, LEAST, finish_words},
	{F_MAX_TIME, &integers, GREATEST, finish_words},
	{F_MIN_TIMESTAMP, &integers, LEAST, finish_words},
	{F_MAX_TIMESTAMP, &integers, GREATEST, finish_words},
	{F_MIN_TIMESTAMPTZ, &integers, LEAST, finish_words},
	{F_MAX_TIMESTAMPTZ, &integers, GREATEST, finish_words},
	{F_MIN_FLOAT4, &floats, LEAST, finish_words},
	{F_MAX_FLOAT4, &floats, GREATEST, finish_words},
	{F_MIN_FLOAT8, &floats, LEAST, finish_words},
	{F_MAX_FLOAT8, &floats, GREATEST, finish_words},
	{F_MIN_TEXT, &strings, LEAST, finish_strings},
	{F_MAX_TEXT, &strings, GREATEST, finish_strings},
	{F_MIN_BPCHAR, &strings, LEAST, finish_strings},
	{F_MAX_BPCHAR, &strings, GREATEST, finish_strings},
	{F_MIN_NUMERIC, &numerics, LEAST, finish_numerics},
	{F_MAX_NUMERIC, &numerics, GREATEST, finish_numerics},
	{InvalidOid},
};
