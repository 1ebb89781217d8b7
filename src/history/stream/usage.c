/*
 * A column is unused if queries only pass it on, as SELECT * does, until one leaves it out.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "parser/parsetree.h"

#include "src/base/compat.h"
#include "src/history/stream/usage.h"

typedef struct ColumnSearch
{
	const FlakeQueryLevel *level;
	int range_index;
	AttrNumber number;
	Index depth; /* of the walk, below that level */
} ColumnSearch;

typedef struct CteSearch
{
	const FlakeQueryLevel *level; /* where the walk is */
	const char *name;
	AttrNumber number;
	Index depth;
} CteSearch;

static bool
find_cte_use(Node *node, CteSearch *search)
{
	FlakeQueryLevel level = {(Query *) node, search->level};
	CteSearch below = {&level, search->name, search->number, search->depth + 1};
	ListCell *cell;

	if (node == NULL || !IsA(node, Query))
		return expression_tree_walker(node, find_cte_use, search);
	foreach(cell, level.query->rtable)
	{
		const RangeTblEntry *entry = lfirst(cell);

		if (entry->rtekind == RTE_CTE && entry->ctelevelsup == search->depth &&
			strcmp(entry->ctename, search->name) == 0 &&
			flake_column_is_used(&level, foreach_current_index(cell) + 1, search->number))
			return true;
	}
	return query_tree_walker(level.query, find_cte_use, &below, 0);
}

static bool
is_union_all(const Node *part)
{
	const SetOperationStmt *operation = (const SetOperationStmt *) part;

	check_stack_depth();
	return !IsA(part, SetOperationStmt) ||
		   (operation->op == SETOP_UNION && operation->all && is_union_all(operation->larg) &&
			is_union_all(operation->rarg));
}

/* For a column of the query's own result. */
static bool
output_is_used(const FlakeQueryLevel *level, AttrNumber number)
{
	const Query *outer = level->outer != NULL ? level->outer->query : NULL;
	const TargetEntry *target = get_tle_by_resno(level->query->targetList, number);
	ListCell *cell;

	if (outer == NULL || level->query->commandType != CMD_SELECT || target->resjunk ||
		target->ressortgroupref != 0)
		return true;
	foreach(cell, outer->rtable)
	{
		if (lfirst_node(RangeTblEntry, cell)->subquery != level->query)
			continue;
		if (outer->setOperations != NULL)
			return !is_union_all(outer->setOperations) || output_is_used(level->outer, number);
		return flake_column_is_used(level->outer, foreach_current_index(cell) + 1, number);
	}
	foreach(cell, outer->hasRecursive ? NIL : outer->cteList)
	{
		const CommonTableExpr *cte = lfirst(cell);
		CteSearch search = {level->outer->outer, cte->ctename, number};

		if (cte->ctequery == (Node *) level->query)
			return find_cte_use((Node *) level->outer->query, &search);
	}
	return true;
}

static bool find_use(Node *node, ColumnSearch *search);

static bool
is_the_column(const Node *node, const ColumnSearch *search)
{
	const Var *column = (const Var *) node;

	return IsA(node, Var) && column->varlevelsup == 0 && column->varno == search->range_index &&
		   column->varattno == search->number;
}

/* A join's own columns are its whole row, and those that USING merges. */
static bool
reads_the_column(const Var *column, const ColumnSearch *search)
{
	const RangeTblEntry *entry = rt_fetch(column->varno, search->level->query->rtable);
	ColumnSearch own = {search->level, search->range_index, search->number};

	if (entry->rtekind == RTE_JOIN)
		return find_use(column->varattno > 0 ? list_nth(entry->joinaliasvars, column->varattno - 1)
											 : (Node *) entry->joinaliasvars,
						&own);
	return column->varno == search->range_index &&
		   (column->varattno == search->number || column->varattno == 0);
}

static bool
find_use(Node *node, ColumnSearch *search)
{
	ColumnSearch below = {search->level, search->range_index, search->number, search->depth + 1};

	if (node == NULL)
		return false;
	if (IsA(node, Var))
		return ((Var *) node)->varlevelsup == search->depth &&
			   reads_the_column((Var *) node, search);
	if (IsA(node, TargetEntry) && search->depth == 0 &&
		is_the_column((Node *) ((TargetEntry *) node)->expr, search) &&
		list_member_ptr(search->level->query->targetList, node))
		return output_is_used(search->level, ((TargetEntry *) node)->resno);
	if (IsA(node, Query))
		return query_tree_walker((Query *) node, find_use, &below, QTW_IGNORE_JOINALIASES);
	return expression_tree_walker(node, find_use, search);
}

bool
flake_column_is_used(const FlakeQueryLevel *level, int range_index, AttrNumber number)
{
	ColumnSearch search = {level, range_index, number};

	CHECK_FOR_INTERRUPTS();
	return query_tree_walker(level->query, find_use, &search, QTW_IGNORE_JOINALIASES);
}
