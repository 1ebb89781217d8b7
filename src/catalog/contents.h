/*
 * The inside of a state, for the files that make it up: replay.c and past.c read the catalog into
 * it, and state.c answers from it.
 */
#ifndef FLAKE_CONTENTS_H
#define FLAKE_CONTENTS_H

#include "src/catalog/commits.h"
#include "src/catalog/rowlog.h"
#include "src/catalog/state.h"

typedef struct FlakeKeptRow
{
	FlakeInlineRow row;
	uint64 deleter; /* or 0 */
} FlakeKeptRow;

struct FlakeState
{
	uint64 store_id;
	FlakeManifest *root; /* has no partitions; its context holds the state */
	uint64 checkpoint;
	FlakeFinished known;
	uint64 newest_xid; /* the greatest that had a commit */
	int64 commit_count;

	/* Their bitmaps hide all rows that a known transaction deleted. */
	FlakeStored *stored;
	int64 stored_count;
	int64 stored_capacity;

	FlakeKeptRow *rows; /* the inline ones, ascending */
	int64 row_count;
	int64 row_capacity;
	int64 deleted_row_count;

	/* Rows of "stored", tagged with their transaction for as long as a snapshot may not see it. */
	FlakeRowLog deletions;
	FlakeRowLog births;
	uint64 pruned_xid; /* the greatest whose deletions were forgotten */
	int64 prune_at;

	/* The last answers, or NULL. */
	FlakeManifest *newest;
	FlakeManifest *older;
	FlakeFinished older_seen;
	FlakeManifest *planning;
	uint64 deleted_since_planning;
};

/* Empty. It lasts until the current memory context is reset or deleted. */
extern FlakeState *flake_state_create(uint64 store_id);

/* Takes partitions in any order, allocated in the root's context. Sort them before going on. */
extern void flake_state_add_partition(FlakeState *state, FlakePartition partition);
extern void flake_state_sort_partitions(FlakeState *state);

/* Ids are not in commit order, so apply the inserts of several commits before their deletions. */
extern void flake_state_apply_inserts(FlakeState *state, uint64 xid, const FlakeChanges *changes);
extern void flake_state_apply_deletions(FlakeState *state, uint64 xid, const FlakeRowSet *deleted);

/* Both, for all commits of the transactions in "seen" that it has not read. */
extern void flake_state_apply_commits(FlakeState *state, const FlakeCommits *commits,
									  const FlakeFinished *seen);

/* For a commit that the state has not read. It does no harm if it reads it later. */
extern void flake_state_apply_births(FlakeState *state, uint64 xid, const FlakeRowSet *born);

#endif
