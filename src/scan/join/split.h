/*
 * Both sides of a join, divided by the hash of their keys into partitions that can be joined one at
 * a time.
 */
#ifndef FLAKE_JOIN_SPLIT_H
#define FLAKE_JOIN_SPLIT_H

#include "src/scan/join/keys.h"
#include "src/scan/memory/spool.h"

typedef struct FlakeJoinPartition
{
	FlakeSpool *sides[2];
	int depth;		   /* how often its rows have been divided */
	bool is_divisible; /* dividing it again would help */
	bool is_resident;  /* its build rows are in memory, so its probe rows need not wait */
} FlakeJoinPartition;

typedef struct FlakeJoinSplit
{
	FlakeStage *stage;
	FlakeJoinKeys *keys;
	int depth;
	int fanout;
	FlakeJoinPartition **partitions;

	/* In a null-aware join: the rows with a NULL that it may yield, and all of the other side. */
	FlakeJoinPartition *nulls;
} FlakeJoinSplit;

/* The probe side of a join that keeps its order has one more column, which numbers its rows. */
extern int flake_spilled_columns(const FlakeStage *stage, FlakeJoinSide side);

extern FlakeJoinSplit *flake_join_split_create(FlakeStage *stage, FlakeJoinKeys *keys, int depth);

/* Writes the rows that are not for a resident partition. Returns a flag for each that is. */
extern const bool *flake_join_split_add(FlakeJoinSplit *split, FlakeJoinSide side,
										const FlakeVector *columns, int count, FlakeArena *arena);

/* After the last row of a side. */
extern void flake_join_split_flush(FlakeJoinSplit *split, FlakeJoinSide side);

extern Size flake_join_split_memory(const FlakeJoinSplit *split);

/* Frees it. Returns the partitions that are still to be joined. */
extern List *flake_join_split_end(FlakeJoinSplit *split);

extern Size flake_join_partition_memory(const FlakeJoinPartition *partition);
extern void flake_join_partition_free(FlakeJoinPartition *partition);

#endif
