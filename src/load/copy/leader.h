/*
 * The parallel part of a COPY FROM.
 */
#ifndef FLAKE_COPY_LEADER_H
#define FLAKE_COPY_LEADER_H

#include "src/load/copy/input.h"
#include "src/skew/log.h"

typedef struct FlakeCopyJob
{
	const CopyStmt *statement;
	FlakeInput *input;
	bool is_frozen;
	uint64 lines; /* loaded so far */
	uint64 rows;
	FlakeEdgeMachine edge;
	FlakeSkewLog log;
} FlakeCopyJob;

/*
 * Loads records until the input ends or is stuck, makes their index entries, and adds to "lines"
 * and "rows". The COPY's state must know its kind of line end.
 */
extern void flake_copy_in_parallel(FlakeCopyJob *job);

#endif
