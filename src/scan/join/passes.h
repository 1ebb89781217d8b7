/*
 * A join within its memory, as a series of passes. Each has a table of build rows, and the probe
 * rows that could match them. There is just one unless the build side overflows.
 */
#ifndef FLAKE_JOIN_PASSES_H
#define FLAKE_JOIN_PASSES_H

#include "src/scan/join/prober.h"
#include "src/scan/join/split.h"

typedef struct FlakeJoinPasses
{
	FlakeStage *stage;
	FlakeJoinKeys *keys;
	FlakeArena *arena;
	FlakeJoinTable *table;
	Size other_memory; /* that the stage holds besides */
	bool has_spilled;

	FlakeJoinSplit *split; /* if this pass has overflowed */
	uint64 fitting_rows;   /* how many the table had then */
	List *pending;		   /* of FlakeJoinPartition */
	Size pending_memory;
	int64 numbered_rows;

	/* What this pass reads; NULL for the first, which reads the inputs. */
	FlakeJoinPartition *current;
	FlakeSpoolReader *readers[2];

	/* One that cannot be divided is joined a block of build rows at a time. */
	uint64 unread_build_rows;
	FlakeTape *earlier_flags; /* FlakeProbeBatch.matched of each batch, as the last block left it */
	FlakeTapeReader *flag_reader;
	FlakeTape *later_flags;
	FlakeString flags;
} FlakeJoinPasses;

/* The first pass starts with "table". */
extern FlakeJoinPasses *flake_passes_create(FlakeJoinTable *table);

/* The first pass's build side. */
extern void flake_passes_add_build(FlakeJoinPasses *passes, const FlakeVector *columns, int count);
extern void flake_passes_end_build(FlakeJoinPasses *passes);

/* Reports what is held. Returns whether the stage may hold that much. */
extern bool flake_passes_account(FlakeJoinPasses *passes);

/* False at the end of the pass, or if the probe side has paused. The batch lasts until the next
 * call. */
extern bool flake_passes_next_probe(FlakeJoinPasses *passes, FlakeProbeBatch *probe);

/* Replaces the table. False if that was the last pass. */
extern bool flake_passes_next(FlakeJoinPasses *passes);

/* Deletes the files. */
extern void flake_passes_close(FlakeJoinPasses *passes);

#endif
