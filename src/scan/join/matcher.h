/*
 * Finds the build rows that match the rows of a probe batch: looks them up, lists the candidate
 * pairs a block at a time, and keeps those whose keys are equal and that meet the residuals.
 */
#ifndef FLAKE_JOIN_MATCHER_H
#define FLAKE_JOIN_MATCHER_H

#include "src/scan/join/pairs.h"

typedef enum FlakeMatchGoal
{
	FLAKE_IN_ORDER,		 /* all, by their probe rows and then by their build rows */
	FLAKE_ANY_ORDER,	 /* all of them too */
	FLAKE_FIRST_MATCHES, /* one or more for each probe row, of which the first comes first */
	FLAKE_NEW_MATCHES	 /* one or more for each build row that the caller has not marked */
} FlakeMatchGoal;

typedef struct FlakeJoinMatcher FlakeJoinMatcher;

/* From the stage's init(). */
extern FlakeJoinMatcher *flake_join_matcher_create(FlakeStage *stage);

/* For each execution. With "may_stop", no error is raised before the pairs ahead of it are taken.
 */
extern void flake_join_matcher_open(FlakeJoinMatcher *matcher, bool may_stop);
extern void flake_join_matcher_close(FlakeJoinMatcher *matcher);

/* Starts on the rows of a batch that "skipped", which may be NULL, does not mark. */
extern void flake_join_matcher_start(FlakeJoinMatcher *matcher, FlakeJoinTable *table,
									 FlakeJoinLookup lookup, FlakeMatchGoal goal, FlakeBatch *batch,
									 const bool *skipped);

/* Right after the start: how many pairs it will try, and one more than that for each of the rows.
 */
extern uint64 flake_join_matcher_candidates(const FlakeJoinMatcher *matcher);
extern const uint32 *flake_join_matcher_weigh(FlakeJoinMatcher *matcher, int count);

/*
 * At least one pair, or NULL at the end. They last until the next call. Their batch is narrowed
 * from the one given, and flake_join_matcher_positions() says where in that one they are.
 */
extern const FlakePairs *flake_join_matcher_next(FlakeJoinMatcher *matcher);
extern const FlakePosition *flake_join_matcher_positions(FlakeJoinMatcher *matcher);

#endif
