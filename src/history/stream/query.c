/*
 * The id of a joined row is its parts' ids with hyphens between, and that of a union's row begins
 * with the number of its branch.
 */
#include "postgres.h"

#include "access/relation.h"
#include "access/sysattr.h"
#include "catalog/pg_collation.h"
#include "catalog/pg_inherits.h"
#include "catalog/pg_type.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "parser/parse_relation.h"
#include "parser/parsetree.h"
#include "rewrite/rewriteHandler.h"
#include "rewrite/rewriteManip.h"
#include "utils/fmgroids.h"
#include "utils/rel.h"

#include "src/base/compat.h"
#include "src/history/stream/build.h"
#include "src/history/stream/feed.h"
#include "src/history/stream/query.h"

typedef struct Conversion
{
	List *feeds;
	List *branches; /* as in a feed */
	bool has_ids;
} Conversion;

static Expr *
table_column(TupleDesc descriptor, int range_index, int number)
{
	Form_pg_attribute column = TupleDescAttr(descriptor, number - 1);

	if (column->attisdropped)
		return (Expr *) makeNullConst(INT4OID, -1, InvalidOid);
	return (Expr *) makeVar(range_index, (AttrNumber) number, column->atttypid, column->atttypmod,
							column->attcollation, 0);
}

Query *
flake_source_query(const FlakeSelection *selection, const Bitmapset *computed)
{
	Relation source = relation_open(selection->source_id, AccessShareLock);
	RangeTblEntry *entry = makeNode(RangeTblEntry);
	Query *query = flake_select_from(entry);
	FlakeTableAccess *access;
	ListCell *cell;

	*entry = (RangeTblEntry){T_RangeTblEntry,
							 .rtekind = RTE_RELATION,
							 .relid = selection->source_id,
							 .relkind = source->rd_rel->relkind,
							 .rellockmode = AccessShareLock,
							 .inh = true,
							 .inFromCl = true,
							 .eref = makeAlias(RelationGetRelationName(source), NIL)};
	for (int i = 0; i < RelationGetNumberOfAttributes(source); i++)
		entry->eref->colnames = lappend(
			entry->eref->colnames,
			makeString(pstrdup(NameStr(TupleDescAttr(RelationGetDescr(source), i)->attname))));
	access = flake_add_table_access(query, entry);
	access->requiredPerms = ACL_SELECT;
	foreach(cell, selection->attributes)
	{
		Node *value = (Node *) table_column(RelationGetDescr(source), 1, lfirst_int(cell));

		if (IsA(value, Var) && bms_is_member(foreach_current_index(cell), selection->wanted))
			access->selectedCols = bms_add_member(
				access->selectedCols, lfirst_int(cell) - FirstLowInvalidHeapAttributeNumber);
		if (!bms_is_member(foreach_current_index(cell), computed))
			value =
				(Node *) makeNullConst(exprType(value), exprTypmod(value), exprCollation(value));
		flake_add_column(query, (Expr *) value);
	}
	relation_close(source, NoLock);
	return linitial(QueryRewrite(query));
}

static bool
check_queries(Node *node, void *unused)
{
	if (node == NULL || !IsA(node, Query))
		return expression_tree_walker(node, check_queries, NULL);
	flake_check_query_privileges((Query *) node);
	return query_tree_walker((Query *) node, check_queries, NULL, 0);
}

void
flake_check_source_query(Query *query)
{
	check_queries((Node *) query, NULL);
}

/* An entry that is about to gain a column. */
typedef struct Widening
{
	int range_index;
	const RangeTblEntry *entry;
	Relation table;		   /* or NULL for a subquery */
	Bitmapset *attributes; /* the table's that are used */
} Widening;

static Node *replace_variable(Var *variable, replace_rte_variables_context *context);

/* A virtual column has no stored value. */
static Node *
stored_form(Widening *widening, Var *variable)
{
	Node *value;

	if (TupleDescAttr(RelationGetDescr(widening->table), variable->varattno - 1)->attgenerated !=
		'v')
	{
		widening->attributes = bms_add_member(widening->attributes, variable->varattno);
		return (Node *) copyObject(variable);
	}
	value = build_column_default(widening->table, variable->varattno);
	ChangeVarNodes(value, 1, widening->range_index, 0);
	value =
		replace_rte_variables(value, widening->range_index, 0, replace_variable, widening, NULL);
	IncrementVarSublevelsUp(value, (int) variable->varlevelsup, 0);
	return value;
}

