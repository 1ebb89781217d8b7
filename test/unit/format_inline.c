/*
 * Inline rows: their bytes, and reading damaged ones. format_round_trip.c reads sound ones.
 */
#include "postgres.h"

#include "executor/spi.h"
#include "utils/builtins.h"

#include "format_fixture.h"
#include "src/base/datum.h"

typedef struct Reading
{
	Rows rows;
	FlakeString bytes;
} Reading;

static FlakeString
first_row_inline(Rows rows)
{
	FlakeBuilder *builder = flake_builder_create(rows.specs, rows.columns);

	CHECK(fixture_append(builder, fixture_slice(rows, 0, 1)) == 1);
	return flake_inline_image_row(fixture_inline_image(builder, 1), 0);
}

/* The query's first row. Its columns get their positions as ids, and those of type void are gaps.
 */
TEST_FUNCTION(inline_encode);
Datum
inline_encode(PG_FUNCTION_ARGS)
{
	Rows rows = fixture_rows(fcinfo);
	FlakeBuilder *builder;
	FlakeString bytes;
	bytea *result;
	int kept = 0;

	for (int column = 0; column < rows.columns; column++)
	{
		rows.specs[column].column_id = column + 1;
		if (rows.specs[column].type.oid != VOIDOID)
			rows.specs[kept++] = rows.specs[column];
	}
	builder = flake_builder_create(rows.specs, kept);
	fixture_append(builder, rows);
	bytes = flake_inline_image_row(fixture_inline_image(builder, 1), 0);
	result = SPI_palloc(VARHDRSZ + bytes.length);
	SET_VARSIZE(result, VARHDRSZ + bytes.length);
	memcpy(VARDATA(result), bytes.data, bytes.length);
	SPI_finish();
	PG_RETURN_BYTEA_P(result);
}

/* A column of a row, or else the third argument. */
TEST_FUNCTION(inline_decode);
Datum
inline_decode(PG_FUNCTION_ARGS)
{
	FlakeArena *arena = flake_arena_create(CurrentMemoryContext);
	bytea *argument = PG_GETARG_BYTEA_PP(0);
	FlakeString bytes =
		flake_string_copy((FlakeString){VARDATA_ANY(argument), VARSIZE_ANY_EXHDR(argument)}, arena);
	FlakeInlineCursor row = flake_inline_cursor(&fixture_identity, bytes.data, bytes.length);
	FlakeType type = flake_type(get_fn_expr_argtype(fcinfo->flinfo, 2));
	FlakeVector vector =
		flake_inline_decode(&row, PG_GETARG_INT32(1), &type, fcinfo->args[2], NULL, 1, arena);

	if (flake_vector_is_null(&vector, 0))
		PG_RETURN_NULL();
	PG_RETURN_DATUM(flake_vector_datum(&type, &vector, 0, arena));
}

static void
read_row(void *argument)
{
	const Reading *reading = argument;
	FlakeArena *arena = flake_arena_create(CurrentMemoryContext);
	FlakeString bytes = reading->bytes;
	FlakeInlineCursor row = flake_inline_cursor(
		&fixture_identity, fixture_fenced(FENCE_BLOCK, bytes.data, bytes.length, 0), bytes.length);

	for (int column = 0; column < reading->rows.columns; column++)
	{
		const FlakeColumnSpec *spec = &reading->rows.specs[column];
		NullableDatum datum = {.isnull = true};

		if (flake_inline_datum(&row, spec->column_id, &spec->type, arena, &datum) &&
			!datum.isnull && spec->type.kind == FLAKE_BYTES)
			CHECK(flake_datum_bytes(&spec->type, datum.value).length < bytes.length);
		flake_inline_decode(&row, spec->column_id, &spec->type, datum, NULL, 1, arena);
	}
}

/* Changes and cuts the query's first row at random, and returns the share that was refused. */
TEST_FUNCTION(inline_mutate);
Datum
inline_mutate(PG_FUNCTION_ARGS)
{
	int trials = PG_GETARG_INT32(1);
	Rows rows = fixture_rows(fcinfo);
	FlakeString original = first_row_inline(rows);
	char *changed = palloc(original.length);
	pg_prng_state random;
	int refused = 0;

	pg_prng_seed(&random, trials);
	CHECK(fixture_refusal(read_row, &(Reading){rows, original}) == 0);
	for (int trial = 0; trial < trials; trial++)
	{
		Reading reading = {rows, {changed, original.length}};

		memcpy(changed, original.data, original.length);
		do
			fixture_mutate(changed, original.length, &random);
		while (pg_prng_bool(&random));
		if (trial % 4 == 0)
			reading.bytes.length = (uint32) pg_prng_uint64_range(&random, 0, original.length);
		refused += fixture_refusal(read_row, &reading) != 0;
	}
	SPI_finish();
	PG_RETURN_FLOAT8((double) refused / trials);
}
