/*
 * A sort key, and comparisons of its values.
 */
#ifndef FLAKE_SORT_KEY_H
#define FLAKE_SORT_KEY_H

#include "nodes/parsenodes.h"
#include "port/pg_bswap.h"
#include "utils/sortsupport.h"

#include "src/base/vector.h"

typedef enum FlakeOrdering
{
	FLAKE_ORDER_SIGNED,
	FLAKE_ORDER_UNSIGNED,
	FLAKE_ORDER_FLOAT, /* -0 equals 0, and NaN is above all */
	FLAKE_ORDER_NUMERIC,
	FLAKE_ORDER_BYTES,
	FLAKE_ORDER_COLLATED,
	FLAKE_ORDER_OTHER /* only the operator class can tell */
} FlakeOrdering;

typedef struct FlakeSortKey
{
	int column;
	FlakeType type;
	FlakeOrdering ordering;
	bool padded;	   /* trailing blanks do not count */
	bool is_hash;	   /* it only brings equal clustered keys together */
	bool only_divides; /* a hash for a sorter's buckets, which follow the order of the later keys */
	bool descending;
	bool nulls_first;
	Oid collation;
	SortSupport support;
	FlakeArena *arena; /* for the Datums of one comparison */
} FlakeSortKey;

typedef struct FlakeSortKeys
{
	FlakeSortKey *keys;
	int count;
} FlakeSortKeys;

/* In the current memory context. The clause's tleSortGroupRef is the column, from 1. */
extern FlakeSortKey flake_sort_key(const SortGroupClause *clause, FlakeType type, Oid collation);

/* Negative if the left row comes first, with the key's direction and place for NULLs. */
extern int flake_key_compare(const FlakeSortKey *key, const FlakeVector *left, int left_row,
							 const FlakeVector *right, int right_row);

/*
 * A word for each row. Where two differ, the lower one's row comes first. For integers and floats
 * that are not NULL, equal words also mean equal values. NULL if the ordering has no such words.
 */
extern uint64 *flake_key_words(const FlakeSortKey *key, const FlakeVector *vector, int count,
							   FlakeArena *arena);

/* To be XORed with a word that sorts in ascending order. */
static inline uint64
flake_key_flip(const FlakeSortKey *key)
{
	return key->descending ? PG_UINT64_MAX : 0;
}

static inline FlakeString
flake_key_string(const FlakeSortKey *key, const FlakeVector *vector, int row)
{
	FlakeString string = flake_vector_string(vector, row);

	return key->padded ? flake_string_unpadded(string) : string;
}

/* The first eight bytes, filled up with zeros, as a number that sorts like them. */
static inline uint64
flake_leading_word(const char *bytes, uint32 length)
{
	return pg_bswap64(flake_load_short(bytes, Min(length, sizeof(uint64))));
}

#endif
