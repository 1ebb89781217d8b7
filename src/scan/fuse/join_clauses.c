/*
 * Finds the keys among a join's conditions.
 */
#include "postgres.h"

#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "utils/lsyscache.h"

#include "src/scan/fuse/fuse.h"
#include "src/scan/fuse/join_clauses.h"

static const FlakeJoinType mirrored_types[] = {
	[FLAKE_JOIN_INNER] = FLAKE_JOIN_INNER,	   [FLAKE_JOIN_LEFT] = FLAKE_JOIN_RIGHT,
	[FLAKE_JOIN_RIGHT] = FLAKE_JOIN_LEFT,	   [FLAKE_JOIN_FULL] = FLAKE_JOIN_FULL,
	[FLAKE_JOIN_SEMI] = FLAKE_JOIN_RIGHT_SEMI, [FLAKE_JOIN_ANTI] = FLAKE_JOIN_RIGHT_ANTI,
	[FLAKE_JOIN_RIGHT_SEMI] = FLAKE_JOIN_SEMI, [FLAKE_JOIN_RIGHT_ANTI] = FLAKE_JOIN_ANTI};

static bool
translate_type(JoinType type, FlakeJoinType *result)
{
	if (type == JOIN_INNER)
		*result = FLAKE_JOIN_INNER;
	else if (type == JOIN_LEFT || type == JOIN_RIGHT)
		*result = type == JOIN_LEFT ? FLAKE_JOIN_LEFT : FLAKE_JOIN_RIGHT;
	else if (type == JOIN_FULL)
		*result = FLAKE_JOIN_FULL;
	else if (type == JOIN_SEMI || flake_is_right_semi(type))
		*result = type == JOIN_SEMI ? FLAKE_JOIN_SEMI : FLAKE_JOIN_RIGHT_SEMI;
	else if (type == JOIN_ANTI || flake_is_right_anti(type))
		*result = type == JOIN_ANTI ? FLAKE_JOIN_ANTI : FLAKE_JOIN_RIGHT_ANTI;
	else
		return false;
	return true;
}

static bool
can_hash(Oid operator, Node * left)
{
	return OidIsValid(operator) && op_hashjoinable(operator, exprType(left)) && op_strict(operator);
}

/* A bare column is stored only once, and sieves can follow it. The operator says how it compares.
 */
static Node *
without_relabels(Node *expr)
{
	while (IsA(expr, RelabelType))
		expr = (Node *) ((RelabelType *) expr)->arg;
	return expr;
}

/* NULL if it cannot hash. */
static OpExpr *
make_key(Oid operator, Node * left, Node *right, const OpExpr *original)
{
	OpExpr *key;

	if (!can_hash(operator, left))
		return NULL;
	key =
		(OpExpr *) make_opclause(operator, original->opresulttype, false,
								 (Expr *) without_relabels(left), (Expr *) without_relabels(right),
								 InvalidOid, original->inputcollid);
	set_opfuncid(key);
	return key;
}

static OpExpr *
commuted_key(const OpExpr *equality)
{
	return make_key(get_commutator(equality->opno), lsecond(equality->args),
					linitial(equality->args), equality);
}

static bool
reads(Node *expr, int varno)
{
	return flake_collect_vars(NIL, expr, varno) != NIL;
}

/* With the outer side on the left, or NULL. PostgreSQL's own keys may have a constant side. */
static OpExpr *
as_key(Node *clause, bool is_planned_key)
{
	OpExpr *equality = (OpExpr *) clause;
	Node *left;
	Node *right;

	if (!IsA(clause, OpExpr) || list_length(equality->args) != 2 ||
		contain_volatile_functions(clause) ||
		!(is_planned_key || (reads(clause, OUTER_VAR) && reads(clause, INNER_VAR))))
		return NULL;
	left = linitial(equality->args);
	right = lsecond(equality->args);
	if (!reads(left, INNER_VAR) && !reads(right, OUTER_VAR))
		return make_key(equality->opno, left, right, equality);
	if (!reads(left, OUTER_VAR) && !reads(right, INNER_VAR))
		return commuted_key(equality);
	return NULL;
}

/* NOT IN becomes an anti join on "(a = b) IS NOT FALSE". */
static OpExpr *
as_null_aware_key(Node *clause, FlakeJoinType type)
{
	if ((type != FLAKE_JOIN_ANTI && type != FLAKE_JOIN_RIGHT_ANTI) || !IsA(clause, BooleanTest) ||
		((BooleanTest *) clause)->booltesttype != IS_NOT_FALSE)
		return NULL;
	return as_key((Node *) ((BooleanTest *) clause)->arg, false);
}

FlakeJoinClauses
flake_join_clauses(const Join *join)
{
	FlakeJoinClauses clauses = {.varnos = {OUTER_VAR, INNER_VAR}};
	List *planned = IsA(join, HashJoin)	   ? ((const HashJoin *) join)->hashclauses
					: IsA(join, MergeJoin) ? ((const MergeJoin *) join)->mergeclauses
										   : NIL;
	List *all = list_concat_copy(planned, join->joinqual);
	List *null_aware = NIL;
	ListCell *cell;

	clauses.is_known_type = translate_type(join->jointype, &clauses.type);
	foreach(cell, all)
	{
		bool is_planned_key = foreach_current_index(cell) < list_length(planned);
		OpExpr *key;

		if ((key = as_key(lfirst(cell), is_planned_key)) != NULL)
			clauses.keys = lappend(clauses.keys, key);
		else if ((key = as_null_aware_key(lfirst(cell), clauses.type)) != NULL)
			null_aware = lappend(null_aware, key);
		else
		{
			clauses.others = lappend(clauses.others, lfirst(cell));
			clauses.lacks_key |= is_planned_key;
		}
	}
	clauses.strict_keys = list_length(clauses.keys);
	clauses.keys = list_concat(clauses.keys, null_aware);
	return clauses;
}

bool
flake_mirror_clauses(FlakeJoinClauses *clauses)
{
	int probe_varno = clauses->varnos[FLAKE_PROBE];
	List *keys = NIL;
	ListCell *cell;

	foreach(cell, clauses->keys)
	{
		keys = lappend(keys, commuted_key(lfirst(cell)));
		if (llast(keys) == NULL)
			return false;
	}
	clauses->keys = keys;
	clauses->type = mirrored_types[clauses->type];
	clauses->varnos[FLAKE_PROBE] = clauses->varnos[FLAKE_BUILD];
	clauses->varnos[FLAKE_BUILD] = probe_varno;
	return true;
}

List *
flake_key_arguments(const FlakeJoinClauses *clauses, FlakeJoinSide side)
{
	List *arguments = NIL;
	ListCell *cell;

	foreach(cell, clauses->keys)
		arguments = lappend(arguments, list_nth(lfirst_node(OpExpr, cell)->args, side));
	return arguments;
}
