/*
 * Merges sorted streams of rows. Here a source's columns count from 0, and it has no hidden rows.
 */
#ifndef FLAKE_SORT_MERGE_H
#define FLAKE_SORT_MERGE_H

#include "src/scan/expr/batch.h"
#include "src/scan/sort/key.h"

/* A source whose advance() yields all columns at once. */
typedef struct FlakeLoadedSource
{
	FlakeSource source;
	const FlakeVector *columns;
} FlakeLoadedSource;

extern FlakeVector flake_loaded_column(FlakeSource *source, AttrNumber column,
									   const FlakePosition *positions, int count,
									   FlakeArena *arena);

/* All columns of the current block. */
extern FlakeVector *flake_source_columns(FlakeSource *source, int column_count, FlakeArena *arena);

/* In the current memory context. Of equal rows, those of an earlier input come first. */
extern FlakeSource *flake_merge_sorted(List *inputs, FlakeSortKeys keys, int column_count);

#endif
