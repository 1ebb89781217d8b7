/*
 * Making indexed blocks, and reading rows from them.
 */
#include "postgres.h"

#include "src/base/datum.h"
#include "src/format/floats.h"
#include "src/format/indexed.h"
#include "src/format/integers.h"

/* What goes into an indexed block's data, from wherever it is now. */
typedef struct Parts
{
	FlakeString numbers;
	FlakeString nulls;
	FlakeString scales;
	const FlakeString *strings; /* to be laid end to end */
	int string_count;
	FlakeString only_string;
} Parts;

typedef struct Indexer
{
	FlakeChunk *chunk;
	FlakeOpenBlock stored;
	FlakeArena *scratch;
	Parts parts;
	FlakeIndexedBlock block;
} Indexer;

static inline __attribute__((always_inline)) void
narrow_numbers(const int64 *values, int count, uint64 base, Size bytes, char *restrict to)
{
	for (int row = 0; row < count; row++)
	{
		uint64 number = (uint64) values[row] - base;

		memcpy(to + row * bytes, &number, bytes);
	}
}

/* Whole bytes take a little more memory than bits, and a fraction of the time to write. */
static void
keep_numbers(Indexer *indexer, const int64 *values, int count)
{
	FlakeBounds range = flake_integers_range(values, count);
	int bits = flake_bit_width((uint64) range.high - range.low);
	Size bytes = bits <= 16 ? (bits + 7) / 8 : bits <= 32 ? 4 : 8;
	char *numbers = flake_arena_alloc(indexer->scratch, count * bytes + 1);

	if (bytes == 1)
		narrow_numbers(values, count, range.low, 1, numbers);
	else if (bytes == 2)
		narrow_numbers(values, count, range.low, 2, numbers);
	else if (bytes == 4)
		narrow_numbers(values, count, range.low, 4, numbers);
	else if (bytes == 8)
		narrow_numbers(values, count, range.low, 8, numbers);
	indexer->parts.numbers = (FlakeString){numbers, (uint32) (count * bytes)};
	indexer->block.width = (uint8) (8 * bytes);
	indexer->block.base = range.low;
	indexer->block.step = 1;
}

static void
index_numbers(Indexer *indexer, bool are_floats)
{
	FlakeCursor *cursor = &indexer->stored.cursor;
	int rows = indexer->stored.rows;
	int64 values[FLAKE_BATCH_ROWS];
	FlakePacked packed;

	if (flake_take_packed_if(cursor, rows, &packed))
	{
		indexer->parts.numbers =
			(FlakeString){packed.bits, (uint32) flake_packed_bytes(rows, packed.width)};
		indexer->block.width = (uint8) packed.width;
		indexer->block.base = packed.base;
		indexer->block.step = packed.step;
		return;
	}
	if (are_floats)
		flake_floats_decode(cursor, flake_pick_all(rows), values);
	else
		flake_integers_decode(cursor, flake_pick_all(rows), values);
	keep_numbers(indexer, values, rows);
}

static void
keep_only_string(Indexer *indexer, FlakeString string)
{
	indexer->parts.only_string = string;
	indexer->parts.strings = &indexer->parts.only_string;
	indexer->parts.string_count = 1;
}

static void
index_symbols(Indexer *indexer)
{
	int rows = indexer->stored.rows;
	int64 offsets[FLAKE_BATCH_ROWS + 1];
	FlakeCodedTexts coded;

	flake_take_coded_texts(&indexer->stored.cursor, flake_pick_all(rows),
						   flake_chunk_symbols(indexer->chunk), &coded);
	for (int row = 0; row <= rows; row++)
		offsets[row] = coded.offsets[row];
	keep_numbers(indexer, offsets, rows + 1);
	keep_only_string(
		indexer, (FlakeString){coded.bits, (uint32) (indexer->stored.cursor.next - coded.bits)});
	indexer->block.form = FLAKE_INDEXED_SYMBOLS;
	indexer->block.symbols = coded.symbols;
}

