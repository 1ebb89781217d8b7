/*
 * Finds the order of rows that are in memory.
 */
#ifndef FLAKE_ORDER_H
#define FLAKE_ORDER_H

#include "src/scan/sort/key.h"

/* How many of the first rows are of use. */
typedef struct FlakeSortLimit
{
	uint64 rows;	/* at least 1, or FLAKE_ALL_ROWS */
	bool with_ties; /* and so are those that equal the last of them */
} FlakeSortLimit;

#define FLAKE_ALL_ROWS PG_UINT64_MAX
#define FLAKE_NO_LIMIT ((FlakeSortLimit){FLAKE_ALL_ROWS, false})

/* A column for up to a batch of rows. The bytes of strings other than numerics outlast "arena". */
typedef FlakeVector (*FlakeRowGatherer)(const void *state, int column, const uint32 *rows,
										int count, FlakeArena *arena);

/* The one whose state is a FlakeRowStore. */
extern FlakeVector flake_gather_stored(const void *store, int column, const uint32 *rows, int count,
									   FlakeArena *arena);

/* Keeps a little memory from one sort to the next. */
typedef struct FlakeOrderer FlakeOrderer;

extern FlakeOrderer *flake_orderer_create(FlakeSortKeys keys, FlakeRowGatherer gather);
extern void flake_orderer_free(FlakeOrderer *orderer);

/* Puts those of "rows" that are of use first and in order, and returns their number. It is stable.
 */
extern uint32 flake_order_rows(FlakeOrderer *orderer, FlakeSortLimit limit, const void *state,
							   uint32 *rows, uint32 count);

/* About the most memory that it takes for each row, if those are so wide. */
extern Size flake_order_row_bytes(FlakeSortKeys keys, Size width);

#endif
