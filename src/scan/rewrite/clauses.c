/*
 * Finds the subqueries in one query's clauses, and the rows for which each is evaluated.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/clauses.h"
#include "optimizer/optimizer.h"
#include "rewrite/rewriteManip.h"

#include "src/base/compat.h"
#include "src/scan/rewrite/join.h"

typedef struct Visit
{
	FlakeSite site;

	/* Expressions, and what replaces each, so that a repeated subquery is joined once. */
	List *originals;
	List *replacements;
} Visit;

static Node *rewrite_value(Node *node, Visit *visit);

static bool
is_worth_trying(const FlakeSite *site, const SubLink *link)
{
	FlakeScope below = flake_scope_below(site->scope, (Query *) link->subselect);
	bool is_correlated = flake_reaches_up(link->subselect, 1);

	if (!is_correlated && (link->testexpr == NULL || site->keeps_uncorrelated))
		return false;
	if (flake_reaches_up(link->subselect, 2) ||
		(!flake_reads_engine_table(&below) && !flake_reads_engine_table(site->scope)) ||
		!flake_has_privileges(below.rewrite))
		return false;
	if (is_correlated && below.rewrite->spares_indexed && flake_reads_indexed_table(&below))
	{
		below.rewrite->has_spared = true;
		return false;
	}
	return true;
}

static bool
is_membership(const Node *node)
{
	SubLinkType type = IsA(node, SubLink) ? ((const SubLink *) node)->subLinkType : EXPR_SUBLINK;

	return type == EXISTS_SUBLINK || type == ANY_SUBLINK || type == ALL_SUBLINK;
}

static Node *
rewrite_sublink(SubLink *link, FlakeSite *site, bool null_is_false)
{
	Expr *result = NULL;

	if (!is_worth_trying(site, link))
		return (Node *) link;
	if (link->subLinkType == EXPR_SUBLINK)
		result = flake_rewrite_scalar(site, link);
	else if (link->subLinkType == EXISTS_SUBLINK)
		result = flake_rewrite_exists(site, link);
	else if (is_membership((Node *) link))
		result = flake_rewrite_in(site, link, null_is_false);
	return result ? (Node *) result : (Node *) link;
}

/* For an expression of which it only matters whether it is true. */
static Node *
rewrite_test(Node *node, Visit *visit)
{
	List *arguments = NIL;
	ListCell *cell;

	check_stack_depth();
	if (IsA(node, SubLink) && ((SubLink *) node)->subLinkType == ANY_SUBLINK)
		return rewrite_sublink((SubLink *) node, &visit->site, true);
	if (!is_andclause(node) && !is_orclause(node))
		return rewrite_value(node, visit);

	/* AND goes on after a NULL, but not after false. */
	if (is_andclause(node) && flake_may_fail(visit->site.scope, node))
		return rewrite_value(node, visit);
	foreach(cell, ((BoolExpr *) node)->args)
		arguments = lappend(arguments, rewrite_test(lfirst(cell), visit));
	return (Node *) makeBoolExpr(((BoolExpr *) node)->boolop, arguments, -1);
}

static Node *
find_replacement(Node *node, const Visit *visit)
{
	ListCell *original;
	ListCell *replacement;

	forboth(original, visit->originals, replacement, visit->replacements)
	{
		if (equal(lfirst(original), node))
			return copyObject(lfirst(replacement));
	}
	return NULL;
}

static void
remember_replacement(Visit *visit, Node *original, Node *replacement)
{
	visit->originals = lappend(visit->originals, original);
	visit->replacements = lappend(visit->replacements, replacement);
}

static Node *
rewrite_value(Node *node, Visit *visit)
{
	Node *result;

	if (node == NULL)
		return NULL;
	if (IsA(node, CaseWhen))
	{
		CaseWhen *arm = makeNode(CaseWhen);

		arm->expr = (Expr *) rewrite_test((Node *) ((CaseWhen *) node)->expr, visit);
		arm->result = (Expr *) rewrite_value((Node *) ((CaseWhen *) node)->result, visit);
		arm->location = -1;
		return (Node *) arm;
	}
	if (IsA(node, Aggref) && ((Aggref *) node)->agglevelsup > 0)
		return node;
	if (!IsA(node, SubLink))
		return expression_tree_mutator(node, rewrite_value, visit);
	result = find_replacement(node, visit);
	if (result == NULL)
	{
		result = rewrite_sublink((SubLink *) node, &visit->site, false);
		remember_replacement(visit, node, result);
	}
	return result;
}

