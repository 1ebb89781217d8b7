/*
 * Some rows in order, which divide all rows into ranges: those before the first, between each two,
 * and after the last.
 */
#ifndef FLAKE_SPLITTERS_H
#define FLAKE_SPLITTERS_H

#include "src/scan/sort/key.h"

typedef struct FlakeSplitters FlakeSplitters;

/* "values" has a vector for each key, of at least one row, and must last. All is in "arena". */
extern FlakeSplitters *flake_splitters_create(FlakeSortKeys keys, const FlakeVector *values,
											  int count, FlakeArena *arena);

/* Each row's range, from 0. Rows that equal splitters are spread over the ranges around those. */
extern const int *flake_find_ranges(FlakeSplitters *splitters, const FlakeVector *columns,
									int count, FlakeArena *arena);

#endif
