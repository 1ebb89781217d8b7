/*
 * Sorts the rows of one process: in memory, or in runs on disk if they outgrow their account.
 */
#ifndef FLAKE_SORTER_H
#define FLAKE_SORTER_H

#include "src/scan/expr/batch.h"
#include "src/scan/memory/budget.h"
#include "src/scan/sort/order.h"

typedef struct FlakeSorter FlakeSorter;

/* In the current memory context. It sets what the account holds. */
extern FlakeSorter *flake_sorter_create(FlakeAccount *account, const FlakeType *types,
										int column_count, FlakeSortKeys keys, FlakeSortLimit limit);

/* One for all rows, by their last column, which is an int8. */
extern FlakeSorter *flake_sorter_by_ordinal(FlakeAccount *account, const FlakeType *types,
											int column_count);

/*
 * Copies the rows. If that has shown a new last row of use, returns its value for each key, which
 * last until the next such result. Otherwise NULL.
 */
extern const FlakeVector *flake_sorter_add(FlakeSorter *sorter, const FlakeVector *columns,
										   int count);

/* The rows in order, with columns from 0. More may come than the limit asks for. */
extern FlakeSource *flake_sorter_finish(FlakeSorter *sorter);

/* How many were written from memory. */
extern uint64 flake_sorter_runs(const FlakeSorter *sorter);

/* Deletes its files. */
extern void flake_sorter_end(FlakeSorter *sorter);

#endif
