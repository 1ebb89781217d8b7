/*
 * What cannot fail. A join computes a subquery for all keys, and heap only for those that an outer
 * row asks for, so an error that depends on the data must not be possible below the join.
 *
 * Running out of room does not count, and that includes a numeric of more than 131072 digits.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/relation.h"
#include "access/transam.h"
#include "catalog/pg_am.h"
#include "catalog/pg_amop.h"
#include "catalog/pg_proc.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "rewrite/rewriteManip.h"
#include "utils/catcache.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/syscache.h"
#include "utils/typcache.h"

#include "src/am/past/scan.h"
#include "src/base/compat.h"
#include "src/scan/rewrite/guard.h"
#include "src/scan/rewrite/safety.h"
#include "src/scan/rewrite/total_calls.h"

typedef struct Search
{
	const FlakeScope *scope;
	const FlakeScope *origin;
	List *seen_ctes;
} Search;

static bool may_fail(Node *node, Search *search);

/* A record or array can hold what has no order, and text can lack a collation. */
static bool
is_comparable(Oid type, Oid collation)
{
	Oid element = get_base_element_type(type);

	if (OidIsValid(element))
		return OidIsValid(lookup_type_cache(element, TYPECACHE_CMP_PROC)->cmp_proc) &&
			   is_comparable(element, collation);
	return !type_is_rowtype(type) && (OidIsValid(collation) || !type_is_collatable(type));
}

static bool
are_comparable(List *exprs, Oid collation)
{
	ListCell *cell;

	foreach(cell, exprs)
	{
		if (!is_comparable(exprType(lfirst(cell)), collation))
			return false;
	}
	return true;
}

static bool
is_btree_operator(Oid operator)
{
	CatCList *uses = SearchSysCacheList1(AMOPOPID, ObjectIdGetDatum(operator));
	bool found = false;

	for (int index = 0; index < uses->n_members; index++)
		found |=
			((Form_pg_amop) GETSTRUCT(&uses->members[index]->tuple))->amopmethod == BTREE_AM_OID;
	ReleaseSysCacheList(uses);
	return found;
}

static bool
is_total_comparison(Oid operator, List * arguments, Oid collation)
{
	return (is_btree_operator(operator) || is_btree_operator(get_negator(operator))) &&
		   op_volatile(operator) != PROVOLATILE_VOLATILE && are_comparable(arguments, collation);
}

static bool
aggregate_is_total(const Aggref *aggregate)
{
	Node *argument =
		aggregate->args ? (Node *) linitial_node(TargetEntry, aggregate->args)->expr : NULL;

	if (aggregate->aggfnoid >= FirstGenbkiObjectId)
		return false;
	if (flake_picks_extreme(aggregate->aggfnoid))
		return is_comparable(exprType(argument), aggregate->inputcollid);
	return flake_call_is_total(aggregate->aggfnoid, NIL, InvalidOid);
}

