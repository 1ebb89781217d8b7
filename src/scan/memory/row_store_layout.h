/*
 * The inside of a row store. Each column has up to three arrays of lanes, cut into segments so that
 * growing copies nothing; only the first segment starts small and doubles.
 */
#ifndef FLAKE_ROW_STORE_LAYOUT_H
#define FLAKE_ROW_STORE_LAYOUT_H

#include "src/scan/memory/row_store.h"

#define FLAKE_SEGMENT_SHIFT 14
#define FLAKE_SEGMENT_ROWS ((uint32) 1 << FLAKE_SEGMENT_SHIFT)

/* A stored string follows a byte with its length, or this byte and before it 32 bits of length. */
#define FLAKE_LONG_STRING PG_UINT8_MAX

typedef struct FlakeStoredLanes
{
	char **segments; /* NULL while the lanes are not needed */
	Size width;
} FlakeStoredLanes;

typedef enum FlakeStoredForm
{
	FLAKE_STORED_NUMBERS, /* as narrow as the type and the values allow */
	FLAKE_STORED_CODES,	  /* 16 bits, into the column's dictionary */
	FLAKE_STORED_STRINGS  /* pointers to stored strings */
} FlakeStoredForm;

/* The distinct strings of a column, whatever dictionaries they came with. */
typedef struct FlakeMergedDictionary
{
	FlakeDictionary dictionary;
	FlakeString *entries;
	uint32 capacity;
	uint32 most_entries;
	uint16 *slots; /* twice the capacity; a code plus 1, or 0 */

	/* For each entry of the dictionary that came last, its code plus 1, or 0 if not looked up. */
	uint64 source_id;
	uint16 *source_codes;
	uint32 source_capacity;
} FlakeMergedDictionary;

typedef struct FlakeStoredColumn
{
	FlakeType type;
	FlakeStoredForm form;
	bool has_many_strings; /* outlives a reset, so that coding is not tried over and over */
	bool has_scale;		   /* a decimal has been stored that is not NULL */
	uint8 scale;
	FlakeStoredLanes values;
	FlakeStoredLanes nulls;
	FlakeStoredLanes display_scales;
	FlakeMergedDictionary *merged;
} FlakeStoredColumn;

struct FlakeRowStore
{
	MemoryContext context; /* of the rows; made by the first append */
	uint32 count;
	uint32 capacity;
	char *next; /* the free part of the latest slab */
	char *end;
	Size untouched; /* allocated only to align huge pages */
	int column_count;
	FlakeStoredColumn columns[FLEXIBLE_ARRAY_MEMBER];
};

static inline char *
flake_stored_lane(const FlakeStoredLanes *lanes, uint32 row)
{
	return lanes->segments[row >> FLAKE_SEGMENT_SHIFT] +
		   (row & (FLAKE_SEGMENT_ROWS - 1)) * lanes->width;
}

/* Lanes for the store's capacity. */
extern FlakeStoredLanes flake_stored_lanes_create(FlakeRowStore *store, Size width);

/* The same with one byte, which is "value" for the rows so far. */
extern FlakeStoredLanes flake_stored_bytes_create(FlakeRowStore *store, uint8 value);

/* Frees what can be freed of the old lanes. */
extern void flake_stored_lanes_replace(FlakeStoredLanes *lanes, FlakeStoredLanes replacement);

/* At least "bytes" more at store->next. */
extern void flake_row_store_add_slab(FlakeRowStore *store, Size bytes);

/* These write the lanes after the store's last row, all of which lie in one segment. */
extern void flake_store_integers(FlakeRowStore *store, FlakeStoredColumn *column,
								 const FlakeVector *vector, const FlakePosition *positions,
								 int count);
extern void flake_store_numerics(FlakeRowStore *store, FlakeStoredColumn *column,
								 const FlakeVector *vector, const FlakePosition *positions,
								 int count);
extern void flake_store_strings(FlakeRowStore *store, FlakeStoredColumn *column,
								const FlakeVector *vector, const FlakePosition *positions,
								int count);

static inline int
flake_position_at(const FlakePosition *positions, int index)
{
	return positions ? positions[index] : index;
}

static inline const char *
flake_store_string(FlakeRowStore *store, FlakeString string)
{
	Size header = string.length < FLAKE_LONG_STRING ? 1 : 1 + sizeof(uint32);
	Size short_bytes = 2 * sizeof(uint64);
	char *data;

	if (unlikely(header + string.length + short_bytes > (Size) (store->end - store->next)))
		flake_row_store_add_slab(store, header + string.length + short_bytes);
	data = store->next + header;
	if (header > 1)
		memcpy(store->next, &string.length, sizeof(uint32));
	data[-1] = (char) Min(string.length, FLAKE_LONG_STRING);
	if (string.length <= short_bytes)
		memcpy(data, string.data, short_bytes);
	else
		memcpy(data, string.data, string.length);
	store->next = data + string.length;
	return data;
}

#endif
