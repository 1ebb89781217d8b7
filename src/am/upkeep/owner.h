/*
 * Upkeep is the business of a table's owner.
 */
#ifndef FLAKE_OWNER_H
#define FLAKE_OWNER_H

#include "storage/lockdefs.h"
#include "utils/relcache.h"

typedef struct FlakeCaller
{
	Oid user_id;
	int security_context;
	int setting_level;
} FlakeCaller;

/* For running an index's support functions, which users can write. An abort undoes it too. */
extern FlakeCaller flake_become_owner(Relation relation);
extern void flake_become_caller(FlakeCaller caller);

/* Is a query of this process scanning an index that we have opened? It may hold a page pinned. */
extern bool flake_index_is_in_use(Relation index);

/* Refuses a function that compacts where that cannot be done. */
extern void flake_check_may_compact(const char *function);

/*
 * For a function that SQL calls: checks that the user owns a flake table or a partitioned table,
 * locks it to the end of the transaction, and returns the ids of it or of its flake partitions.
 */
extern List *flake_lock_owned_tables(Oid relation_id, LOCKMODE lock, const char *action);

/* The same without a check of who the user is. */
extern List *flake_lock_tables(Oid relation_id, LOCKMODE lock, const char *action);

#endif