static void
index_bytes(Indexer *indexer)
{
	int rows = indexer->stored.rows;
	FlakeString *strings = flake_arena_array(indexer->scratch, FlakeString, rows);
	FlakeTextSource source = {NULL, indexer->scratch};
	int64 offsets[FLAKE_BATCH_ROWS + 1];

	if (flake_texts_decode(&indexer->stored.cursor, flake_pick_all(rows), &source, strings))
	{
		keep_only_string(indexer, strings[0]);
		indexer->block.form = FLAKE_INDEXED_CONSTANT;
		indexer->block.base = strings[0].length;
		return;
	}
	offsets[0] = 0;
	for (int row = 0; row < rows; row++)
		offsets[row + 1] = offsets[row] + strings[row].length;
	keep_numbers(indexer, offsets, rows + 1);
	indexer->parts.strings = strings;
	indexer->parts.string_count = rows;
	indexer->block.form = FLAKE_INDEXED_BYTES;
}

/* About the bytes that the rest of a block takes once it is indexed. */
static uint64
indexed_size(FlakeCursor cursor, FlakeKind kind)
{
	if (kind == FLAKE_BYTES && flake_take_encoding_if(&cursor, FLAKE_ENCODING_ZSTD))
		return flake_take_varint(&cursor);
	return cursor.end - cursor.next;
}

static void
index_values(Indexer *indexer)
{
	FlakeCursor *cursor = &indexer->stored.cursor;

	if (flake_take_encoding_if(cursor, FLAKE_ENCODING_DICTIONARY))
	{
		indexer->block.form = FLAKE_INDEXED_CODE;
		indexer->block.dictionary = flake_chunk_dictionary(indexer->chunk);
		index_numbers(indexer, false);
	}
	else if (indexer->stored.kind != FLAKE_BYTES)
	{
		indexer->block.form = FLAKE_INDEXED_VALUE;
		index_numbers(indexer, indexer->stored.kind == FLAKE_FLOAT);
	}
	else if (flake_take_encoding_if(cursor, FLAKE_ENCODING_SYMBOLS))
		index_symbols(indexer);
	else
		index_bytes(indexer);
}

static void
take_nulls_and_scales(Indexer *indexer)
{
	FlakeOpenBlock *stored = &indexer->stored;

	if (stored->flags & FLAKE_HAS_NULLS)
	{
		Size bytes = flake_packed_bytes(stored->rows, 1);

		indexer->parts.nulls =
			(FlakeString){flake_take_bytes(&stored->cursor, bytes), (uint32) bytes};
	}
	if (stored->flags & FLAKE_HAS_ROW_SCALES)
	{
		FlakeVector vector = {.scale = stored->scale};

		flake_decode_row_scales(&stored->cursor, flake_pick_all(stored->rows), &vector,
								indexer->scratch);
		indexer->parts.scales = (FlakeString){(const char *) vector.display_scales, stored->rows};
	}
}

/* Returns where the part went, or 0 if it is empty. */
static Size
append_part(char *data, Size *length, FlakeString part)
{
	if (part.length == 0)
		return 0;
	memcpy(data + *length, part.data, part.length);
	*length += part.length;
	return *length - part.length;
}

static void
assemble(const Parts *parts, void *(*allocate)(Size), FlakeIndexedBlock *block)
{
	/* The byte after the numbers keeps any other part from starting at 0. */
	Size length = parts->numbers.length + 1;
	Size size = length + parts->nulls.length + parts->scales.length + FLAKE_PADDING;

	for (int index = 0; index < parts->string_count; index++)
		size += parts->strings[index].length;
	block->data = allocate(size);
	append_part(block->data, &(Size){0}, parts->numbers);
	block->nulls_at = (uint16) append_part(block->data, &length, parts->nulls);
	block->scales_at = (uint16) append_part(block->data, &length, parts->scales);
	block->strings_at = (uint16) length;
	for (int index = 0; index < parts->string_count; index++)
		append_part(block->data, &length, parts->strings[index]);
}

