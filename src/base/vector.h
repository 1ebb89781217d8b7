/*
 * Vectors: the values of one column or expression for the rows of a batch.
 *
 * Every SQL type maps to one of four physical kinds, so a loop is written once for each kind and
 * not for each type. Vectors are dense. A filter yields a selection, an ascending list of row
 * positions, and later vectors are decoded or gathered through it; no loop sees an excluded row.
 */
#ifndef FLAKE_VECTOR_H
#define FLAKE_VECTOR_H

#include "src/base/arena.h"
#include "src/base/compat.h"
#include "src/base/unaligned.h"

/* The most rows in a batch, and the rows in each block of a partition but the last. */
#define FLAKE_BATCH_ROWS 2048

/* A partition has at most 64 blocks, so a set of blocks is one word. */
#define FLAKE_PARTITION_BLOCKS 64
#define FLAKE_PARTITION_ROWS (FLAKE_PARTITION_BLOCKS * FLAKE_BATCH_ROWS)

/* The numbers are stored on disk. */
typedef enum FlakeKind
{
	FLAKE_INT = 1,	   /* any pass-by-value type but the floats, sign-extended from its length */
	FLAKE_FLOAT = 2,   /* float8, and float4 widened */
	FLAKE_DECIMAL = 3, /* numeric as an integer times 10^-scale; never PG_INT64_MIN */
	FLAKE_BYTES = 4	   /* any pass-by-reference type, detoasted and without its varlena header */
} FlakeKind;

/* A view of bytes at any alignment. FLAKE_PADDING bytes after them are readable. */
typedef struct FlakeString
{
	const char *data;
	uint32 length;
} FlakeString;

/* A range of integers, both ends included. */
typedef struct FlakeBounds
{
	int64 low;
	int64 high;
} FlakeBounds;

/*
 * How a SQL type is represented. numeric has kind FLAKE_DECIMAL, but each of its vectors is
 * FLAKE_BYTES when it holds NaN, an infinity or a value too long for a scaled integer.
 */
typedef struct FlakeType
{
	Oid oid; /* of a domain's base type */
	int16 length;
	FlakeKind kind;
} FlakeType;

typedef struct FlakeDictionary
{
	uint64 id; /* from flake_dictionary_id(): equal ids mean equal entries */
	uint32 count;
	const FlakeString *entries;
} FlakeDictionary;

/*
 * A vector does not own its memory or know its length, and is never changed once made. The lane
 * of a NULL row holds some valid value: any number, a readable string, a code below the count.
 */
typedef struct FlakeVector
{
	FlakeKind kind;
	bool constant;	   /* a hint that all rows are the same; all lanes are filled anyway */
	uint8 scale;	   /* FLAKE_DECIMAL */
	const bool *nulls; /* or NULL when no row is NULL */

	/* FLAKE_DECIMAL: the digits that each row prints, at most "scale"; NULL if all print that. */
	const uint8 *display_scales;

	/* FLAKE_BYTES: if set, the lanes are "codes" into it and not "strings". */
	const FlakeDictionary *dictionary;

	union
	{
		const void *lanes;
		const int64 *ints; /* FLAKE_INT and FLAKE_DECIMAL; a boolean is 0 or 1 */
		const double *floats;
		const FlakeString *strings;
		const uint32 *codes;
	};
} FlakeVector;

/* Ascending positions of rows. NULL stands for the first "count" rows, wherever one is passed. */
typedef uint16 FlakePosition;

/* A readable string of no bytes, for the lanes of NULL rows. */
extern const FlakeString flake_empty_string;

extern FlakeType flake_type(Oid type_oid);

/* The same for a column that is not dropped, mostly without a look at the catalog. */
struct FormData_pg_attribute;
extern FlakeType flake_attribute_type(const struct FormData_pg_attribute *attribute);

/* Does the type sort, by default, as the numbers in its vectors and zones do? */
extern bool flake_has_numeric_order(Oid type);

extern uint64 flake_dictionary_id(void);

static inline bool
flake_vector_is_null(const FlakeVector *vector, int row)
{
	return vector->nulls != NULL && vector->nulls[row];
}

static inline FlakeString
flake_vector_string(const FlakeVector *vector, int row)
{
	return vector->dictionary ? vector->dictionary->entries[vector->codes[row]]
							  : vector->strings[row];
}

static inline int
flake_vector_display_scale(const FlakeVector *vector, int row)
{
	return vector->display_scales ? vector->display_scales[row] : vector->scale;
}

/* Byte order, a prefix first. */
static inline int
flake_string_compare(FlakeString left, FlakeString right)
{
	int order = memcmp(left.data, right.data, Min(left.length, right.length));

	return order != 0 ? order : (left.length > right.length) - (left.length < right.length);
}

/* Up to 16 bytes need no call. Both strings must be followed by padding. */
static inline bool
flake_bytes_equal(const char *left, const char *right, Size length)
{
	uint64 first = flake_load64(left) ^ flake_load64(right);
	Size last = length - sizeof(uint64);

	if (length <= sizeof(uint64))
		return flake_load_short((const char *) &first, (uint32) length) == 0;
	if (length > 2 * sizeof(uint64))
		return first == 0 && memcmp(left, right, length) == 0;
	return (first | (flake_load64(left + last) ^ flake_load64(right + last))) == 0;
}

static inline bool
flake_string_equal(FlakeString left, FlakeString right)
{
	return left.length == right.length && flake_bytes_equal(left.data, right.data, left.length);
}

static inline FlakeString
flake_string_copy(FlakeString string, FlakeArena *arena)
{
	string.data = memcpy(flake_arena_alloc(arena, string.length), string.data, string.length);
	return string;
}

/* Without the trailing blanks that char(n) ignores. */
static inline FlakeString
flake_string_unpadded(FlakeString string)
{
	const uint64 blanks = UINT64CONST(0x2020202020202020);

	for (; string.length >= sizeof(uint64); string.length -= sizeof(uint64))
	{
		uint64 others = flake_load64(string.data + string.length - sizeof(uint64)) ^ blanks;

		if (others != 0)
		{
			string.length -= __builtin_clzll(others) / BITS_PER_BYTE;
			return string;
		}
	}
	while (string.length > 0 && string.data[string.length - 1] == ' ')
		string.length--;
	return string;
}

/* The functions below allocate their results in "arena", and may share memory with their input. */

/* The rows at "positions". */
extern FlakeVector flake_vector_gather(const FlakeVector *vector, const FlakePosition *positions,
									   int count, FlakeArena *arena);

/* The rows from "first" on. */
extern FlakeVector flake_vector_slice(const FlakeVector *vector, int first);

/* "count" copies of one row, marked constant. */
extern FlakeVector flake_vector_repeat(const FlakeVector *vector, int row, int count,
									   FlakeArena *arena);

/* The same values without a dictionary. */
extern FlakeVector flake_vector_flatten(const FlakeVector *vector, int count, FlakeArena *arena);

#endif
