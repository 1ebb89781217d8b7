/*
 * Traces an expression to the statistics of the columns that it comes from.
 */
#include "postgres.h"

#include <math.h>

#include "access/htup_details.h"
#include "catalog/pg_statistic.h"
#include "catalog/pg_type_d.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "optimizer/pathnode.h"
#include "optimizer/paths.h"
#include "parser/parsetree.h"
#include "optimizer/tlist.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/selfuncs.h"

#include "src/scan/plan/domain.h"
#include "src/scan/plan/group_size.h"
#include "src/scan/plan/planning.h"

/* The children of a parent that are looked at. */
#define MOST_CHILDREN 16

/* The domains of several sources of one column. */
typedef struct Union
{
	FlakeDomain domain;
	int sources;
	bool has_unknown;
	double rows;
	double values; /* the sum of their distinct values */
	double spans;  /* and of the lengths of their ranges */
	List *constants;
} Union;

/* In a list that is the fdw_private of a subquery or CTE. Each may read those before it twice. */
typedef struct TracedColumn
{
	AttrNumber attribute;
	FlakeDomain domain;
} TracedColumn;

Var *
flake_plain_column(Node *expr)
{
	while (IsA(expr, RelabelType) || IsA(expr, PlaceHolderVar))
		expr = (Node *) (IsA(expr, RelabelType) ? ((RelabelType *) expr)->arg
												: ((PlaceHolderVar *) expr)->phexpr);
	return IsA(expr, Var) && ((Var *) expr)->varlevelsup == 0 && ((Var *) expr)->varattno > 0
			   ? (Var *) expr
			   : NULL;
}

static void
widen_range(FlakeDomain *domain, double least, double greatest)
{
	domain->least = domain->has_range ? Min(domain->least, least) : least;
	domain->greatest = domain->has_range ? Max(domain->greatest, greatest) : greatest;
	domain->has_range = true;
}

double
flake_number(Oid type, Datum datum)
{
	switch (type)
	{
		case INT2OID:
			return DatumGetInt16(datum);
		case INT4OID:
		case DATEOID:
			return DatumGetInt32(datum);
		case INT8OID:
			return (double) DatumGetInt64(datum);
		case FLOAT8OID:
			return DatumGetFloat8(datum);
		case NUMERICOID:
			return DatumGetFloat8(DirectFunctionCall1(numeric_float8_no_overflow, datum));
		default:
			return NAN;
	}
}

double
flake_median(PlannerInfo *root, Node *expr)
{
	VariableStatData data;
	AttStatsSlot slot;
	double median = 0;

	if (!IsA(expr, Var))
		return 0;
	examine_variable(root, expr, 0, &data);
	if (HeapTupleIsValid(data.statsTuple) &&
		get_attstatsslot(&slot, data.statsTuple, STATISTIC_KIND_HISTOGRAM, InvalidOid,
						 ATTSTATSSLOT_VALUES))
	{
		median = flake_number(slot.valuetype, slot.values[slot.nvalues / 2]);
		free_attstatsslot(&slot);
	}
	ReleaseVariableStats(data);
	return median;
}

static void
add_slot_range(FlakeDomain *domain, HeapTuple statistics, int kind, Oid type)
{
	AttStatsSlot slot;

	if (!get_attstatsslot(&slot, statistics, kind, InvalidOid, ATTSTATSSLOT_VALUES))
		return;
	for (int index = 0; index < slot.nvalues; index++)
		widen_range(domain, flake_number(type, slot.values[index]),
					flake_number(type, slot.values[index]));
	free_attstatsslot(&slot);
}

static FlakeDomain
stored_domain(PlannerInfo *root, Var *column)
{
	Oid type = column->vartype;
	FlakeDomain domain = {0};
	VariableStatData data;
	bool is_default;

	examine_variable(root, (Node *) column, 0, &data);
	domain.distinct = get_variable_numdistinct(&data, &is_default);
	if (is_default)
		domain.distinct = 0;
	if (HeapTupleIsValid(data.statsTuple))
	{
		domain.null_share = ((Form_pg_statistic) GETSTRUCT(data.statsTuple))->stanullfrac;
		if (type == INT2OID || type == INT4OID || type == INT8OID || type == DATEOID)
		{
			add_slot_range(&domain, data.statsTuple, STATISTIC_KIND_HISTOGRAM, type);
			add_slot_range(&domain, data.statsTuple, STATISTIC_KIND_MCV, type);
		}
	}
	ReleaseVariableStats(data);
	return domain;
}

