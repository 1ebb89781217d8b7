/*
 * A holder is a hidden relation of the extension. It keeps the file of a store that has lost its
 * table, for as long as the past or a clone has partitions there.
 */
#ifndef FLAKE_HOLDER_H
#define FLAKE_HOLDER_H

#include "utils/relcache.h"

#include "src/store/home.h"

extern bool flake_is_holder(Relation relation);

/* Only at pre-commit: saves a file that the transaction was going to delete. */
extern void flake_hold_file(uint64 store_id, RelFileLocator file);

/* How many one transaction should drop at most, since their locks last to its end. */
extern int flake_droppable_holders(void);

/*
 * Drops the store's holder, if it has one that nothing needs, and lowers "allowance". False if that
 * is used up, or somebody has the holder locked.
 */
extern bool flake_drop_holder_if_unused(uint64 store_id, int *allowance);

#endif
