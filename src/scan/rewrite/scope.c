/*
 * The tables that a query reads, and what its conditions and their constraints say about NULLs.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/relation.h"
#include "catalog/pg_am_d.h"
#include "catalog/pg_inherits.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "parser/parsetree.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/syscache.h"

#include "src/am/table.h"
#include "src/scan/plan/past.h"
#include "src/scan/plan/plan.h"
#include "src/scan/rewrite/scope.h"

typedef bool (*TableTest)(const RangeTblEntry *entry);

CommonTableExpr *
flake_find_cte(const FlakeScope *scope, const RangeTblEntry *entry, const FlakeScope **definer)
{
	ListCell *cell;

	for (Index level = 0; level < entry->ctelevelsup && scope != NULL; level++)
		scope = scope->parent;
	*definer = scope;
	foreach(cell, scope ? scope->query->cteList : NIL)
	{
		if (strcmp(lfirst_node(CommonTableExpr, cell)->ctename, entry->ctename) == 0)
			return lfirst(cell);
	}
	elog(ERROR, "could not find CTE \"%s\"", entry->ctename);
}

static bool
reads_table(const FlakeScope *scope, TableTest test, List **seen_ctes)
{
	ListCell *cell;

	check_stack_depth();
	foreach(cell, scope->query->rtable)
	{
		RangeTblEntry *entry = lfirst(cell);
		const FlakeScope *parent = scope;
		Query *below = entry->rtekind == RTE_SUBQUERY ? entry->subquery : NULL;
		FlakeScope inner;

		if (entry->rtekind == RTE_RELATION && test(entry))
			return true;
		if (entry->rtekind == RTE_CTE)
		{
			CommonTableExpr *cte = flake_find_cte(scope, entry, &parent);

			if (list_member_ptr(*seen_ctes, cte))
				continue;
			*seen_ctes = lappend(*seen_ctes, cte);
			below = (Query *) cte->ctequery;
		}
		inner = flake_scope_below(parent, below);
		if (below != NULL && reads_table(&inner, test, seen_ctes))
			return true;
	}
	return false;
}

/* Without opening it, since that would lock a partition that the planner may prune. */
static bool
may_be_flake_table(Oid table)
{
	HeapTuple row = SearchSysCache1(RELOID, ObjectIdGetDatum(table));
	Oid method;

	if (!HeapTupleIsValid(row))
		return false;
	method = ((Form_pg_class) GETSTRUCT(row))->relam;
	ReleaseSysCache(row);
	return OidIsValid(method) && method != HEAP_TABLE_AM_OID;
}

/* An empty flake table counts for one. */
static uint64
count_own_rows(Oid table)
{
	Relation relation =
		may_be_flake_table(table) ? try_relation_open(table, AccessShareLock) : NULL;
	uint64 rows = 0;

	if (relation == NULL)
		return 0;
	if (flake_is_table(relation))
	{
		uint64 other_rows;

		rows = flake_table_planning_manifest(relation, &other_rows)->rows;
		rows = Max(rows + other_rows, 1);
	}
	relation_close(relation, NoLock);
	return rows;
}

/* Looks at no more partitions than it takes to reach "enough". */
static uint64
count_flake_rows(Oid table, bool with_children, uint64 enough)
{
	uint64 rows = count_own_rows(table);
	ListCell *cell;

	foreach(cell, with_children ? find_inheritance_children(table, NoLock) : NIL)
	{
		if (rows >= enough)
			break;
		rows += count_flake_rows(lfirst_oid(cell), true, enough - rows);
	}
	return rows;
}

/* The present says little of the past's size. */
static bool
is_engine_table(const RangeTblEntry *entry)
{
	uint64 enough =
		flake_engine_is_forced() || flake_entry_may_be_past(entry) ? 1 : FLAKE_SMALL_TABLE_ROWS;

	return count_flake_rows(entry->relid, entry->inh, enough) >= enough;
}

static bool
is_indexed_table(const RangeTblEntry *entry)
{
	Relation relation = relation_open(entry->relid, NoLock);
	bool has_index = RelationGetIndexList(relation) != NIL;

	relation_close(relation, NoLock);
	return has_index && !flake_entry_may_be_past(entry);
}