/* A row's number or rank has as many values as its partition has rows. */
static FlakeDomain
ranking_domain(PlannerInfo *root, const WindowFunc *function, double rows)
{
	FlakeDomain domain = {0};
	ListCell *cell;

	if (function->winfnoid != F_ROW_NUMBER && function->winfnoid != F_RANK_ &&
		function->winfnoid != F_DENSE_RANK_)
		return domain;
	foreach(cell, root->parse->windowClause)
	{
		const WindowClause *window = lfirst(cell);

		if (window->winref == function->winref)
			domain.distinct = domain.remaining =
				Max(rows, 1) /
				flake_estimate_groups(
					root, get_sortgrouplist_exprs(window->partitionClause, root->parse->targetList),
					rows);
	}
	return domain;
}

static FlakeDomain
source_domain(PlannerInfo *root, Node *expr, double rows)
{
	FlakeDomain domain;

	if (IsA(expr, WindowFunc))
		return ranking_domain(root, (WindowFunc *) expr, rows);
	domain = flake_domain(root, expr);
	if (domain.distinct > 0 && rows > 0)
		domain.remaining =
			Min(flake_estimate_groups(root, list_make1(expr), rows), domain.distinct);
	return domain;
}

static void
add_source(Union *all, PlannerInfo *root, Node *expr, double rows)
{
	FlakeDomain source = source_domain(root, expr, rows);

	if (IsA(expr, Const) && !((Const *) expr)->constisnull)
		all->constants = list_append_unique(all->constants, expr);
	all->has_unknown |= source.distinct == 0;
	all->domain.distinct = Max(all->domain.distinct, source.distinct);
	all->domain.remaining = Max(all->domain.remaining, source.remaining);
	all->domain.null_share += source.null_share * rows;
	all->rows += rows;
	all->values += source.distinct;
	if (source.has_range)
	{
		widen_range(&all->domain, source.least, source.greatest);
		all->spans += source.greatest - source.least + 1;
	}
	else
		all->spans = INFINITY;
	all->sources++;
}

/*
 * Sources are taken to share their values, unless their ranges lie apart or each has nearly all
 * different ones. They stand for "scale" times as many.
 */
static FlakeDomain
finish_union(const Union *all, double scale)
{
	FlakeDomain domain = all->domain;
	double span = domain.greatest - domain.least + 1;

	if (all->has_unknown || all->sources == 0)
		return (FlakeDomain){0};
	domain.null_share /= Max(all->rows, 1);
	domain.has_range &= isfinite(all->spans);
	if (domain.has_range)
		domain.distinct = Max(domain.distinct, all->values * Min(span / all->spans, scale));
	else if (all->values > all->rows / 2)
		domain.distinct = all->values * scale;
	domain.distinct = Max(domain.distinct, list_length(all->constants));
	domain.remaining = Max(domain.remaining * domain.distinct / all->domain.distinct, 1);
	return domain;
}

static List *
live_children(PlannerInfo *root, const RelOptInfo *parent)
{
	List *children = NIL;
	ListCell *cell;

	foreach(cell, root->append_rel_list)
	{
		AppendRelInfo *link = lfirst_node(AppendRelInfo, cell);
		RelOptInfo *child = root->simple_rel_array[link->child_relid];

		if (link->parent_relid == parent->relid && child != NULL && !IS_DUMMY_REL(child))
			children = lappend(children, link);
	}
	return children;
}

double
flake_unfiltered_rows(PlannerInfo *root, const RelOptInfo *rel)
{
	double rows = 0;
	ListCell *cell;

	if (!planner_rt_fetch(rel->relid, root)->inh)
		return Max(rel->tuples, rel->rows);
	check_stack_depth();
	foreach(cell, live_children(root, rel))
		rows += flake_unfiltered_rows(
			root, root->simple_rel_array[lfirst_node(AppendRelInfo, cell)->child_relid]);
	return rows;
}

