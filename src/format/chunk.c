/*
 * Reading a chunk: its block directory, its dictionary, and its blocks as vectors.
 */
#include "postgres.h"

#include "src/format/bitpack.h"
#include "src/format/checksum.h"
#include "src/format/chunk.h"
#include "src/format/floats.h"
#include "src/format/integers.h"
#include "src/format/symbols.h"

/* Decoding one entry of a dictionary by itself costs as much as decoding so many together. */
#define LONE_ENTRY_COST 48
#define LONE_ZSTD_ENTRY_COST 1024

struct FlakeChunk
{
	const FlakeIdentity *identity;
	FlakeChunkInfo info;
	uint32 rows;
	FlakeArena *arena;
	const char *directory;
	int bound_width;
	FlakeString sections[FLAKE_KNOWN_SECTIONS];

	/* Decoded for the first block that needs it, since pruning reads only the directory. */
	const FlakeSymbols *symbols;
	FlakeDictionary dictionary; /* of strings */
	const int64 *numbers;		/* dictionary.count of them, for the other kinds */

	/* For entries of a dictionary that is not decoded. */
	FlakeCursor *entry_streams;
	uint64 lone_entries;
	uint32 lone_entry_cost;
};

static inline const char *
directory_entry(const FlakeChunk *chunk, int block)
{
	return chunk->directory + (Size) block * (FLAKE_BLOCK_BOUNDS_AT + 2 * chunk->bound_width);
}

/* Counts from the end of the head. */
static inline uint32
block_start(const FlakeChunk *chunk, int block)
{
	return block == 0 ? 0 : flake_load32(directory_entry(chunk, block - 1) + FLAKE_BLOCK_END_AT);
}

static void
take_directory(FlakeCursor *cursor, FlakeChunk *chunk)
{
	int blocks = flake_blocks_of(chunk->rows);
	bool ascending = true;

	chunk->bound_width = (int) flake_take_between(
		cursor, 0, chunk->info.zone.kind == FLAKE_BYTES ? PG_UINT8_MAX : sizeof(int64));
	chunk->directory =
		flake_take_bytes(cursor, (Size) blocks * (FLAKE_BLOCK_BOUNDS_AT + 2 * chunk->bound_width));
	for (int block = 0; block < blocks; block++)
		ascending &= block_start(chunk, block) < block_start(chunk, block + 1);
	flake_require(cursor,
				  ascending &&
					  block_start(chunk, blocks) == chunk->info.bytes - chunk->info.head_bytes,
				  "blocks that do not fill their chunk");
}

FlakeChunk *
flake_chunk_open(const FlakeIdentity *identity, const FlakeSummary *summary, int index,
				 const char *head, FlakeArena *arena)
{
	FlakeChunk *chunk = flake_arena_zeroed(arena, sizeof(FlakeChunk));
	FlakeColumnEntry entry;
	FlakeCursor cursor;

	flake_summary_entry(summary, index, &entry);
	if (entry.head_checksum != flake_checksum(identity, entry.info.column_id, FLAKE_PART_HEAD, head,
											  entry.info.head_bytes))
		flake_damaged(identity,
					  psprintf("a wrong checksum in the head of column %u", entry.info.column_id));
	chunk->identity = identity;
	chunk->info = entry.info;
	chunk->rows = flake_summary_rows(summary);
	chunk->arena = arena;
	chunk->lone_entry_cost = entry.encodings & FLAKE_ENCODING_BIT(FLAKE_ENCODING_ZSTD)
								 ? LONE_ZSTD_ENTRY_COST
								 : LONE_ENTRY_COST;
	cursor = flake_cursor(identity, (FlakeString){head, entry.info.head_bytes});
	take_directory(&cursor, chunk);
	flake_take_sections(&cursor, chunk->sections);
	return chunk;
}

uint64
flake_chunk_block_offset(const FlakeChunk *chunk, int block)
{
	Assert(block >= 0 && block <= flake_blocks_of(chunk->rows));
	return chunk->info.offset + chunk->info.head_bytes + block_start(chunk, block);
}

