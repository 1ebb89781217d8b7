/*
 * A warehouse is a foreign server of the wrapper flake_warehouse, and its limits are the options.
 */
#ifndef FLAKE_WAREHOUSE_DEFINITION_H
#define FLAKE_WAREHOUSE_DEFINITION_H

#include "nodes/pg_list.h"

#define FLAKE_NO_QUEUE_TIMEOUT (-1)

typedef struct FlakeSize
{
	const char *name;
	int workers;
	int memory_kb;
} FlakeSize;

typedef struct FlakeWarehouse
{
	Oid id;
	Oid owner;
	NameData name;
	const FlakeSize *size;
	int max_concurrency;
	int64 queue_timeout; /* in microseconds */
} FlakeWarehouse;

/* InvalidOid if this database does not have the extension. */
extern Oid flake_warehouse_wrapper(void);

/* As this transaction sees it. False if there is none. */
extern bool flake_warehouse_find(const char *name, FlakeWarehouse *warehouse);

/* These raise an error if there is none; the second also unless the current user may use it. */
extern FlakeWarehouse flake_warehouse_get(const char *name);
extern FlakeWarehouse flake_warehouse_get_for_use(const char *name);

/* Why the role cannot use the warehouse of that name, or NULL. Sets the SQLSTATE. */
extern const char *flake_warehouse_obstacle(const char *name, Oid role, int *error_code);

/* Those of this database, with or without what this transaction has done to them. */
extern List *flake_warehouses(bool with_own_changes);

/* These raise an error for a value that is not valid. */
extern const FlakeSize *flake_size_named(const char *name);
extern void flake_check_warehouse_name(const char *name);

/* Each place has the same share, so that a statement's memory does not depend on the others. */
static inline int
flake_memory_per_statement_kb(const FlakeWarehouse *warehouse)
{
	return warehouse->size->memory_kb / warehouse->max_concurrency;
}

#endif
