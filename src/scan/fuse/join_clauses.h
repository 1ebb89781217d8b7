/*
 * The conditions of one of PostgreSQL's joins, sorted by what the engine can do with them.
 */
#ifndef FLAKE_JOIN_CLAUSES_H
#define FLAKE_JOIN_CLAUSES_H

#include "nodes/plannodes.h"

#include "src/scan/join/join.h"

typedef struct FlakeJoinClauses
{
	bool is_known_type;
	FlakeJoinType type;
	int varnos[2]; /* OUTER_VAR or INNER_VAR, by FlakeJoinSide */

	List *keys; /* as in FlakeJoinPlan, but their arguments are still expressions */
	int strict_keys;
	List *others;
	bool lacks_key; /* one that PostgreSQL would hash or merge on is among the others */
} FlakeJoinClauses;

/* With PostgreSQL's outer side as the probe side. */
extern FlakeJoinClauses flake_join_clauses(const Join *join);

/* Exchanges the sides. False, with nothing changed, if an operator has no commutator. */
extern bool flake_mirror_clauses(FlakeJoinClauses *clauses);

/* The keys' expressions for one side. */
extern List *flake_key_arguments(const FlakeJoinClauses *clauses, FlakeJoinSide side);

#endif
