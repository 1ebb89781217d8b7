/*
 * Reading chosen commits of a store, at a cost that does not follow the number of the others. There
 * can be millions of those while an old snapshot keeps them from being purged.
 */
#ifndef FLAKE_COMMITS_H
#define FLAKE_COMMITS_H

#include "src/catalog/records.h"

/* In the current memory context. All zero is none. */
typedef struct FlakeCommits
{
	FlakeCommit *items;
	int64 count;
	int64 capacity;
} FlakeCommits;

/* Adds the commit at which a scan stands, with its changes. */
extern void flake_commits_add(FlakeCommits *commits, FlakeOwnScan *scan, const char *table_name);

/* The partitions that some checkpoints retire. All zero is none. Sort it before searching. */
typedef struct FlakeRetired
{
	struct FlakeRetirement *items;
	int64 count;
	int64 capacity;
} FlakeRetired;

extern void flake_retired_add(FlakeRetired *retired, const FlakeCommit *checkpoint);
extern void flake_retired_sort(FlakeRetired *retired);

/* The stamp of the checkpoint that retires it, or DT_NOEND. */
extern TimestampTz flake_retired_at(const FlakeRetired *retired, FlakePartitionKey key);

/* Adds a transaction's checkpoint, unless a purge has just removed it. */
extern void flake_add_checkpoint(FlakeCommits *checkpoints, Relation relation, uint64 store_id,
								 uint64 xid);

/* The current checkpoints of the transactions in "seen", by stamp. */
extern FlakeCommits flake_read_checkpoints(Relation relation, uint64 store_id,
										   const FlakeFinished *seen);

/* Moves a scan, which began for "xids", to the next commit whose id is not in "skipped". */
extern bool flake_next_commit_outside(FlakeOwnScan *scan, FlakeRange xids,
									  const FlakeFinished *skipped, FlakeCommit *commit);

#endif
