/*
 * Appending strings to a row store. While a column has few distinct ones it holds codes, so that
 * expressions and grouping further up still work on each string only once.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "src/scan/memory/row_store_layout.h"

#define FIRST_ENTRIES 8

/* Strings that come without a dictionary cost a lookup each, so they get less patience. */
#define MOST_ENTRIES 8192
#define MOST_PLAIN_ENTRIES 512
#define LONGEST_ENTRY 1024

/* And none, once so many have come that all differ. */
#define MOST_UNIQUE_ENTRIES 48

static uint32
first_slot(const FlakeMergedDictionary *merged, FlakeString string)
{
	const uint64 multiplier = UINT64CONST(0x9e3779b97f4a7c15);
	uint64 hash = string.length;
	uint32 done = 0;

	for (; string.length - done > sizeof(uint64); done += sizeof(uint64))
	{
		hash = (hash ^ flake_load64(string.data + done)) * multiplier;
		hash ^= hash >> 32;
	}
	hash = (hash ^ flake_load_short(string.data + done, string.length - done)) * multiplier;
	hash = (hash ^ hash >> 32) * multiplier;
	return (uint32) (hash >> 40) & (2 * merged->capacity - 1);
}

/* The slot with the string, or the empty one where it belongs. */
static inline uint16 *
find_slot(const FlakeMergedDictionary *merged, FlakeString string)
{
	uint32 slot = first_slot(merged, string);

	while (merged->slots[slot] != 0 &&
		   !flake_string_equal(merged->entries[merged->slots[slot] - 1], string))
		slot = (slot + 1) & (2 * merged->capacity - 1);
	return &merged->slots[slot];
}

static void
resize_dictionary(FlakeRowStore *store, FlakeMergedDictionary *merged, uint32 capacity)
{
	FlakeString *old = merged->entries;
	Size entry_bytes = sizeof(FlakeString) * capacity;
	Size slot_bytes = sizeof(uint16) * 2 * capacity;

	merged->entries = MemoryContextAlloc(store->context, entry_bytes + slot_bytes + FLAKE_PADDING);
	merged->dictionary.entries = merged->entries;
	merged->slots = memset(merged->entries + capacity, 0, slot_bytes);
	merged->capacity = capacity;
	if (old == NULL)
		return;
	for (uint32 code = 0; code < merged->dictionary.count; code++)
	{
		merged->entries[code] = old[code];
		*find_slot(merged, old[code]) = (uint16) (code + 1);
	}
	pfree(old);
}

/* The string's code plus 1, or 0 if the dictionary cannot take it. */
static uint16
merge_string(FlakeRowStore *store, FlakeMergedDictionary *merged, FlakeString string)
{
	uint32 count = merged->dictionary.count;
	uint16 *slot;

	if (string.length > LONGEST_ENTRY)
		return 0;
	slot = find_slot(merged, string);
	if (*slot != 0 || count >= merged->most_entries)
		return *slot;
	if (count == merged->capacity)
	{
		resize_dictionary(store, merged, 2 * count);
		slot = find_slot(merged, string);
	}
	merged->entries[count] = (FlakeString){flake_store_string(store, string), string.length};
	merged->dictionary.count++;
	merged->dictionary.id = flake_dictionary_id();
	return *slot = (uint16) (count + 1);
}

static void
start_dictionary(FlakeRowStore *store, FlakeStoredColumn *column)
{
	column->values = flake_stored_lanes_create(store, sizeof(uint16));
	column->merged = MemoryContextAllocZero(store->context, sizeof(FlakeMergedDictionary));
	column->merged->most_entries = MOST_PLAIN_ENTRIES;
	resize_dictionary(store, column->merged, FIRST_ENTRIES);
}

static uint16 *
source_codes(FlakeRowStore *store, FlakeMergedDictionary *merged, const FlakeDictionary *source)
{
	if (merged->source_id == source->id)
		return merged->source_codes;
	if (source->count > merged->source_capacity)
	{
		if (merged->source_codes != NULL)
			pfree(merged->source_codes);
		merged->source_codes = MemoryContextAlloc(store->context, sizeof(uint16) * source->count);
		merged->source_capacity = source->count;
	}
	merged->source_id = source->id;
	merged->most_entries = MOST_ENTRIES;
	return memset(merged->source_codes, 0, sizeof(uint16) * source->count);
}

/* False if the dictionary overflows. The lanes of NULL rows never become entries. */
static bool
store_codes(FlakeRowStore *store, FlakeStoredColumn *column, const FlakeVector *vector,
			const FlakePosition *positions, int count)
{
	uint16 *restrict to = (uint16 *) flake_stored_lane(&column->values, store->count);
	const FlakeDictionary *source = vector->dictionary;
	const uint32 *codes = vector->codes;
	uint16 *known = NULL;

	if (source != NULL && source->count <= MOST_ENTRIES)
		known = source_codes(store, column->merged, source);
	for (int i = 0; i < count; i++)
	{
		int row = flake_position_at(positions, i);
		uint16 code = known ? known[codes[row]] : 0;

		if (code == 0 && !flake_vector_is_null(vector, row))
		{
			code = merge_string(store, column->merged, flake_vector_string(vector, row));
			if (code == 0 ||
				(source == NULL && code > MOST_UNIQUE_ENTRIES && code == store->count + i + 1))
				return false;
			if (known != NULL)
				known[codes[row]] = code;
		}
		to[i] = code - (code != 0);
	}
	return true;
}

static void
give_up_codes(FlakeRowStore *store, FlakeStoredColumn *column)
{
	FlakeMergedDictionary *merged = column->merged;
	FlakeStoredLanes strings = flake_stored_lanes_create(store, sizeof(char *));

	if (merged->dictionary.count == 0)
		merge_string(store, merged, flake_empty_string);
	for (uint32 row = 0; row < store->count; row++)
	{
		uint16 code = *(uint16 *) flake_stored_lane(&column->values, row);

		if (row % FLAKE_SEGMENT_ROWS == 0)
			CHECK_FOR_INTERRUPTS();
		*(const char **) flake_stored_lane(&strings, row) = merged->entries[code].data;
	}
	flake_stored_lanes_replace(&column->values, strings);
	if (merged->source_codes != NULL)
		pfree(merged->source_codes);
	pfree(merged->entries);
	pfree(merged);
	column->merged = NULL;
	column->form = FLAKE_STORED_STRINGS;
	column->has_many_strings = true;
}

void
flake_store_strings(FlakeRowStore *store, FlakeStoredColumn *column, const FlakeVector *vector,
					const FlakePosition *positions, int count)
{
	const char **to;

	if (column->form == FLAKE_STORED_CODES)
	{
		if (column->merged == NULL)
			start_dictionary(store, column);
		if (store_codes(store, column, vector, positions, count))
			return;
		give_up_codes(store, column);
	}
	if (column->values.segments == NULL)
		column->values = flake_stored_lanes_create(store, sizeof(char *));
	to = (const char **) flake_stored_lane(&column->values, store->count);
	for (int i = 0; i < count; i++)
	{
		int row = flake_position_at(positions, i);
		bool is_null = flake_vector_is_null(vector, row);

		to[i] = flake_store_string(store,
								   is_null ? flake_empty_string : flake_vector_string(vector, row));
	}
}
