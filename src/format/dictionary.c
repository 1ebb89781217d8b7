/*
 * Finding the distinct values of a column, with a hash table that the column's sketch has sized.
 */
#include "postgres.h"

#include "port/pg_bitutils.h"

#include "src/base/cpu.h"
#include "src/format/dictionary.h"
#include "src/format/integers.h"
#include "src/format/sketch.h"

/* A sparse table has few collisions, and so few mispredicted branches. */
#define MIN_SLOTS 1024

/* Values made to collide must not cost quadratic time. */
#define MAX_COLLISIONS_PER_ROW 8
#define ROWS_PER_QUICK_COLLISION 4

typedef struct Table
{
	uint32 *slots; /* a code + 1, or 0 */
	int slot_bits;
	uint64 *keys;		  /* of each entry */
	FlakeString *strings; /* of each entry */
	uint32 limit;
} Table;

static FLAKE_INLINE bool
same_bytes(FlakeString left, FlakeString right)
{
	uint64 difference = 0;
	uint32 at = 0;

	if (left.length != right.length)
		return false;
	for (; at + 8 < left.length; at += 8)
		difference |= flake_load64(left.data + at) ^ flake_load64(right.data + at);
	return (difference | (flake_load_short(left.data + at, left.length - at) ^
						  flake_load_short(right.data + at, left.length - at))) == 0;
}

/* Tells most short strings apart. Collisions only cost time, which is bounded. */
static FLAKE_INLINE uint64
quick_key(FlakeString string)
{
	uint64 last = string.length > 8 ? flake_load64(string.data + string.length - 8) : 0;

	return ((flake_load_short(string.data, Min(string.length, 8)) + string.length) *
				FLAKE_HASH_FIRST +
			last) *
		   FLAKE_HASH_SECOND;
}

/* "keys" is NULL for quick keys. */
static FLAKE_INLINE bool
assign_codes(Table table, const uint64 *keys, const FlakeTexts *texts, const bool *nulls,
			 uint32 rows, FlakeCoding *coding)
{
	int64 collisions_left =
		keys != NULL ? (int64) rows * MAX_COLLISIONS_PER_ROW : rows / ROWS_PER_QUICK_COLLISION;
	uint16 *codes = coding->codes;
	uint32 code = 0;

	for (uint32 row = 0; row < rows; codes[row++] = (uint16) code)
	{
		uint64 key;
		Size slot;

		if (nulls != NULL && nulls[row])
			continue;
		key = keys != NULL ? keys[row] : quick_key(flake_text_at(*texts, row));
		slot = (texts ? key : flake_sketch_hash_int(key)) >> (64 - table.slot_bits);
		while (likely(table.slots[slot] != 0))
		{
			code = table.slots[slot] - 1;
			if (likely(table.keys[code] == key) &&
				(texts == NULL || same_bytes(table.strings[code], flake_text_at(*texts, row))))
				break;
			if (--collisions_left < 0)
				return false;
			slot = (slot + 1) & (((Size) 1 << table.slot_bits) - 1);
		}
		if (likely(table.slots[slot] != 0))
			continue;
		if (coding->entries == table.limit)
			return false;
		code = coding->entries++;
		table.slots[slot] = code + 1;
		table.keys[code] = key;
		if (texts != NULL)
			table.strings[code] = flake_text_at(*texts, row);
		coding->first_rows[code] = row;
	}
	return true;
}

bool
flake_coding_build(const uint64 *keys, const FlakeTexts *texts, const bool *nulls, uint32 rows,
				   double expected, FlakeCoding *coding, FlakeArena *arena)
{
	Table table = {.limit = (uint32) Min(expected * 1.5 + 16, FLAKE_MAX_DICTIONARY_ENTRIES)};

	table.slot_bits = (int) pg_ceil_log2_32(Max(2 * table.limit, Min(rows, MIN_SLOTS)));
	table.slots = flake_arena_zeroed(arena, sizeof(uint32) << table.slot_bits);
	table.keys = flake_arena_array(arena, uint64, table.limit);
	coding->entries = 0;
	coding->first_rows = flake_arena_array(arena, uint32, table.limit);
	coding->codes = flake_arena_array(arena, uint16, rows);
	if (texts == NULL)
		return assign_codes(table, keys, NULL, nulls, rows, coding);
	table.strings = flake_arena_array(arena, FlakeString, table.limit);
	if (keys == NULL)
		return assign_codes(table, NULL, texts, nulls, rows, coding);
	return assign_codes(table, keys, texts, nulls, rows, coding);
}

void
flake_coding_encode(const uint16 *codes, int count, FlakeOutput *buffer)
{
	int64 wide[FLAKE_BATCH_ROWS];

	for (int row = 0; row < count; row++)
		wide[row] = codes[row];
	flake_put_encoding(buffer, FLAKE_ENCODING_DICTIONARY);
	flake_integers_encode(wide, count, buffer);
}
