/*
 * What flake tables do not support. It is refused with SQLSTATE 0A000 before it has any effect.
 */
#ifndef FLAKE_REFUSE_H
#define FLAKE_REFUSE_H

#include "nodes/plannodes.h"
#include "utils/relcache.h"

typedef enum FlakeFeature
{
	FLAKE_UPDATE,
	FLAKE_DELETE,
	FLAKE_ON_CONFLICT,
	FLAKE_ROW_LOCKS,
	FLAKE_INDEXES,
	FLAKE_FOREIGN_KEYS,
	FLAKE_TABLESAMPLE,
	FLAKE_SCAN_KEYS
} FlakeFeature;

extern void flake_refuse(Relation relation, FlakeFeature feature);

/* Does nothing unless the relation, which is locked, is a flake table. */
extern void flake_refuse_if_flake(Oid relation_id, FlakeFeature feature);

/* Refuses a plan that would change or lock rows of a flake table, even if it would find none. */
extern void flake_refuse_plan(PlannedStmt *statement);

/* Refuses an insert that a publication should pass on: logical decoding cannot see it. */
extern void flake_refuse_if_replicated(Relation relation);

#endif
