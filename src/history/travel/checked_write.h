/*
 * Deleting and inserting rows with their index entries and all constraints, but without users'
 * triggers and foreign keys' actions. It happens between AfterTriggerBeginQuery() and its end.
 */
#ifndef FLAKE_CHECKED_WRITE_H
#define FLAKE_CHECKED_WRITE_H

#include "nodes/execnodes.h"

#include "src/history/travel/difference.h"

/* Deletes the rows that were gained, and inserts those that were lost with their lineage. */
extern void flake_undo_difference(EState *executor, Relation relation,
								  const FlakeDifference *difference);

/* Once all tables have their rows: no foreign key that has an action may refer to a deleted one. */
extern void flake_check_deleted_keys(Relation relation, const FlakeManifest *deleted);

#endif