static FlakeBound
block_bound(const FlakeChunk *chunk, const char *field)
{
	const FlakeZone *whole = &chunk->info.zone;
	FlakeBound bound = {0};

	if (whole->kind == FLAKE_BYTES)
		bound.bytes = (FlakeString){field + 1, Min((uint8) field[0], chunk->bound_width - 1)};
	else if (whole->kind == FLAKE_FLOAT)
		bound.real = flake_bits_to_double((int64) flake_load64(field));
	else
		bound.integer = (int64) (whole->min.integer + flake_load_short(field, chunk->bound_width));
	return bound;
}

void
flake_chunk_block_zone(const FlakeChunk *chunk, int block, FlakeZone *zone)
{
	const char *entry = directory_entry(chunk, block);
	uint8 flags = (uint8) entry[FLAKE_BLOCK_FLAGS_AT];

	Assert(block >= 0 && block < flake_blocks_of(chunk->rows));
	*zone = chunk->info.zone;
	zone->has_nulls = (flags & FLAKE_HAS_NULLS) != 0;
	zone->has_values = (flags & FLAKE_HAS_VALUES) != 0;
	zone->has_bounds = zone->has_bounds && zone->has_values;
	zone->collation = 0;
	if (!zone->has_bounds || chunk->bound_width == 0)
		return;
	zone->max_is_prefix = (flags & FLAKE_MAX_IS_PREFIX) != 0;
	zone->min = block_bound(chunk, entry + FLAKE_BLOCK_BOUNDS_AT);
	zone->max = block_bound(chunk, entry + FLAKE_BLOCK_BOUNDS_AT + chunk->bound_width);
}

static inline Size
lane_width(const FlakeChunk *chunk)
{
	return chunk->info.zone.kind == FLAKE_BYTES ? sizeof(FlakeString) : sizeof(int64);
}

const FlakeSymbols *
flake_chunk_symbols(FlakeChunk *chunk)
{
	FlakeString table = chunk->sections[FLAKE_SECTION_SYMBOLS];

	if (chunk->symbols == NULL && table.data != NULL)
		chunk->symbols = flake_symbols_open(flake_cursor(chunk->identity, table), chunk->arena);
	return chunk->symbols;
}

/* Decodes a stream of values of the chunk's kind, and returns whether it is constant. */
static bool
decode_lanes(FlakeChunk *chunk, FlakeCursor *cursor, FlakePick pick, void *lanes, FlakeArena *arena)
{
	FlakeTextSource source = {flake_chunk_symbols(chunk), arena};

	switch (chunk->info.zone.kind)
	{
		case FLAKE_BYTES:
			return flake_texts_decode(cursor, pick, &source, lanes);
		case FLAKE_FLOAT:
			return flake_floats_decode(cursor, pick, lanes);
		default:
			return flake_integers_decode(cursor, pick, lanes);
	}
}

/* Returns the number of entries, and sets the cursor to their first stream. */
static uint32
open_dictionary(const FlakeChunk *chunk, FlakeCursor *cursor)
{
	*cursor = flake_cursor(chunk->identity, chunk->sections[FLAKE_SECTION_DICTIONARY]);
	return (uint32) flake_take_between(cursor, 1, FLAKE_MAX_DICTIONARY_ENTRIES);
}

static void
load_dictionary(FlakeChunk *chunk)
{
	FlakeCursor cursor;
	uint32 count = open_dictionary(chunk, &cursor);
	char *lanes = flake_arena_alloc(chunk->arena, count * lane_width(chunk));

	for (int block = 0; block < flake_blocks_of(count); block++)
		decode_lanes(chunk, &cursor, flake_pick_all(flake_rows_in_block(count, block)),
					 lanes + lane_width(chunk) * block * FLAKE_BATCH_ROWS, chunk->arena);
	chunk->numbers = (const int64 *) lanes;
	chunk->dictionary =
		(FlakeDictionary){flake_dictionary_id(), count, (const FlakeString *) lanes};
}

