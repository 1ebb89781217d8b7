/*
 * The plan of a join. Its build side is read into a table, in which the probe side's rows look for
 * their matches. A join without keys pairs each row with all, and so is a nested loop.
 */
#ifndef FLAKE_JOIN_H
#define FLAKE_JOIN_H

#include "src/scan/query.h"

/* The numbers of the inputs. */
typedef enum FlakeJoinSide
{
	FLAKE_PROBE,
	FLAKE_BUILD
} FlakeJoinSide;

/* The probe side is the left one. */
typedef enum FlakeJoinType
{
	FLAKE_JOIN_INNER,
	FLAKE_JOIN_LEFT,
	FLAKE_JOIN_RIGHT,
	FLAKE_JOIN_FULL,
	FLAKE_JOIN_SEMI, /* each probe row with its first match */
	FLAKE_JOIN_ANTI,
	FLAKE_JOIN_RIGHT_SEMI, /* of the probe side it yields only the keys, as copies of its own */
	FLAKE_JOIN_RIGHT_ANTI
} FlakeJoinType;

/*
 * Each input's first targets are its keys. The columns are the probe side's targets and then the
 * build side's.
 */
typedef struct FlakeJoinPlan
{
	FlakePlan base;
	FlakeJoinType type;
	int probe_columns;

	/* For each key, an OpExpr of a strict and hashable equality: probe column = build column. */
	List *keys;

	/* In the keys after these, NULL matches everything, as NOT IN needs. Only for anti joins. */
	int strict_keys;

	List *residuals; /* over the columns: what else a match must meet */
	bool residuals_may_fail;

	bool single_match; /* no probe row has two */
	bool keeps_order;  /* of the probe side */
	bool keeps_table;  /* for the next execution, whose build side is the same */
	bool exchanges;	   /* the probe input is an exchange on the strict keys */
	int sieve;		   /* or 0 */
} FlakeJoinPlan;

/* In FlakeCounters.own. */
typedef enum FlakeJoinCounter
{
	FLAKE_JOIN_BUILD_ROWS,
	FLAKE_JOIN_ARRAYS,
	FLAKE_JOIN_BITMAPS,
	FLAKE_JOIN_HASH_TABLES,
	FLAKE_JOIN_REPLICATIONS,
	FLAKE_JOIN_BROADCASTS,
	FLAKE_JOIN_PARTITIONINGS,
	FLAKE_JOIN_SPILLED_PARTITIONS,
	FLAKE_JOIN_BLOCK_PASSES,
	FLAKE_JOIN_REUSES,
	FLAKE_JOIN_HOT_ROWS
} FlakeJoinCounter;

/* Does it yield the rows of this side that match nothing? */
static inline bool
flake_join_keeps_unmatched(FlakeJoinType type, FlakeJoinSide side)
{
	if (side == FLAKE_PROBE)
		return type == FLAKE_JOIN_LEFT || type == FLAKE_JOIN_FULL || type == FLAKE_JOIN_ANTI;
	return type == FLAKE_JOIN_RIGHT || type == FLAKE_JOIN_FULL || type == FLAKE_JOIN_RIGHT_ANTI;
}

/* Does it only pick among the rows of this side, by whether they have a match? */
static inline bool
flake_join_filters(FlakeJoinType type, FlakeJoinSide side)
{
	if (side == FLAKE_PROBE)
		return type == FLAKE_JOIN_SEMI || type == FLAKE_JOIN_ANTI;
	return type == FLAKE_JOIN_RIGHT_SEMI || type == FLAKE_JOIN_RIGHT_ANTI;
}

/* Must it remember which build rows have been matched? */
static inline bool
flake_join_marks(FlakeJoinType type)
{
	return flake_join_keeps_unmatched(type, FLAKE_BUILD) || flake_join_filters(type, FLAKE_BUILD);
}

static inline bool
flake_join_is_null_aware(const FlakeJoinPlan *plan)
{
	return plan->strict_keys < list_length(plan->keys);
}

/* The kind's trace() and explain(). */
extern int flake_join_trace(const FlakePlan *plan, int column, int input);
extern void flake_join_explain(FlakeExplain *explain, FlakeStage *stage);

#endif