static Node *
fill_with_nulls(Node *node, int *relation)
{
	Var *column = (Var *) node;

	if (node == NULL)
		return NULL;
	if (IsA(node, Var) && column->varlevelsup == 0 && column->varno == *relation)
		return (Node *) makeNullConst(column->vartype, column->vartypmod, column->varcollid);
	return expression_tree_mutator(node, fill_with_nulls, relation);
}

/* As count(*) > 0 does, without being strict. The planner can then make it an inner join. */
static bool
needs_match(Node *condition, const NullTest *match)
{
	int relation = castNode(Var, match->arg)->varno;
	Node *unmatched;

	if (bms_is_member(relation, find_nonnullable_rels(condition)) || checkExprHasSubLink(condition))
		return false;
	unmatched = eval_const_expressions(NULL, fill_with_nulls(condition, &relation));
	return IsA(unmatched, Const) &&
		   (((Const *) unmatched)->constisnull || !DatumGetBool(((Const *) unmatched)->constvalue));
}

/* Returns the conditions that replace one of WHERE or ON. */
static List *
rewrite_condition(Node *condition, FlakeSite site)
{
	bool negated = is_notclause(condition);
	Node *operand = negated ? (Node *) get_notclausearg(condition) : condition;
	Visit visit = {.site = site};
	List *result;
	ListCell *cell;

	if (flake_is_joinable_exists(operand))
		return list_make1(condition);
	if (is_membership(operand))
	{
		Expr *exists = is_worth_trying(&site, (SubLink *) operand)
						   ? flake_rewrite_membership(&site, (SubLink *) operand, negated)
						   : NULL;

		return list_make1(exists ? (Node *) exists : condition);
	}
	visit.site.pins_values = flake_may_fail(site.scope, condition);
	condition = rewrite_test(condition, &visit);
	result = list_make1(condition);
	foreach(cell, visit.site.pins_values ? NIL : visit.site.matches)
	{
		if (needs_match(condition, lfirst(cell)))
			result = lappend(result, lfirst(cell));
	}
	return result;
}

/*
 * A join comes after the other conditions on its table. So does a correlated subquery on heap, but
 * a hashed one is cheap enough to come first, and may be meant to guard the conditions that follow.
 */
static void
rewrite_where(const FlakeScope *scope, FromExpr *from)
{
	List *conditions = flake_conjuncts(from->quals);
	List *result = NIL;
	ListCell *cell;

	foreach(cell, conditions)
	{
		FlakeSite site = {.scope = scope, .from = from, .conditions = conditions};
		Node *condition = lfirst(cell);

		if (!checkExprHasSubLink(condition) || contain_volatile_functions(condition))
		{
			result = lappend(result, condition);
			continue;
		}
		site.keeps_uncorrelated = flake_may_fail(
			scope, (Node *) list_copy_tail(conditions, foreach_current_index(cell) + 1));
		result = list_concat(result, rewrite_condition(condition, site));
	}
	from->quals = flake_conjunction(result);
}

/* The conditions of an inner join are those of a WHERE above it. */
static Node *
rewrite_tree(const FlakeScope *scope, Node *tree)
{
	JoinExpr *join = (JoinExpr *) tree;
	int joins_before;
	FromExpr *from;
	ListCell *cell;

	check_stack_depth();
	if (IsA(tree, RangeTblRef))
		return tree;
	if (IsA(tree, FromExpr))
	{
		foreach(cell, ((FromExpr *) tree)->fromlist)
			lfirst(cell) = rewrite_tree(scope, lfirst(cell));
		rewrite_where(scope, (FromExpr *) tree);
		return tree;
	}
	join->larg = rewrite_tree(scope, join->larg);
	join->rarg = rewrite_tree(scope, join->rarg);
	if (join->jointype != JOIN_INNER || !checkExprHasSubLink(join->quals))
		return tree;
	joins_before = scope->rewrite->join_count;
	from = makeFromExpr(list_make1(join), join->quals);
	rewrite_where(scope, from);
	if (scope->rewrite->join_count == joins_before)
		return tree;
	join->quals = NULL;
	return (Node *) from;
}

