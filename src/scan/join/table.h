/*
 * Build rows in memory, and the indexes by which they are found.
 *
 * An index turns a row's keys into one word. Integer keys are packed into it by their ranges, if
 * they fit, and then equal words mean equal keys. Other keys give their hash.
 */
#ifndef FLAKE_JOIN_TABLE_H
#define FLAKE_JOIN_TABLE_H

#include "src/scan/join/directory.h"
#include "src/scan/join/packing.h"

/* A null-aware join has all three. */
typedef enum FlakeJoinLookup
{
	FLAKE_BY_ALL_KEYS,
	FLAKE_AMONG_NULL_ROWS, /* by the strict keys, among the rows with a NULL in another */
	FLAKE_BY_STRICT_KEYS,
	FLAKE_JOIN_LOOKUPS
} FlakeJoinLookup;

typedef struct FlakeJoinIndex
{
	int key_count;
	bool is_exact; /* in those keys */
	FlakeDirectory directory;

	/*
	 * NULL if the directory has each word's row, or one that does as well as any other. Otherwise
	 * it has a place in this: the number of the word's rows, followed by them in order.
	 */
	uint32 *members;

	struct FlakeEntryCache *entries; /* for lookup.c */
} FlakeJoinIndex;

typedef struct FlakeJoinTable
{
	FlakeStage *stage;
	FlakeJoinKeys *keys;
	MemoryContext context;
	FlakeRowStore *rows;
	FlakeArena *scratch;
	FlakeKeyRange *ranges;
	bool has_null_rows; /* in a key that is not strict */

	FlakeJoinIndex *indexes[FLAKE_JOIN_LOOKUPS];
	bool *marks; /* for each row, if the join marks them */
} FlakeJoinTable;

extern FlakeJoinTable *flake_join_table_create(FlakeStage *stage, FlakeJoinKeys *keys,
											   MemoryContext parent);
extern void flake_join_table_free(FlakeJoinTable *table);

extern void flake_join_table_append(FlakeJoinTable *table, const FlakeVector *columns, int count);

/* With the indexes, also while they are yet to be made. */
extern Size flake_join_table_memory(const FlakeJoinTable *table);

/* After the last row. */
extern void flake_join_table_finish(FlakeJoinTable *table);

/* Up to a batch of the rows from "first" on. Returns how many, with all their columns. */
extern int flake_join_table_read(const FlakeJoinTable *table, uint32 first,
								 const FlakeVector **columns, FlakeArena *arena);

/* Makes it when it is first asked for. */
extern FlakeJoinIndex *flake_join_table_index(FlakeJoinTable *table, FlakeJoinLookup lookup);

/* Those of the rows with these keys, for the index's directory. */
extern uint64 *flake_join_words(FlakeJoinTable *table, const FlakeJoinIndex *index,
								FlakeJoinSide side, const FlakeVector *keys, int count,
								FlakeArena *arena);

static inline uint32
flake_join_table_count(const FlakeJoinTable *table)
{
	return flake_row_store_count(table->rows);
}

#endif