/* Apart from its arguments. */
static bool
node_is_total(Node *node)
{
	switch (nodeTag(node))
	{
		case T_FuncExpr:
		{
			FuncExpr *call = (FuncExpr *) node;

			return flake_call_is_total(call->funcid, call->args, call->inputcollid);
		}
		case T_OpExpr:
		case T_DistinctExpr:
		case T_NullIfExpr:
		{
			OpExpr *call = (OpExpr *) node;

			return is_total_comparison(call->opno, call->args, call->inputcollid) ||
				   flake_call_is_total(get_opcode(call->opno), call->args, call->inputcollid);
		}
		case T_ScalarArrayOpExpr:
		{
			ScalarArrayOpExpr *call = (ScalarArrayOpExpr *) node;

			return is_total_comparison(call->opno, list_make1(linitial(call->args)),
									   call->inputcollid);
		}
		case T_MinMaxExpr:
			return are_comparable(((MinMaxExpr *) node)->args, ((MinMaxExpr *) node)->inputcollid);
		case T_Aggref:
			return aggregate_is_total((Aggref *) node);
		case T_WindowFunc:
			return flake_call_is_total(((WindowFunc *) node)->winfnoid, NIL, InvalidOid);
		case T_CoerceViaIO:
			return flake_io_cast_is_total((CoerceViaIO *) node);
		case T_SubscriptingRef:
			return flake_subscript_is_total((SubscriptingRef *) node);
		case T_ArrayExpr:
			return !((ArrayExpr *) node)->multidims;
		case T_TargetEntry:
		{
			Node *expr = (Node *) ((TargetEntry *) node)->expr;

			return ((TargetEntry *) node)->ressortgroupref == 0 ||
				   is_comparable(exprType(expr), exprCollation(expr));
		}
		case T_ArrayCoerceExpr:
		case T_BooleanTest:
		case T_BoolExpr:
		case T_CaseExpr:
		case T_CaseTestExpr:
		case T_CoalesceExpr:
		case T_CollateExpr:
		case T_Const:
		case T_FieldSelect:
		case T_FromExpr:
		case T_GroupingFunc:
		case T_JoinExpr:
		case T_List:
		case T_NullTest:
		case T_Param:
		case T_RangeTblRef:
		case T_RelabelType:
		case T_RowExpr:
		case T_SetOperationStmt:
		case T_SortGroupClause:
		case T_SQLValueFunction:
		case T_Var:
			return true;
		default:
			return false;
	}
}

static bool
is_volatile_or_foreign(Oid function, void *unused)
{
	return function >= FirstGenbkiObjectId || func_volatile(function) == PROVOLATILE_VOLATILE;
}

/*
 * False for the likes of now() - interval '1 day'. The planner evaluates those for its estimates,
 * so they fail on heap too, whether or not a row reaches them.
 */
static bool
is_unknown_to_planner(Node *node, FlakeRewrite *rewrite)
{
	if (node == NULL)
		return false;
	if (IsA(node, Param))
		return ((Param *) node)->paramkind != PARAM_EXTERN || !rewrite->knows_parameters;
	if (!IsA(node, FuncExpr) && !IsA(node, OpExpr) && !IsA(node, CoerceViaIO) &&
		!IsA(node, RelabelType) && !IsA(node, Const) && !IsA(node, SQLValueFunction) &&
		!IsA(node, List) && !IsA(node, ArrayExpr))
		return true;
	return check_functions_in_node(node, is_volatile_or_foreign, NULL) ||
		   expression_tree_walker(node, is_unknown_to_planner, rewrite);
}

static bool
query_may_fail(Query *query, Search *search)
{
	const FlakeScope *parent = search->scope;
	FlakeScope scope = flake_scope_below(parent, query);
	bool fails;
	ListCell *cell;

	if (query->commandType != CMD_SELECT || query->rowMarks != NIL || query->hasTargetSRFs ||
		query->hasRecursive || (query->limitCount && flake_constant_limit(query->limitCount) < 0) ||
		(query->limitOffset && flake_constant_limit(query->limitOffset) < 0))
		return true;
	foreach(cell, query->windowClause)
	{
		if (lfirst_node(WindowClause, cell)->startOffset ||
			lfirst_node(WindowClause, cell)->endOffset)
			return true;
	}
	search->scope = &scope;
	fails = query_tree_walker(query, may_fail, search,
							  QTW_EXAMINE_RTES_BEFORE | QTW_IGNORE_CTE_SUBQUERIES);
	search->scope = parent;
	return fails;
}

/* A CTE that is computed once, and that the outer query reads itself, fails with or without us. */
static bool
is_read_by_origin(const CommonTableExpr *cte, const FlakeScope *origin)
{
	const FlakeScope *definer;
	ListCell *cell;

	if (cte->ctematerialized == CTEMaterializeNever)
		return false;
	foreach(cell, origin->query->rtable)
	{
		RangeTblEntry *entry = lfirst(cell);

		if (entry->rtekind == RTE_CTE && flake_find_cte(origin, entry, &definer) == cte)
			return true;
	}
	return false;
}

