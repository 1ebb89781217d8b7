/*
 * Encoding a column of integers, floats or decimals. Each becomes an array of 64-bit lanes in which
 * NULL rows repeat a neighbour, so that they widen no range, break no run and add no value.
 */
#include "postgres.h"

#include "utils/float.h"

#include "src/base/cpu.h"
#include "src/format/bitpack.h"
#include "src/format/dictionary.h"
#include "src/format/divisor.h"
#include "src/format/draft.h"
#include "src/format/floats.h"
#include "src/format/integers.h"
#include "src/format/sketch.h"

/* A larger dictionary would push a scan's vectors out of the first-level cache. */
#define MAX_NUMBER_ENTRIES 4096

#define SAMPLE_BLOCKS 2

static FLAKE_INLINE bool
widen_loop(const char *lanes, Size rows, FlakeType type, int64 *restrict values)
{
	if (type.length == sizeof(int64))
		memcpy(values, lanes, rows * sizeof(int64));
	else if (type.kind == FLAKE_FLOAT)
		for (Size row = 0; row < rows; row++)
			values[row] = flake_double_to_bits(((const float4 *) lanes)[row]);
	else if (type.length == sizeof(int32))
		for (Size row = 0; row < rows; row++)
			values[row] = ((const int32 *) lanes)[row];
	else if (type.length == sizeof(int16))
		for (Size row = 0; row < rows; row++)
			values[row] = ((const int16 *) lanes)[row];
	else
		for (Size row = 0; row < rows; row++)
			values[row] = (int64) ((const int8 *) lanes)[row];
	return true;
}

FLAKE_DISPATCH(bool, widen, (const char *lanes, Size rows, FlakeType type, int64 *values),
			   (lanes, rows, type, values), widen_loop(lanes, rows, type, values))

/* A block with any value is filled from its own, so that its bounds stay exact. */
static void
fill_nulls(const FlakeDraft *draft, int64 *values)
{
	const bool *nulls = draft->nulls;
	int64 filler = values[(const bool *) memchr(nulls, false, draft->rows) - nulls];

	for (int block = 0; block < draft->block_count; block++)
	{
		int first = block * FLAKE_BATCH_ROWS;
		int rows = flake_rows_in_block(draft->rows, block);
		const bool *first_value = memchr(nulls + first, false, rows);

		if (first_value != NULL)
			filler = values[first_value - nulls];
		for (int row = first; row < first + rows; row++)
		{
			int64 value = values[row];

			values[row] = filler = nulls[row] ? filler : value;
		}
	}
}

static FLAKE_INLINE bool
sketch_loop(FlakeDraft *draft, const int64 *values)
{
	FlakeSketch *sketch = &draft->sketch;
	Size rows = draft->rows;
	int scale = draft->scale;

	if (draft->kind == FLAKE_FLOAT)
		for (Size row = 0; row < rows; row++)
			flake_sketch_add(sketch, flake_sketch_hash_float(flake_bits_to_double(values[row])));
	else if (draft->kind == FLAKE_DECIMAL)
		for (Size row = 0; row < rows; row++)
			flake_sketch_add(sketch, flake_sketch_hash_decimal(values[row], scale));
	else
		for (Size row = 0; row < rows; row++)
			flake_sketch_add(sketch, flake_sketch_hash_int(values[row]));
	return true;
}

FLAKE_DISPATCH(bool, sketch_values, (FlakeDraft * draft, const int64 *values), (draft, values),
			   sketch_loop(draft, values))

static void
encode_values(const FlakeDraft *draft, const int64 *values, int count, FlakeOutput *buffer)
{
	if (draft->kind == FLAKE_FLOAT)
		flake_floats_encode(values, count, draft->spec->type.length == sizeof(float4), buffer);
	else
		flake_integers_encode(values, count, buffer);
}

/* The bits a row that some blocks take without a dictionary. */
static double
sample_width(FlakeDraft *draft, const int64 *values)
{
	int blocks = Min(draft->block_count, SAMPLE_BLOCKS);
	int rows = 0;

	flake_output_clear(&draft->scratch);
	for (int sample = 0; sample < blocks; sample++)
	{
		int block = sample * draft->block_count / blocks;
		int count = flake_rows_in_block(draft->rows, block);

		encode_values(draft, values + block * FLAKE_BATCH_ROWS, count, &draft->scratch);
		rows += count;
	}
	return 8.0 * (double) draft->scratch.length / rows;
}

