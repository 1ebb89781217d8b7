/*
 * A store's state: one checkpoint and the commits after it, in memory. It answers for every
 * snapshot that sees that checkpoint and no later one, and grows as commits are read.
 */
#ifndef FLAKE_STATE_H
#define FLAKE_STATE_H

#include "src/catalog/finished.h"
#include "src/catalog/manifest.h"

typedef struct FlakeState FlakeState;

/* When a row came and went. A transaction id of 0 stands for "always" and for "never". */
typedef struct FlakeLife
{
	uint64 inserter;
	uint64 deleter;
} FlakeLife;

/* A partition as its catalog row has it, and with the deletions since. */
typedef struct FlakeStored
{
	FlakePartition partition; /* may have no visible row */
	uint32 recorded_rows;	  /* visible by its catalog row alone */
} FlakeStored;

/*
 * Reads the commits in "seen", on top of the last checkpoint among them. If "horizon" is not 0, it
 * is the last one below that instead, so that no row is missing which any snapshot may see. The
 * state lasts until the current memory context is reset or deleted.
 */
extern FlakeState *flake_state_load(Relation relation, uint64 store_id, const FlakeFinished *seen,
									uint64 horizon);

/*
 * Reads the commits in "seen" that it has not read yet. If a checkpoint is among them, it returns
 * false and is as it was. After an error it must not be used again.
 */
extern bool flake_state_catch_up(FlakeState *state, Relation relation, const FlakeFinished *seen);

/* Forgets what no snapshot needs any more, when enough of that may have piled up. */
extern void flake_state_prune(FlakeState *state, Relation relation);

/* The transaction of its checkpoint, or 0. */
extern uint64 flake_state_checkpoint(const FlakeState *state);

/* Rows that it lacks were rolled back, are not read yet, or were gone by this transaction. */
extern uint64 flake_state_forgotten(const FlakeState *state);

extern Size flake_state_bytes(const FlakeState *state);

/* Finds a row, deleted or not. */
extern bool flake_state_find(const FlakeState *state, uint64 number, FlakeRow *row,
							 FlakeLife *life);

/* All rows that were not deleted before "horizon", with one reference. */
extern FlakeManifest *flake_state_versions(FlakeState *state, uint64 horizon);

/* As flake_table_planning_manifest() describes. Valid until the next call, unless lent. */
extern FlakeManifest *flake_state_planning_manifest(FlakeState *state, uint64 *inline_rows);

/* The table for transactions that the state has read. Valid until the next call, unless lent. */
extern FlakeManifest *flake_state_manifest(FlakeState *state, const FlakeFinished *seen);

/* Its partitions that have pages, by row number. */
extern int64 flake_state_stored_count(const FlakeState *state);
extern const FlakeStored *flake_state_stored(const FlakeState *state, int64 index);

/* The commit rows that it has read since its checkpoint. */
extern int64 flake_state_commit_count(const FlakeState *state);

#endif
