/*
 * The keys in the rows of a table of groups. Rows of a batch are stored and compared a key at a
 * time, so each loop knows its type, and its cache misses overlap.
 */
#ifndef FLAKE_GROUP_KEYS_H
#define FLAKE_GROUP_KEYS_H

#include "src/scan/aggregate/group_table.h"

typedef struct FlakeGroupKeys FlakeGroupKeys;

/* Some rows of the batch at hand. Row r has the group groups[r]. */
typedef struct FlakeKeyRows
{
	const FlakeGroup *groups;
	const FlakePosition *positions;
	int count;
} FlakeKeyRows;

/* Sets "bytes" to what the head and the keys take of a row. */
extern FlakeGroupKeys *flake_group_keys_create(const FlakeGroupKey *specs, int count, bool hashes,
											   int *bytes);

extern bool flake_group_keys_start_with_integer(const FlakeGroupKeys *keys);

/* When the memory that was given to flake_group_keys_store() is reset. */
extern void flake_group_keys_forget_strings(FlakeGroupKeys *keys);

/* Makes this the batch at hand. */
extern void flake_group_keys_take(FlakeGroupKeys *keys, const FlakeVector *vectors, int count,
								  FlakeArena *arena);

extern uint64 *flake_group_keys_hash(FlakeGroupKeys *keys);

/* Into rows of zeros. Long strings go to "strings". */
extern void flake_group_keys_store(FlakeGroupKeys *keys, FlakeKeyRows rows, FlakeArena *strings);

/* Sets differs[r] for each row r whose group has other keys, and returns whether there is one. */
extern bool flake_group_keys_compare(FlakeGroupKeys *keys, FlakeKeyRows rows, bool prefetch,
									 bool *differs);

extern bool flake_group_keys_match(FlakeGroupKeys *keys, FlakeGroup group, int row);

/* As flake_group_table_key(). */
extern FlakeVector flake_group_keys_load(const FlakeGroupKeys *keys, int index, FlakeRows rows);

#endif
