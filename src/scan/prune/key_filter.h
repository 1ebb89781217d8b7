/*
 * A filter: a test that all words of a set pass, and few others.
 */
#ifndef FLAKE_KEY_FILTER_H
#define FLAKE_KEY_FILTER_H

#include "src/format/zone.h"
#include "src/scan/expr/equality.h"

/* No zone has longer bounds, and no partition's Bloom filter longer values. */
#define FLAKE_KEY_STRING_BYTES 64

typedef enum FlakeFilterForm
{
	FLAKE_FILTER_RANGE,
	FLAKE_FILTER_BITMAP, /* a word has the bit at its remainder by the number of bits */
	FLAKE_FILTER_BLOOM	 /* a word sets four bits in one element of "bits" */
} FlakeFilterForm;

typedef struct FlakeKeyFilter
{
	FlakeFilterForm form;
	int64 min; /* above "max" if the set is empty */
	int64 max;
	uint64 *bits;
	Size length; /* in elements: a power of two above 1 */

	/* If the set is small, its words in order, and perhaps its strings, cut and in byte order. */
	int value_count;
	const int64 *words;
	const FlakeString *strings;
} FlakeKeyFilter;

/* The element of a bitmap for the words from 64 times "number" on. */
static inline uint64 *
flake_bitmap_element(const FlakeKeyFilter *bitmap, int64 number)
{
	return &bitmap->bits[number & (bitmap->length - 1)];
}

/* To a bitmap that is long enough for their range, or to a Bloom filter. */
extern void flake_key_filter_insert(FlakeKeyFilter *filter, const int64 *words, Size count);

/*
 * The rows that pass, for which "positions" has room for count + 16. With "strict", those are only
 * rows that flake_key_filter_meets() would never rule out.
 */
extern int flake_key_filter_select(const FlakeKeyFilter *filter, const FlakeVector *words,
								   int count, bool strict, FlakePosition *positions);

/* May a key of the set be in a zone of a column? */
extern bool flake_key_filter_meets(const FlakeKeyFilter *filter, FlakeEquality equality,
								   const FlakeZone *zone);

#endif
