/*
 * Finding the distinct values of a column.
 */
#ifndef FLAKE_DICTIONARY_H
#define FLAKE_DICTIONARY_H

#include "src/format/texts.h"

/* Entries are numbered in the order in which they first appear. */
typedef struct FlakeCoding
{
	uint32 entries;
	uint32 *first_rows; /* of each entry */
	uint16 *codes;		/* of each row; a NULL row repeats a neighbour's */
} FlakeCoding;

/*
 * "keys" are the values themselves, or with "texts" their hashes, which a few short strings can do
 * without. "nulls" may be NULL. Gives up and returns false if there are far more than "expected"
 * entries, or more than a dictionary can hold.
 */
extern bool flake_coding_build(const uint64 *keys, const FlakeTexts *texts, const bool *nulls,
							   uint32 rows, double expected, FlakeCoding *coding,
							   FlakeArena *arena);

/* Writes the codes of one block as its stream of values. */
extern void flake_coding_encode(const uint16 *codes, int count, FlakeOutput *buffer);

#endif