/* The first and the last child are among those looked at, since they often hold the extremes. */
static FlakeDomain
parent_domain(PlannerInfo *root, const RelOptInfo *parent, AttrNumber attribute)
{
	List *children = live_children(root, parent);
	int count = Min(list_length(children), MOST_CHILDREN);
	Union all = {0};

	for (int index = 0; index < count; index++)
	{
		AppendRelInfo *link =
			list_nth(children, index * (list_length(children) - 1) / Max(count - 1, 1));

		if (attribute > list_length(link->translated_vars) ||
			list_nth(link->translated_vars, attribute - 1) == NULL)
			return (FlakeDomain){0};
		add_source(&all, root, list_nth(link->translated_vars, attribute - 1),
				   flake_unfiltered_rows(root, root->simple_rel_array[link->child_relid]));
	}
	return finish_union(&all, (double) list_length(children) / Max(count, 1));
}

static void
add_results(Union *all, PlannerInfo *root, AttrNumber attribute)
{
	const Path *best;
	const TargetEntry *target;

	check_stack_depth();
	if (root == NULL || root->parse->commandType != CMD_SELECT || root->hasRecursion)
	{
		all->has_unknown = true;
		return;
	}
	if (root->parse->setOperations != NULL)
	{
		for (int index = 1; index < root->simple_rel_array_size; index++)
		{
			if (root->simple_rel_array[index] != NULL)
				add_results(all, root->simple_rel_array[index]->subroot, attribute);
		}
		return;
	}
	best = fetch_upper_rel(root, UPPERREL_FINAL, NULL)->cheapest_total_path;
	target = get_tle_by_resno(root->parse->targetList, attribute);
	if (best != NULL && target != NULL)
		add_source(all, root, (Node *) target->expr, best->rows);
}

FlakeDomain
flake_derived_domain(PlannerInfo *root, RelOptInfo *rel, AttrNumber attribute)
{
	const RangeTblEntry *entry = planner_rt_fetch(rel->relid, root);
	Union all = {0};
	TracedColumn *column;
	MemoryContext caller;
	ListCell *cell;

	if (entry->inh)
		return parent_domain(root, rel, attribute);
	if (entry->security_barrier || flake_subroot(root, rel) == NULL)
		return all.domain;
	foreach(cell, (List *) rel->fdw_private)
	{
		column = lfirst(cell);
		if (column->attribute == attribute)
			return column->domain;
	}
	add_results(&all, flake_subroot(root, rel), attribute);
	caller = MemoryContextSwitchTo(GetMemoryChunkContext(rel));
	column = palloc(sizeof(TracedColumn));
	*column = (TracedColumn){attribute, finish_union(&all, 1)};
	rel->fdw_private = lappend(rel->fdw_private, column);
	MemoryContextSwitchTo(caller);
	return column->domain;
}

static FlakeDomain
column_domain(PlannerInfo *root, Var *column)
{
	RelOptInfo *rel = column->varno > 0 && column->varno < root->simple_rel_array_size
						  ? root->simple_rel_array[column->varno]
						  : NULL;
	FlakeDomain domain = {0};

	if (rel == NULL)
		return domain;
	if (rel->rtekind == RTE_SUBQUERY || rel->rtekind == RTE_CTE)
		return flake_derived_domain(root, rel, column->varattno);
	if (planner_rt_fetch(rel->relid, root)->inh)
		domain = flake_derived_domain(root, rel, column->varattno);
	return domain.distinct > 0 ? domain : stored_domain(root, column);
}

/* A function of columns has no more values than they have together. */
FlakeDomain
flake_domain(PlannerInfo *root, Node *expr)
{
	FlakeDomain domain = {.distinct = 1};
	ListCell *cell;

	check_stack_depth();
	if (flake_plain_column(expr) != NULL)
		return column_domain(root, flake_plain_column(expr));
	if (IsA(expr, Const))
		domain.null_share = ((Const *) expr)->constisnull;
	foreach(cell, pull_var_clause(expr, PVC_INCLUDE_AGGREGATES | PVC_INCLUDE_WINDOWFUNCS |
											PVC_RECURSE_PLACEHOLDERS))
	{
		Var *column = flake_plain_column(lfirst(cell));

		domain.distinct *= column != NULL ? column_domain(root, column).distinct : 0;
	}
	return domain;
}
