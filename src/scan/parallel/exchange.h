/*
 * The stage that brings rows with equal keys to the same process. Without a team it does nothing.
 */
#ifndef FLAKE_EXCHANGE_H
#define FLAKE_EXCHANGE_H

#include "src/scan/operator/stage.h"

/*
 * The keys are the input's first targets, on the left side of "operators". A row goes to the
 * flake_hash_owner() of flake_hash_keys(), or to the leader if there are no keys. Rows from one
 * process keep their order. The result has the input's targets.
 */
extern FlakePlan *flake_plan_exchange(FlakePlan *input, List *operators, List *collations);

/* For a consumer that needs all rows in one process. Ordered ones are there already. */
extern FlakePlan *flake_plan_in_leader(FlakePlan *input);

/* Before it is opened, in all processes: rows stay where they are in this execution. */
extern void flake_exchange_skip(FlakeStage *exchange);
extern bool flake_exchange_is_skipped(const FlakeStage *exchange);

/* Likewise: each batch of its input goes through "filter", which returns the rest of it or NULL. */
typedef FlakeBatch *(*FlakeExchangeFilter)(void *state, FlakeStage *input, FlakeBatch *batch);
extern void flake_exchange_filter(FlakeStage *exchange, FlakeExchangeFilter filter, void *state);

/* Likewise: the rows whose hashes "test" picks go to all processes in turn, not to their owner. */
typedef const bool *(*FlakeExchangeTest)(const void *state, const uint64 *hashes, int count,
										 FlakeArena *arena);
extern void flake_exchange_spread(FlakeStage *exchange, FlakeExchangeTest test, const void *state);

#endif
