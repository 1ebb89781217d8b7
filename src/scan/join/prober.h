/*
 * Turns the matches of a probe batch, and at the end the marks of the build rows, into the rows
 * that the join's type asks for.
 */
#ifndef FLAKE_JOIN_PROBER_H
#define FLAKE_JOIN_PROBER_H

#include "src/scan/join/matcher.h"

/* A batch may meet the build rows in several tables, one after the other. */
typedef struct FlakeProbeBatch
{
	FlakeBatch *batch;
	bool *matched; /* so far, and kept up to date; may be NULL if there is only one table */
	bool is_last_table;
} FlakeProbeBatch;

typedef struct FlakeProber FlakeProber;

/* For one execution. */
extern FlakeProber *flake_prober_create(FlakeStage *stage, FlakeJoinMatcher *matcher);

extern void flake_prober_start(FlakeProber *prober, FlakeJoinTable *table, FlakeProbeBatch probe);

/* Right after the start: the pairs that it may yield, or 0 if it yields a probe row at most once.
 */
extern uint64 flake_prober_candidates(const FlakeProber *prober);

/* Gives up a batch with more candidates than rows, without a trace. Returns its rows' weights. */
extern const uint32 *flake_prober_refuse(FlakeProber *prober);

/* Starts on the rows that the marks decide, among the table's first "count". */
extern void flake_prober_start_marked(FlakeProber *prober, FlakeJoinTable *table, uint32 count);

/* At least one pair, or NULL at the end. There may be more of them than a batch holds. */
extern const FlakePairs *flake_prober_next(FlakeProber *prober);

#endif