static bool
has_string_dictionary(const FlakeChunk *chunk)
{
	return chunk->info.zone.kind == FLAKE_BYTES &&
		   chunk->sections[FLAKE_SECTION_DICTIONARY].data != NULL;
}

const FlakeDictionary *
flake_chunk_dictionary(FlakeChunk *chunk)
{
	if (chunk->dictionary.count == 0)
		load_dictionary(chunk);
	return &chunk->dictionary;
}

/* Aligned, so that no 32-byte store straddles two cache lines. */
static inline void *
allocate_lanes(FlakeArena *arena, Size width, int count)
{
	return (void *) TYPEALIGN(32, flake_arena_alloc(arena, width * count + 32 - MAXIMUM_ALIGNOF));
}

static void
decode_all_null(FlakeChunk *chunk, int count, FlakeVector *vector, FlakeArena *arena)
{
	void *lanes = flake_arena_zeroed(arena, lane_width(chunk) * count);

	if (has_string_dictionary(chunk))
		vector->dictionary = flake_chunk_dictionary(chunk);
	else if (vector->kind == FLAKE_BYTES)
		for (int index = 0; index < count; index++)
			((FlakeString *) lanes)[index] = flake_empty_string;
	vector->lanes = lanes;
	vector->nulls = memset(flake_arena_alloc(arena, count), true, count);
	vector->constant = true;
}

bool
flake_decode_row_scales(FlakeCursor *cursor, FlakePick pick, FlakeVector *vector, FlakeArena *arena)
{
	uint32 wide[FLAKE_BATCH_ROWS];
	uint8 *scales = flake_arena_array(arena, uint8, pick.count);
	bool constant = flake_codes_decode(cursor, pick, vector->scale + 1, wide);

	for (int index = 0; index < pick.count; index++)
		scales[index] = (uint8) wide[index];
	vector->display_scales = scales;
	return constant;
}

static bool
look_up_numbers(FlakeChunk *chunk, FlakeCursor *cursor, FlakePick pick, int64 *restrict values)
{
	uint32 codes[FLAKE_BATCH_ROWS];
	bool constant = flake_codes_decode(cursor, pick, flake_chunk_dictionary(chunk)->count, codes);
	const int64 *numbers = chunk->numbers;

#pragma GCC unroll 8
	for (int index = 0; index < pick.count; index++)
		values[index] = numbers[codes[index]];
	return constant;
}

/* Entries are decoded one by one until that has cost half as much as decoding them all. */
static bool
wants_lone_entries(FlakeChunk *chunk, FlakePick pick)
{
	FlakeCursor cursor;

	if (chunk->dictionary.count > 0)
		return false;
	chunk->lone_entries += pick.count;
	return chunk->lone_entries * chunk->lone_entry_cost * 2 <= open_dictionary(chunk, &cursor);
}

static bool
look_up_lone_entries(FlakeChunk *chunk, FlakeCursor *cursor, FlakePick pick, FlakeString *strings,
					 FlakeArena *arena)
{
	FlakeCursor stream;
	uint32 entries = open_dictionary(chunk, &stream);
	uint32 codes[FLAKE_BATCH_ROWS];
	bool constant = flake_codes_decode(cursor, pick, entries, codes);

	if (chunk->entry_streams == NULL)
	{
		FlakeCursor *streams =
			flake_arena_array(chunk->arena, FlakeCursor, flake_blocks_of(entries));

		for (int block = 0; block < flake_blocks_of(entries); block++)
		{
			streams[block] = stream;
			flake_texts_skip(&stream, flake_rows_in_block(entries, block),
							 flake_chunk_symbols(chunk));
		}
		chunk->entry_streams = streams;
	}
	for (int index = 0; index < pick.count; index++)
	{
		int block = (int) (codes[index] / FLAKE_BATCH_ROWS);
		FlakePosition position = codes[index] % FLAKE_BATCH_ROWS;

		stream = chunk->entry_streams[block];
		decode_lanes(chunk, &stream, (FlakePick){flake_rows_in_block(entries, block), 1, &position},
					 &strings[index], arena);
	}
	return constant;
}