static Node *
whole_row(Widening *widening, const Var *variable)
{
	RowExpr *row = makeNode(RowExpr);
	ListCell *cell;

	row->row_typeid = variable->vartype;
	row->row_format = COERCE_IMPLICIT_CAST;
	row->colnames =
		variable->vartype == RECORDOID ? copyObject(widening->entry->eref->colnames) : NIL;
	row->location = -1;
	if (widening->table == NULL)
	{
		foreach(cell, widening->entry->subquery->targetList)
			if (!lfirst_node(TargetEntry, cell)->resjunk)
				row->args =
					lappend(row->args, makeVarFromTargetEntry(widening->range_index, lfirst(cell)));
	}
	else
		for (int number = 1; number <= RelationGetNumberOfAttributes(widening->table); number++)
		{
			Expr *value =
				table_column(RelationGetDescr(widening->table), widening->range_index, number);

			row->args = lappend(row->args, IsA(value, Var) ? stored_form(widening, (Var *) value)
														   : (Node *) value);
		}
	IncrementVarSublevelsUp((Node *) row, (int) variable->varlevelsup, 0);
	return (Node *) row;
}

static Node *
replace_variable(Var *variable, replace_rte_variables_context *context)
{
	Widening *widening = context->callback_arg;

	if (variable->varattno < 0)
		ereport(ERROR,
				(errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				 errmsg("cannot follow the changes of \"%s\"", widening->entry->eref->aliasname),
				 errdetail("One of its policies uses a system column.")));
	if (variable->varattno == 0)
		return whole_row(widening, variable);
	return widening->table != NULL ? stored_form(widening, variable)
								   : (Node *) copyObject(variable);
}

static Expr *
id_column(int range_index, int number)
{
	return (Expr *) makeVar(range_index, (AttrNumber) number, TEXTOID, -1, DEFAULT_COLLATION_OID,
							0);
}

static Expr *
concatenate(Expr *left, Expr *right)
{
	return (Expr *) makeFuncExpr(F_TEXTCAT, TEXTOID, list_make2(left, right), DEFAULT_COLLATION_OID,
								 DEFAULT_COLLATION_OID, COERCE_EXPLICIT_CALL);
}

static void convert_query(Conversion *conversion, Query *query);

/* Returns the number of the new column. */
static int
convert_subquery(Conversion *conversion, RangeTblEntry *entry)
{
	convert_query(conversion, entry->subquery);
	entry->eref = copyObject(entry->eref);
	while (list_length(entry->eref->colnames) < list_length(entry->subquery->targetList))
		entry->eref->colnames = lappend(entry->eref->colnames, makeString("row_id"));
	return list_length(entry->subquery->targetList);
}

/* Replaces all nodes of the query by copies. */
static Expr *
convert_entry(Conversion *conversion, Query *query, int range_index)
{
	RangeTblEntry *entry = rt_fetch(range_index, query->rtable);
	Widening widening = {range_index, entry,
						 entry->rtekind == RTE_RELATION ? relation_open(entry->relid, NoLock)
														: NULL};
	FlakeFeed *feed;

	*query = *(Query *) replace_rte_variables((Node *) query, range_index, 0, replace_variable,
											  &widening, NULL);
	entry = rt_fetch(range_index, query->rtable);
	if (widening.table == NULL)
		return id_column(range_index, convert_subquery(conversion, entry));
	feed = palloc(sizeof(FlakeFeed));
	*feed = (FlakeFeed){entry->relid,
						entry->inh ? find_all_inheritors(entry->relid, AccessShareLock, NULL)
								   : list_make1_oid(entry->relid),
						widening.attributes, conversion->has_ids, list_copy(conversion->branches)};
	conversion->feeds = lappend(conversion->feeds, feed);
	flake_attach_feed(entry, feed, RelationGetDescr(widening.table));
	relation_close(widening.table, NoLock);
	return id_column(range_index, list_length(entry->eref->colnames));
}