/* Looking codes up doubles the time to decode, so a dictionary must save much. */
static bool
write_dictionary(FlakeDraft *draft, const int64 *values, FlakeCoding *coding)
{
	double entries = draft->rows < 64 ? draft->rows : flake_sketch_estimate(&draft->sketch);
	double width;
	int64 *dictionary;
	Size start;

	if (entries > MAX_NUMBER_ENTRIES || entries > draft->rows / 4.0)
		return false;
	width = sample_width(draft, values);
	if (flake_bit_width((uint64) entries) + width * entries / draft->rows + 2 > 0.75 * width ||
		!flake_coding_build((const uint64 *) values, NULL, NULL, draft->rows, entries, coding,
							draft->arena))
		return false;

	dictionary = flake_arena_array(draft->arena, int64, coding->entries);
	for (uint32 code = 0; code < coding->entries; code++)
		dictionary[code] = values[coding->first_rows[code]];
	start = flake_open_section(&draft->sections, FLAKE_SECTION_DICTIONARY);
	flake_put_varint(&draft->sections, coding->entries);
	for (int block = 0; block < flake_blocks_of(coding->entries); block++)
		encode_values(draft, dictionary + block * FLAKE_BATCH_ROWS,
					  flake_rows_in_block(coding->entries, block), &draft->sections);
	flake_close_string(&draft->sections, start);
	draft->sections.encodings = 0; /* the codes describe the column */
	return true;
}

static void
bound_floats(FlakeZone *zone, const int64 *bits, int count)
{
	double min = get_float8_infinity();
	double max = -get_float8_infinity();
	int nans = 0;

	for (int row = 0; row < count; row++)
	{
		double value = flake_bits_to_double(bits[row]);

		min = value < min ? value : min;
		max = value > max ? value : max;
		nans += isnan(value) != 0;
	}
	zone->min.real = nans == count ? get_float8_nan() : min;
	zone->max.real = nans > 0 ? get_float8_nan() : max;
}

static void
write_row_scales(FlakeDraft *draft, int block, const uint8 *scales, int count)
{
	int64 wide[FLAKE_BATCH_ROWS];
	uint32 encodings = draft->blocks.encodings;
	bool differs = false;

	for (int row = 0; row < count; row++)
	{
		wide[row] = scales[row];
		differs |= scales[row] != draft->scale;
	}
	if (differs)
		flake_integers_encode(wide, count, &draft->blocks);
	draft->block[block].has_row_scales = differs;
	draft->blocks.encodings = encodings;
}

/* "codes" is NULL without a dictionary. */
static void
write_values(FlakeDraft *draft, const int64 *values, const uint16 *codes, int count,
			 FlakeZone *zone)
{
	FlakeBounds range;

	zone->has_bounds = true;
	if (codes != NULL)
		flake_coding_encode(codes, count, &draft->blocks);
	if (draft->kind == FLAKE_FLOAT)
	{
		if (codes == NULL)
			encode_values(draft, values, count, &draft->blocks);
		bound_floats(zone, values, count);
		return;
	}
	range = codes ? flake_integers_range(values, count)
				  : flake_integers_encode(values, count, &draft->blocks);
	zone->min.integer = range.low;
	zone->max.integer = range.high;
}

/* "scales" is NULL if every row prints the draft's. */
static void
write_numbers(FlakeDraft *draft, int64 *values, const uint8 *scales)
{
	FlakeCoding coding;
	bool coded;

	if (draft->nulls != NULL)
		fill_nulls(draft, values);
	sketch_values(draft, values);
	coded = write_dictionary(draft, values, &coding);
	for (int block = 0; block < draft->block_count; block++)
	{
		int first = block * FLAKE_BATCH_ROWS;
		int count = flake_rows_in_block(draft->rows, block);

		if (flake_draft_begin_block(draft, block))
		{
			if (scales != NULL)
				write_row_scales(draft, block, scales + first, count);
			write_values(draft, values + first, coded ? coding.codes + first : NULL, count,
						 &draft->block[block].zone);
		}
		flake_draft_end_block(draft, block);
	}
}

void
flake_draft_by_value(FlakeDraft *draft, const char *lanes)
{
	int64 *values = flake_arena_array(draft->arena, int64, draft->rows);

	widen(lanes, draft->rows, draft->spec->type, values);
	write_numbers(draft, values, NULL);
}

