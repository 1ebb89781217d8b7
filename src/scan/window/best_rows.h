/*
 * A hash table that keeps, for each key, the row that sorts first.
 */
#ifndef FLAKE_BEST_ROWS_H
#define FLAKE_BEST_ROWS_H

#include "src/scan/aggregate/group_table.h"
#include "src/scan/sort/key.h"

typedef struct FlakeBestRows FlakeBestRows;

/* Rows on offer, whose columns are loaded only for those that win. */
typedef struct FlakeOffer
{
	int count;
	FlakeVector (*load)(const struct FlakeOffer *offer, int column, const FlakePosition *positions,
						int count);
	FlakeArena *arena;
	bool is_part; /* as in memory/parts.h */
} FlakeOffer;

/* In the current memory context. The keys are the first columns. */
extern FlakeBestRows *flake_best_rows_create(const FlakeType *types, int column_count,
											 const FlakeGroupKey *keys, int key_count,
											 FlakeSortKeys order);

/* Forgets all rows. It takes "allowance" as a hint. */
extern void flake_best_rows_reset(FlakeBestRows *best, Size allowance);

/*
 * Of rows that sort the same, the first one stays. It leaks into the current memory context. False,
 * with no row taken, if it would have to copy more than a part.
 */
extern bool flake_best_rows_offer(FlakeBestRows *best, const FlakeOffer *offer);

extern uint64 flake_best_rows_count(const FlakeBestRows *best);
extern Size flake_best_rows_memory(const FlakeBestRows *best);

/* It takes no more rows, whatever the memory. */
extern bool flake_best_rows_is_full(const FlakeBestRows *best);

/* Fills "groups" with up to "most" more, from the first after a reset. Returns 0 at the end. */
extern int flake_best_rows_next(FlakeBestRows *best, FlakeGroup *groups, int most);

extern FlakeVector flake_best_rows_column(const FlakeBestRows *best, int column, FlakeRows rows);

#endif
