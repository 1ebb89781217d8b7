/*
 * Whether a statement can be about a flake table at all.
 */
#ifndef FLAKE_HANDLER_H
#define FLAKE_HANDLER_H

#include "nodes/plannodes.h"

/* Has this process ever opened one? If not, no plan of it has one, and hooks have nothing to do. */
extern bool flake_has_opened_table;

/* Called before that becomes true. */
extern void (*flake_first_table_hook)(void);

/* For a relation that is locked. */
extern bool flake_is_table_id(Oid relation_id);

/* The partitions that an INSERT may reach do not count. */
extern bool flake_plan_has_table(const PlannedStmt *statement);

#endif