/* False unless all the numerics are scaled integers. */
static bool
parse_numerics(const FlakeDraft *draft, FlakeTexts numerics, int64 *values, uint8 *scales)
{
	for (uint32 row = 0; row < numerics.count; row++)
	{
		int scale = 0;

		values[row] = 0;
		if (!flake_draft_is_null(draft, row) &&
			!flake_decimal_parse(flake_text_at(numerics, row), &values[row], &scale))
			return false;
		scales[row] = (uint8) scale;
	}
	return true;
}

/* Of the rows that are not NULL. */
static FlakeBounds
scale_range(const FlakeDraft *draft, const uint8 *scales)
{
	const uint8 *nulls = (const uint8 *) draft->nulls;
	Size rows = draft->rows;
	uint8 least = FLAKE_MAX_SCALE;
	uint8 greatest = 0;

	for (Size row = 0; row < rows; row++)
	{
		uint8 ignored = nulls != NULL ? (uint8) -nulls[row] : 0;

		least = Min(least, (uint8) (scales[row] | ignored));
		greatest = Max(greatest, (uint8) (scales[row] & ~ignored));
	}
	return (FlakeBounds){least, greatest};
}

static bool
rescale(const FlakeDraft *draft, int64 *values, uint8 *scales, int scale)
{
	for (uint32 row = 0; row < draft->rows; row++)
	{
		if (flake_draft_is_null(draft, row))
			scales[row] = (uint8) scale;
		else if (!flake_decimal_rescale(values[row], scale - scales[row], &values[row]))
			return false;
	}
	return true;
}

/*
 * The base-10000 digits that the values have as numerics. Past its first, a value has one more for
 * each power of 10000 that it reaches and that does not divide it.
 */
static FLAKE_INLINE uint64
count_digits_loop(const int64 *values, Size rows, int scale)
{
	uint64 digits = 0;
	int64 ceiling = 0;

	for (Size row = 0; row < rows; row++)
	{
		digits += values[row] != 0;
		ceiling |= values[row] < 0 ? -values[row] : values[row];
	}
	for (int power = (scale + 3) % 4 + 1;
		 power <= FLAKE_MAX_SCALE && flake_powers_of_ten[power] <= ceiling; power += 4)
	{
		int64 limit = flake_powers_of_ten[power];
		FlakeDivisor divisor = flake_divisor(limit);

		for (Size row = 0; row < rows; row++)
		{
			int64 size = values[row] < 0 ? -values[row] : values[row];

			digits += (size >= limit) & (flake_divide(size, divisor) > divisor.largest_quotient);
		}
	}
	return digits;
}

FLAKE_DISPATCH(uint64, count_digits, (const int64 *values, Size rows, int scale),
			   (values, rows, scale), count_digits_loop(values, rows, scale))

/* False, with nothing written, unless all the values fit integers of one scale. */
static bool
write_decimals(FlakeDraft *draft, int64 *values, uint8 *scales)
{
	FlakeBounds range = scale_range(draft, scales);
	bool is_mixed = range.low < range.high;
	uint64 words = draft->rows - draft->null_count;

	if (is_mixed && !rescale(draft, values, scales, (int) range.high))
		return false;
	draft->scale = (uint8) range.high;
	for (int block = 0; block < draft->block_count; block++)
		words += count_digits(values + block * FLAKE_BATCH_ROWS,
							  flake_rows_in_block(draft->rows, block), draft->scale);
	draft->value_bytes = words * sizeof(uint16);
	write_numbers(draft, values, is_mixed ? scales : NULL);
	return true;
}

/* The value that ended a column's scaling may have been rolled back since. */
void
flake_draft_numerics(FlakeDraft *draft, const FlakeStagedColumn *column)
{
	int64 *values = flake_arena_array(draft->arena, int64, draft->rows);
	uint8 *scales = flake_arena_array(draft->arena, uint8, draft->rows);
	FlakeTexts numerics = flake_staged_texts(column, draft->rows);

	if (column->is_scaled)
	{
		memcpy(values, column->lanes, draft->rows * sizeof(int64));
		memcpy(scales, column->scales, draft->rows);
		if (!write_decimals(draft, values, scales))
			flake_draft_texts(draft, flake_staged_numerics(column, draft->rows));
	}
	else if (!parse_numerics(draft, numerics, values, scales) ||
			 !write_decimals(draft, values, scales))
		flake_draft_texts(draft, numerics);
}
