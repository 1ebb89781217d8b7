/*
 * One process's part in writing a table: it decides which rows go straight into partitions and
 * which become leftovers, and at the end brings what it has written to the leader.
 */
#ifndef FLAKE_SCRIBE_H
#define FLAKE_SCRIBE_H

#include "src/am/parallel_write.h"
#include "src/scan/sink/leftovers.h"
#include "src/scan/sink/number.h"

typedef struct FlakeScribe FlakeScribe;

/* In the current memory context. The rows are as for the leftovers. Only the leader has "write". */
extern FlakeScribe *flake_scribe_create(FlakeStage *stage, Oid table, FlakeParallelWrite *write,
										const FlakeOrdinalPath *path, FlakeLeftovers *leftovers,
										const FlakeType *types, int column_count);

extern void flake_scribe_add(FlakeScribe *scribe, const FlakeVector *columns, int count);

/* At the end of the input. */
extern void flake_scribe_end_input(FlakeScribe *scribe);

/* In all processes, once the leftovers have been shared. */
extern void flake_scribe_finish(FlakeScribe *scribe);

extern void flake_scribe_close(FlakeScribe *scribe);

#endif