/* Whatever takes a query's results could fail, and could be merged with the query. */
static Visit
visit_results(const FlakeScope *scope)
{
	FromExpr *from = scope->query->jointree;

	return (Visit){.site = {.scope = scope,
							.from = from,
							.conditions = flake_conjuncts(from->quals),
							.pins_values = true}};
}

/* With ORDER BY and LIMIT, heap evaluates an expensive target only for the rows it returns. */
static void
rewrite_targets(const FlakeScope *scope)
{
	Query *query = scope->query;
	Visit visit = visit_results(scope);
	ListCell *cell;

	foreach(cell, query->targetList)
	{
		TargetEntry *target = lfirst(cell);
		bool is_postponed =
			query->sortClause != NIL && query->limitCount != NULL && target->ressortgroupref == 0;

		if (checkExprHasSubLink((Node *) target->expr) &&
			!(is_postponed && flake_may_fail(scope, (Node *) target->expr)))
			target->expr = (Expr *) rewrite_value((Node *) target->expr, &visit);
	}
}

typedef struct GroupedVisit
{
	Visit rows;
	Visit keys; /* only its replacements */
} GroupedVisit;

static Node *
rewrite_grouping_input(Node *node, GroupedVisit *visit)
{
	Node *key;

	if (node == NULL)
		return NULL;
	if (IsA(node, Aggref))
	{
		Aggref *aggregate = (Aggref *) rewrite_value(node, &visit->rows);

		aggregate->aggdirectargs = ((Aggref *) node)->aggdirectargs;
		return (Node *) aggregate;
	}
	key = find_replacement(node, &visit->keys);
	return key ? key : expression_tree_mutator(node, rewrite_grouping_input, visit);
}

/*
 * Grouping keys and the arguments of aggregates. Before PostgreSQL 18 a key's expression is
 * repeated wherever it is used, and since then it is in an entry of the range table.
 */
static void
rewrite_grouping_inputs(const FlakeScope *scope)
{
	Query *query = scope->query;
	GroupedVisit visit = {.rows = visit_results(scope)};
	List **shared_keys = NULL;
	ListCell *cell;

	for (int index = 0; index < list_length(query->rtable) && shared_keys == NULL; index++)
		shared_keys = flake_group_expressions(list_nth_node(RangeTblEntry, query->rtable, index));
	if (shared_keys != NULL)
		*shared_keys = (List *) rewrite_value((Node *) *shared_keys, &visit.rows);
	foreach(cell, shared_keys ? NIL : query->groupClause)
	{
		Node *key = get_sortgroupclause_expr(lfirst(cell), query->targetList);

		if (checkExprHasSubLink(key))
			remember_replacement(&visit.keys, key, rewrite_value(key, &visit.rows));
	}
	query->targetList = (List *) rewrite_grouping_input((Node *) query->targetList, &visit);
	query->havingQual = rewrite_grouping_input(query->havingQual, &visit);
}

/* HAVING and the targets of a grouped query are joined to the groups, in a query above them. */
static void
rewrite_grouping_results(const FlakeScope *scope)
{
	int joins_before = scope->rewrite->join_count;
	FlakeScope above = *scope;

	above.query = flake_split_grouping(scope->query);
	if (above.query == NULL)
		return;
	flake_rewrite_clauses(&above);
	if (scope->rewrite->join_count != joins_before)
		*scope->query = *above.query;
}

void
flake_rewrite_clauses(const FlakeScope *scope)
{
	Query *query = scope->query;

	if (query->jointree->fromlist == NIL)
		return;
	rewrite_tree(scope, (Node *) query->jointree);
	if (!query->hasAggs && query->groupClause == NIL && query->groupingSets == NIL &&
		query->havingQual == NULL)
	{
		rewrite_targets(scope);
		return;
	}
	rewrite_grouping_inputs(scope);
	if (query->groupClause != NIL)
		rewrite_grouping_results(scope);
}
