/*
 * What a checkpoint should do: which partitions it rewrites together, and which it moves.
 */
#ifndef FLAKE_POLICY_H
#define FLAKE_POLICY_H

#include "src/catalog/state.h"

typedef struct FlakePolicy
{
	bool thorough;		 /* small gains count too */
	bool bounded;		 /* another round can follow, so this one should be short */
	bool may_move;		 /* the file may be truncated */
	bool is_patient;	 /* it waits longer for snapshots and the lock to truncate */
	bool only_to_shrink; /* do nothing unless moving partitions pays, and then no more than that */
	bool erases;		 /* no deleted row stays, and a checkpoint is made in any case */
	bool rekeys;		 /* no partition stays that is sealed otherwise than a new one would be */
	bool relocates;		 /* also a table without the option "storage" is put where it now belongs */
} FlakePolicy;

/* Neighbours in a manifest, whose visible rows become one partition if they fit. */
typedef struct FlakeGroup
{
	int first;
	int count;
} FlakeGroup;

/*
 * The groups to rewrite, in order, with every inline partition in one. "unseen" are the row numbers
 * that no partition may span. Returns how many, and sets "is_cut_short" if a bound left some out.
 */
extern int flake_choose_groups(Relation relation, const FlakeManifest *manifest,
							   const FlakeRange *unseen, int64 unseen_count, FlakePolicy policy,
							   FlakeGroup **groups, bool *is_cut_short);

/*
 * Puts those of "kept" last that should be copied to the table's storage, and returns how many.
 * Sets "is_cut_short" if a bound left some out.
 */
extern int flake_choose_transfers(Relation relation, const FlakePartition **kept, int kept_count,
								  FlakePolicy policy, bool *is_cut_short);

/*
 * Sorts "kept", the partitions of the state that will stay, so that those come first which should
 * move to free pages, and returns how many. Sets "is_cut_short" if a bound left some out.
 */
extern int flake_choose_moves(Relation relation, const FlakeState *state,
							  const FlakePartition **kept, int kept_count, FlakePolicy policy,
							  bool *is_cut_short);

#endif
