/*
 * Clustering keys as expressions over one table. Rows are ordered by the first, then by the next,
 * each ascending and with NULLs last.
 */
#ifndef FLAKE_KEYS_H
#define FLAKE_KEYS_H

#include "nodes/primnodes.h"
#include "utils/relcache.h"

typedef struct FlakeKey
{
	Expr *expression; /* planned */
	Oid type_id;
	Oid collation;
	Oid less_than;
} FlakeKey;

typedef struct FlakeKeys
{
	int count;
	FlakeKey *keys;
	Bitmapset *attributes; /* the numbers of those that they use */
} FlakeKeys;

/* For keys that the current user has typed. Runs their functions of constants. */
extern FlakeKeys flake_resolve_keys(Relation relation, List *texts);

/* For stored ones. The caller has become the table's owner. */
extern FlakeKeys flake_resolve_stored_keys(Relation relation, List *texts);

/* Turns keys that the current user has typed into the form in which they are stored. */
extern List *flake_normalize_keys(Relation relation, List *texts);

/* Raises an error unless the table's owner can use these stored keys. */
extern void flake_check_keys(Relation relation, List *texts);

#endif