bool
flake_index_block(FlakeChunk *chunk, int block, const char *bytes, Size limit,
				  void *(*allocate)(Size), FlakeArena *scratch, FlakeIndexedBlock *result)
{
	Indexer indexer = {chunk, flake_chunk_open_block(chunk, block, bytes), scratch};

	indexer.block = (FlakeIndexedBlock){
		.form = FLAKE_INDEXED_NULL, .kind = indexer.stored.kind, .scale = indexer.stored.scale};
	if (indexer.stored.flags & FLAKE_HAS_VALUES)
	{
		take_nulls_and_scales(&indexer);
		if (indexed_size(indexer.stored.cursor, indexer.stored.kind) > limit)
			return false;
		index_values(&indexer);
		assemble(&indexer.parts, allocate, &indexer.block);
	}
	*result = indexer.block;
	return true;
}

static inline uint32
code_at(const FlakeIndexedBlock *block, Size row)
{
	uint32 code = (uint32) flake_indexed_number(block, row);

	return Min(code, block->dictionary->count - 1);
}

static inline FlakeString
string_at(const FlakeIndexedBlock *block, Size row, FlakeArena *arena)
{
	const char *strings = block->data + block->strings_at;
	uint64 start;

	if (block->form == FLAKE_INDEXED_CODE)
		return block->dictionary->entries[code_at(block, row)];
	if (block->form == FLAKE_INDEXED_CONSTANT)
		return (FlakeString){strings, (uint32) block->base};
	start = flake_indexed_number(block, row);
	if (block->form == FLAKE_INDEXED_SYMBOLS)
		return flake_symbols_expand(block->symbols, strings, start,
									flake_indexed_number(block, row + 1), arena);
	return (FlakeString){strings + start, (uint32) (flake_indexed_number(block, row + 1) - start)};
}

static inline bool
is_null_at(const FlakeIndexedBlock *block, Size row)
{
	return block->form == FLAKE_INDEXED_NULL ||
		   (block->nulls_at != 0 && (block->data[block->nulls_at + row / 8] >> (row % 8) & 1));
}

static inline int64
word_at(const FlakeIndexedBlock *block, Size row)
{
	return block->form == FLAKE_INDEXED_CODE
			   ? ((const int64 *) block->dictionary->entries)[code_at(block, row)]
			   : (int64) flake_indexed_number(block, row);
}

FlakeVector
flake_indexed_vector(const FlakeIndexedBlock *block, Size row, FlakeArena *arena)
{
	static const bool null = true;
	FlakeBound *lane = flake_arena_array(arena, FlakeBound, 1);
	FlakeVector vector = {.kind = block->kind, .scale = block->scale, .lanes = lane};

	if (is_null_at(block, row))
	{
		*lane = block->kind == FLAKE_BYTES ? (FlakeBound){.bytes = flake_empty_string}
										   : (FlakeBound){0};
		vector.nulls = &null;
	}
	else if (block->kind == FLAKE_BYTES)
		lane->bytes = string_at(block, row, arena);
	else
	{
		lane->integer = word_at(block, row);
		if (block->scales_at != 0)
			vector.display_scales = (const uint8 *) block->data + block->scales_at + row;
	}
	return vector;
}

NullableDatum
flake_indexed_datum(const FlakeIndexedBlock *block, Size row, const FlakeType *type,
					FlakeArena *arena)
{
	int64 value;

	if (is_null_at(block, row))
		return (NullableDatum){.isnull = true};
	if (block->kind == FLAKE_BYTES)
		return (NullableDatum){flake_bytes_datum(type, string_at(block, row, arena), arena)};

	value = word_at(block, row);
	if (block->kind == FLAKE_DECIMAL)
		return (NullableDatum){flake_decimal_datum(
			value, block->scale,
			block->scales_at != 0 ? block->data[block->scales_at + row] : block->scale, arena)};
	if (block->kind == FLAKE_FLOAT && type->length == sizeof(float4))
		return (NullableDatum){Float4GetDatum((float4) flake_bits_to_double(value))};
	return (NullableDatum){Int64GetDatum(value)};
}