bool
flake_reads_engine_table(const FlakeScope *scope)
{
	List *seen_ctes = NIL;

	return reads_table(scope, is_engine_table, &seen_ctes);
}

bool
flake_reads_indexed_table(const FlakeScope *scope)
{
	List *seen_ctes = NIL;

	return reads_table(scope, is_indexed_table, &seen_ctes);
}

static Node *
without_relabeling(Node *expr)
{
	while (IsA(expr, RelabelType))
		expr = (Node *) ((RelabelType *) expr)->arg;
	return expr;
}

/* The table of which it is a plain column, or NULL. */
static RangeTblEntry *
column_table(const Query *query, Node *expr)
{
	Var *column = (Var *) expr;
	RangeTblEntry *entry;

	if (!IsA(expr, Var) || column->varlevelsup != 0 || column->varattno <= 0)
		return NULL;
	entry = rt_fetch(column->varno, query->rtable);
	return entry->rtekind == RTE_RELATION ? entry : NULL;
}

bool
flake_is_engine_column(const FlakeScope *scope, Node *expr)
{
	RangeTblEntry *table = column_table(scope->query, without_relabeling(expr));

	return table != NULL && is_engine_table(table);
}

/* Can an outer join at or below "tree" fill the relation's columns with NULLs? */
static bool
is_on_nullable_side(Node *tree, int relation, bool nullable)
{
	ListCell *cell;

	check_stack_depth();
	if (IsA(tree, RangeTblRef))
		return nullable && ((RangeTblRef *) tree)->rtindex == relation;
	if (IsA(tree, JoinExpr))
	{
		JoinExpr *join = (JoinExpr *) tree;
		bool keeps_left = join->jointype == JOIN_INNER || join->jointype == JOIN_LEFT;
		bool keeps_right = join->jointype == JOIN_INNER || join->jointype == JOIN_RIGHT;

		return is_on_nullable_side(join->larg, relation, nullable || !keeps_left) ||
			   is_on_nullable_side(join->rarg, relation, nullable || !keeps_right);
	}
	foreach(cell, castNode(FromExpr, tree)->fromlist)
	{
		if (is_on_nullable_side(lfirst(cell), relation, nullable))
			return true;
	}
	return false;
}

/* A child by inheritance may drop its parent's NOT NULL, and a partition may not. */
static bool
has_not_null_constraint(const RangeTblEntry *table, AttrNumber column)
{
	Relation relation;
	bool has_constraint;

	if (flake_entry_may_be_past(table))
		return false;
	if (table->relkind != RELKIND_PARTITIONED_TABLE &&
		(table->relkind != RELKIND_RELATION || (table->inh && has_subclass(table->relid))))
		return false;
	relation = relation_open(table->relid, NoLock);
	has_constraint = flake_column_is_not_null(RelationGetDescr(relation), column - 1);
	relation_close(relation, NoLock);
	return has_constraint;
}

static bool
rejects_null(Node *condition, Node *expr)
{
	ListCell *cell;

	if (IsA(condition, NullTest))
		return ((NullTest *) condition)->nulltesttype == IS_NOT_NULL &&
			   equal(((NullTest *) condition)->arg, expr);
	if (!IsA(condition, OpExpr) || !op_strict(((OpExpr *) condition)->opno))
		return false;
	foreach(cell, ((OpExpr *) condition)->args)
	{
		if (equal(without_relabeling(lfirst(cell)), expr))
			return true;
	}
	return false;
}

bool
flake_is_never_null(const Query *query, Node *expr, List *conditions)
{
	RangeTblEntry *table;
	ListCell *cell;

	expr = without_relabeling(expr);
	if (IsA(expr, Const))
		return !((Const *) expr)->constisnull;
	if (IsA(expr, CoalesceExpr))
		return flake_is_never_null(query, llast(((CoalesceExpr *) expr)->args), conditions);
	foreach(cell, conditions)
	{
		if (rejects_null(lfirst(cell), expr))
			return true;
	}
	table = column_table(query, expr);
	return table != NULL &&
		   !is_on_nullable_side((Node *) query->jointree, ((Var *) expr)->varno, false) &&
		   has_not_null_constraint(table, ((Var *) expr)->varattno);
}
