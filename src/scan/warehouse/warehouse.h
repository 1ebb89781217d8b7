/*
 * The warehouse that this process's statement runs in. docs/warehouses.md has the rules.
 */
#ifndef FLAKE_WAREHOUSE_H
#define FLAKE_WAREHOUSE_H

#include "access/parallel.h"
#include "access/xact.h"

#define FLAKE_WAREHOUSE_SETTING "flake.warehouse"

typedef struct FlakeWarehouseUse
{
	NameData name; /* of the last one, or empty */
	int64 queued;  /* in microseconds */
} FlakeWarehouseUse;

extern char *flake_warehouse_setting;

static inline bool
flake_names_warehouse(void)
{
	return flake_warehouse_setting[0] != '\0';
}

extern void flake_warehouse_setting_init(void);

/* After the hook that takes write locks, so that a statement does not queue with those. */
extern void flake_warehouse_hooks_init(void);

/* For every event, and before all else. */
extern void flake_warehouse_on_transaction(XactEvent event);

/*
 * For a statement that is about to work on flake tables: waits for a place, if it names a warehouse
 * and has none yet. It keeps the place until it ends.
 */
extern void flake_warehouse_enter(void);

/* Gives the place up, unless a statement around this one may need it again. The hooks call it. */
extern void flake_warehouse_leave_if_outermost(void);

/* flake.query_memory, or less if the warehouse says so. */
extern int flake_statement_memory_kb(void);

/* LaunchParallelWorkers(), for as many as are this statement's to take. */
extern void flake_launch_workers(ParallelContext *context);

/* Would warehouses allow as many again? What seems spare in one is another statement's. */
extern bool flake_can_spare_workers(int workers);

/* What statements have entered or tried to since the last call of the second. */
extern bool flake_warehouse_was_used(void);
extern FlakeWarehouseUse flake_warehouse_take_use(void);

#endif