static bool
cte_may_fail(const RangeTblEntry *entry, Search *search)
{
	const FlakeScope *reader = search->scope;
	const FlakeScope *definer;
	CommonTableExpr *cte = flake_find_cte(reader, entry, &definer);
	bool fails;

	if (cte->cterecursive)
		return true;
	if (list_member_ptr(search->seen_ctes, cte) || is_read_by_origin(cte, search->origin))
		return false;
	search->seen_ctes = lappend(search->seen_ctes, cte);
	search->scope = definer;
	fails = may_fail(cte->ctequery, search);
	search->scope = reader;
	return fails;
}

static bool
table_may_fail(const RangeTblEntry *entry)
{
	Relation relation = relation_open(entry->relid, NoLock);
	bool fails = entry->relkind == RELKIND_FOREIGN_TABLE || !RelationIsPopulated(relation) ||
				 flake_has_virtual_columns(RelationGetDescr(relation));

	relation_close(relation, NoLock);
	return fails;
}

/* The walker goes on to the entry's subquery, expressions and row security policies. */
static bool
entry_may_fail(const RangeTblEntry *entry, Search *search)
{
	if (entry->rtekind == RTE_CTE)
		return cte_may_fail(entry, search);
	if (entry->rtekind == RTE_RELATION)
		return table_may_fail(entry);
	return entry->rtekind == RTE_FUNCTION || entry->rtekind == RTE_TABLEFUNC;
}

static bool
has_any_column(Node *node, void *unused)
{
	return node != NULL && (IsA(node, Var) || expression_tree_walker(node, has_any_column, NULL));
}

/* One point for the whole statement is like a table's name: if it is wrong, it is so for any row.
 */
static bool
point_may_vary(Node *point)
{
	return contain_volatile_functions(point) || checkExprHasSubLink(point) ||
		   has_any_column(point, NULL);
}

static bool
may_return_too_many_rows(const SubLink *link)
{
	const Query *query = (Query *) link->subselect;

	if (link->subLinkType == EXISTS_SUBLINK || link->subLinkType == ANY_SUBLINK ||
		link->subLinkType == ALL_SUBLINK)
		return false;
	if (link->subLinkType != EXPR_SUBLINK)
		return true;
	if (query->hasAggs && query->groupClause == NIL && query->groupingSets == NIL)
		return false;
	return query->limitCount == NULL || flake_constant_limit(query->limitCount) != 1 ||
		   query->limitOption == LIMIT_OPTION_WITH_TIES;
}

static bool
may_fail(Node *node, Search *search)
{
	List *operands;

	if (node == NULL)
		return false;
	if ((operands = flake_guarded_operands(node)) != NIL)
		return may_fail((Node *) operands, search);
	if (IsA(node, Query))
		return query_may_fail((Query *) node, search);
	if (IsA(node, TableSampleClause) && flake_past_point((TableSampleClause *) node) != NULL)
		return point_may_vary((Node *) flake_past_point((TableSampleClause *) node));
	if (IsA(node, RangeTblEntry))
		return entry_may_fail((RangeTblEntry *) node, search);
	if (IsA(node, SubLink) ? may_return_too_many_rows((SubLink *) node) : !node_is_total(node))
		return is_unknown_to_planner(node, search->scope->rewrite);
	return expression_tree_walker(node, may_fail, search);
}

bool
flake_may_fail(const FlakeScope *scope, Node *node)
{
	Search search = {scope, scope, NIL};

	return may_fail(node, &search);
}

bool
flake_planned_may_fail(List *exprs)
{
	return flake_may_fail(&(FlakeScope){&(FlakeRewrite){0}, &(Query){0}, NULL}, (Node *) exprs);
}