/* Of a part of FROM or of a set operation, from left to right. */
static List *
range_indexes(const Node *part)
{
	List *indexes = NIL;
	ListCell *cell;

	check_stack_depth();
	if (IsA(part, RangeTblRef))
		return list_make1_int(((const RangeTblRef *) part)->rtindex);
	if (IsA(part, JoinExpr))
		return list_concat(range_indexes(((const JoinExpr *) part)->larg),
						   range_indexes(((const JoinExpr *) part)->rarg));
	if (IsA(part, SetOperationStmt))
		return list_concat(range_indexes(((const SetOperationStmt *) part)->larg),
						   range_indexes(((const SetOperationStmt *) part)->rarg));
	foreach(cell, ((const FromExpr *) part)->fromlist)
		indexes = list_concat(indexes, range_indexes(lfirst(cell)));
	return indexes;
}

static Expr *
convert_joins(Conversion *conversion, Query *query)
{
	Expr *id = NULL;
	ListCell *cell;

	foreach(cell, range_indexes((Node *) query->jointree))
	{
		Expr *part = convert_entry(conversion, query, lfirst_int(cell));

		id = id == NULL ? part : concatenate(concatenate(id, flake_text_constant("-")), part);
	}
	return id;
}

static void
widen_operations(Node *node)
{
	SetOperationStmt *operation = (SetOperationStmt *) node;

	if (!IsA(node, SetOperationStmt))
		return;
	operation->colTypes = lappend_oid(list_copy(operation->colTypes), TEXTOID);
	operation->colTypmods = lappend_int(list_copy(operation->colTypmods), -1);
	operation->colCollations =
		lappend_oid(list_copy(operation->colCollations), DEFAULT_COLLATION_OID);
	widen_operations(operation->larg);
	widen_operations(operation->rarg);
}

/* A branch that is a union itself can have only columns as targets, so it gets a query above it. */
static void
wrap_union(RangeTblEntry *entry)
{
	Query *outer = flake_select_from(flake_subquery_entry(entry->subquery, entry->eref));
	ListCell *cell;

	IncrementVarSublevelsUp((Node *) entry->subquery, 1, 1);
	foreach(cell, entry->subquery->targetList)
		flake_add_column(outer, (Expr *) makeVarFromTargetEntry(1, lfirst(cell)));
	entry->subquery = outer;
}

static Expr *
convert_union(Conversion *conversion, Query *query)
{
	List *indexes = range_indexes(query->setOperations);
	List *outer_branches = conversion->branches;
	ListCell *cell;

	foreach(cell, indexes)
	{
		RangeTblEntry *entry = rt_fetch(lfirst_int(cell), query->rtable);
		int branch = foreach_current_index(cell) + 1;
		TargetEntry *id;

		conversion->branches =
			list_concat_copy(outer_branches, list_make2(indexes, makeInteger(branch)));
		if (entry->subquery->setOperations != NULL)
			wrap_union(entry);
		convert_subquery(conversion, entry);
		id = llast(entry->subquery->targetList);
		id->expr = concatenate(flake_text_constant(psprintf("%d:", branch)), id->expr);
	}
	conversion->branches = outer_branches;
	widen_operations(query->setOperations);
	return id_column(linitial_int(indexes), list_length(query->targetList) + 1);
}

static void
convert_query(Conversion *conversion, Query *query)
{
	check_stack_depth();
	query->sortClause = NIL;
	while (query->targetList != NIL && llast_node(TargetEntry, query->targetList)->resjunk)
		query->targetList = list_delete_last(query->targetList);
	flake_add_column(query, query->setOperations != NULL ? convert_union(conversion, query)
														 : convert_joins(conversion, query));
}

List *
flake_feed_query(Query *query, bool has_ids)
{
	Conversion conversion = {.has_ids = has_ids};

	convert_query(&conversion, query);
	if (!has_ids)
		llast_node(TargetEntry, query->targetList)->expr =
			(Expr *) makeNullConst(TEXTOID, -1, DEFAULT_COLLATION_OID);
	return conversion.feeds;
}
