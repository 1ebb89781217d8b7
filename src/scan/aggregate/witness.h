/*
 * min and max from the metadata of partitions that have hidden rows.
 */
#ifndef FLAKE_WITNESS_H
#define FLAKE_WITNESS_H

#include "src/catalog/manifest.h"

/*
 * A partition's bound may be a hidden row's. It does no harm if a visible row, the witness, is at
 * least as extreme. Takes partitions out of "partitions" and adds them to "unproven", until the
 * bounds of all the others have a witness. Each has a chunk of the column, with integer bounds
 * unless it is all NULL. "direction" is 1 for the greatest value and -1 for the least.
 */
extern void flake_find_witness(Relation relation, AttrNumber column, int direction,
							   List **partitions, List **unproven);

#endif
