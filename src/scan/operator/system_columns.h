/*
 * The system columns that the engine makes vectors of: ctid and tableoid, which a virtual slot has
 * too.
 */
#ifndef FLAKE_SYSTEM_COLUMNS_H
#define FLAKE_SYSTEM_COLUMNS_H

#include "src/catalog/manifest.h"

extern bool flake_has_system_column(int column);

/* For the rows at "positions" of a partition's block. */
extern FlakeVector flake_system_column(Relation relation, const FlakePartition *partition,
									   AttrNumber column, int block, const FlakePosition *positions,
									   int count, FlakeArena *arena);

#endif