static bool
decode_values(FlakeChunk *chunk, FlakeCursor *cursor, FlakePick pick, FlakeVector *vector,
			  FlakeArena *arena)
{
	bool coded = flake_take_encoding_if(cursor, FLAKE_ENCODING_DICTIONARY);
	bool keep_codes = coded && vector->kind == FLAKE_BYTES && !wants_lone_entries(chunk, pick);
	void *lanes =
		allocate_lanes(arena, keep_codes ? sizeof(uint32) : lane_width(chunk), pick.count);

	vector->lanes = lanes;
	if (!coded)
		return decode_lanes(chunk, cursor, pick, lanes, arena);
	if (vector->kind != FLAKE_BYTES)
		return look_up_numbers(chunk, cursor, pick, lanes);
	if (!keep_codes)
		return look_up_lone_entries(chunk, cursor, pick, lanes, arena);
	vector->dictionary = flake_chunk_dictionary(chunk);
	return flake_codes_decode(cursor, pick, vector->dictionary->count, lanes);
}

FlakeOpenBlock
flake_chunk_open_block(const FlakeChunk *chunk, int block, const char *bytes)
{
	uint32 length = block_start(chunk, block + 1) - block_start(chunk, block);

	if (flake_load32(directory_entry(chunk, block) + FLAKE_BLOCK_CHECKSUM_AT) !=
		flake_checksum(chunk->identity, chunk->info.column_id, FLAKE_PART_BLOCKS + block, bytes,
					   length))
		flake_damaged(chunk->identity, psprintf("a wrong checksum in block %d of column %u", block,
												chunk->info.column_id));
	return (FlakeOpenBlock){.cursor = flake_cursor(chunk->identity, (FlakeString){bytes, length}),
							.rows = flake_rows_in_block(chunk->rows, block),
							.flags = (uint8) directory_entry(chunk, block)[FLAKE_BLOCK_FLAGS_AT],
							.kind = chunk->info.zone.kind,
							.scale = chunk->info.zone.scale};
}

FlakeVector
flake_chunk_pick(FlakeChunk *chunk, int block, const char *bytes, FlakePick pick, FlakeArena *arena)
{
	FlakeOpenBlock open = flake_chunk_open_block(chunk, block, bytes);
	FlakeVector vector = {.kind = open.kind, .scale = open.scale};
	int count = pick.count;
	FlakeCursor cursor = open.cursor;
	uint8 flags = open.flags;

	pick.rows = open.rows;
	if (count == 0 || !(flags & FLAKE_HAS_VALUES))
	{
		decode_all_null(chunk, count, &vector, arena);
		return vector;
	}
	Assert(flake_pick_span(pick).count <= pick.rows);
	if (flake_pick_span(pick).count == count)
		pick.positions = NULL;

	vector.constant = !(flags & FLAKE_HAS_NULLS);
	if (flags & FLAKE_HAS_NULLS)
	{
		bool *nulls = flake_arena_array(arena, bool, count);

		flake_unpack_flags(flake_take_bytes(&cursor, flake_packed_bytes(pick.rows, 1)), pick,
						   nulls);
		vector.nulls = memchr(nulls, true, count) ? nulls : NULL;
	}
	if (flags & FLAKE_HAS_ROW_SCALES)
		vector.constant &= flake_decode_row_scales(&cursor, pick, &vector, arena);
	vector.constant &= decode_values(chunk, &cursor, pick, &vector, arena);
	return vector;
}

FlakeVector
flake_chunk_decode(FlakeChunk *chunk, int block, const char *bytes, const FlakePosition *positions,
				   int count, FlakeArena *arena)
{
	return flake_chunk_pick(chunk, block, bytes,
							(FlakePick){.count = count, .positions = positions}, arena);
}
