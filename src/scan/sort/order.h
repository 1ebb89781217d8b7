/*
 * Finds the order of rows that are in memory.
 */
#ifndef FLAKE_ORDER_H
#define FLAKE_ORDER_H

#include "src/scan/sort/key.h"

/* How many of the first rows are of use. */
typedef struct FlakeSortLimit
{
	uint64 rows;	/* at least 1, or FLAKE_NO_LIMIT */
	bool with_ties; /* and so are those that equal the last of them */
} FlakeSortLimit;

#define FLAKE_NO_LIMIT PG_UINT64_MAX

/* A column for up to a batch of rows. The bytes of strings other than numerics outlast "arena". */
typedef FlakeVector (*FlakeRowGatherer)(void *state, int column, const uint32 *rows, int count,
										FlakeArena *arena);

/*
 * The numbers of the rows that are of use, in order and in "arena". "count" is changed from all
 * rows to those. Equal rows keep their order.
 */
extern uint32 *flake_order_rows(FlakeSortKeys keys, FlakeSortLimit limit, FlakeRowGatherer gather,
								void *state, uint32 *count, FlakeArena *arena);

/* About the most memory that it takes for each row, if those are so wide. */
extern Size flake_order_row_bytes(FlakeSortKeys keys, Size width);

#endif
