/*
 * Turns "flake.at(NULL::t, point)" into "t TABLESAMPLE flake.past(point)" before the rewriter runs,
 * which then applies a view owner's rights and row security. Any call that stays is run by
 * at_function.c.
 */
#include "postgres.h"

#include "access/relation.h"
#include "access/sysattr.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "parser/analyze.h"
#include "parser/parse_relation.h"
#include "parser/parsetree.h"
#include "rewrite/rewriteManip.h"
#include "tcop/utility.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "src/am/past/scan.h"
#include "src/am/past/travel.h"
#include "src/base/tables.h"
#include "src/history/travel/at.h"

typedef struct Call
{
	Query *query;
	RangeTblEntry *entry;
	int range_index;
	Relation table;
	Expr *point;
	Bitmapset *columns; /* those that the query uses, as in selectedCols */
	Index depth;		/* of a walk, below the query */
} Call;

static post_parse_analyze_hook_type next_post_parse_analyze;

static Expr *
argument(const FuncExpr *function, int number)
{
	ListCell *cell;

	foreach(cell, function->args)
		if (IsA(lfirst(cell), NamedArgExpr) && ((NamedArgExpr *) lfirst(cell))->argnumber == number)
			return ((NamedArgExpr *) lfirst(cell))->arg;
	return list_nth(function->args, number);
}

/* NULL unless the entry is just a call of flake.at(). */
static const FuncExpr *
call_in(const RangeTblEntry *entry)
{
	const FuncExpr *function;

	if (entry->rtekind != RTE_FUNCTION || entry->funcordinality ||
		list_length(entry->functions) != 1)
		return NULL;
	function = (const FuncExpr *) linitial_node(RangeTblFunction, entry->functions)->funcexpr;
	if (!IsA(function, FuncExpr) || list_length(function->args) != 2 ||
		get_func_namespace(function->funcid) != flake_extension_schema() ||
		strcmp(get_func_name(function->funcid), "at") != 0)
		return NULL;
	return function;
}

/* NULL unless the argument is a constant of a table's type. */
static Relation
open_table(const Expr *row)
{
	Oid relation_id = IsA(row, Const) ? get_typ_typrelid(((const Const *) row)->consttype) : 0;
	char kind = OidIsValid(relation_id) ? get_rel_relkind(relation_id) : '\0';
	Relation relation;

	if (kind != RELKIND_RELATION && kind != RELKIND_PARTITIONED_TABLE && kind != RELKIND_MATVIEW)
		return NULL;
	relation = try_relation_open(relation_id, AccessShareLock);
	if (relation == NULL)
		ereport(ERROR, (errcode(ERRCODE_UNDEFINED_TABLE),
						errmsg("table with OID %u was dropped concurrently", relation_id),
						errhint("flake.undrop_table() brings it back with its history.")));
	return relation;
}

/* The parser read the table's columns before it was locked. */
static void
check_column(const Call *call, const Var *var)
{
	TupleDesc descriptor = RelationGetDescr(call->table);

	if (var->varattno > descriptor->natts ||
		(var->varattno > 0 &&
		 TupleDescAttr(descriptor, var->varattno - 1)->atttypid != var->vartype))
		ereport(ERROR, (errcode(ERRCODE_T_R_SERIALIZATION_FAILURE),
						errmsg("columns of table \"%s\" have just been changed",
							   RelationGetRelationName(call->table)),
						errhint("Run the statement again.")));
}

static bool find_columns(Node *node, Call *call);

static void
note_column(Call *call, const Var *var)
{
	const RangeTblEntry *entry = rt_fetch(var->varno, call->query->rtable);
	Index depth = call->depth;

	if (entry == call->entry)
	{
		check_column(call, var);
		call->columns =
			bms_add_member(call->columns, var->varattno - FirstLowInvalidHeapAttributeNumber);
	}
	if (entry->rtekind != RTE_JOIN)
		return;
	call->depth = 0;
	find_columns(var->varattno > 0 ? list_nth(entry->joinaliasvars, var->varattno - 1)
								   : (Node *) entry->joinaliasvars,
				 call);
	call->depth = depth;
}

static bool
find_columns(Node *node, Call *call)
{
	if (node == NULL)
		return false;
	if (IsA(node, Var) && ((Var *) node)->varlevelsup == call->depth)
		note_column(call, (Var *) node);
	if (!IsA(node, Query))
		return expression_tree_walker(node, find_columns, call);
	call->depth++;
	query_tree_walker((Query *) node, find_columns, call, 0);
	call->depth--;
	return false;
}

static bool
uses_column(const Call *call, int number)
{
	return bms_is_member(number - FirstLowInvalidHeapAttributeNumber, call->columns);
}

static void
make_scan(const Call *call, Query *query, RangeTblEntry *entry)
{
	FlakeTableAccess *access;

	entry->rtekind = RTE_RELATION;
	entry->functions = NIL;
	entry->lateral = false;
	entry->relid = RelationGetRelid(call->table);
	entry->relkind = call->table->rd_rel->relkind;
	entry->rellockmode = AccessShareLock;
	entry->inh = true;
	entry->inFromCl = true;
	entry->tablesample = flake_past_clause(call->point);
	access = flake_add_table_access(query, entry);
	access->requiredPerms = ACL_SELECT;
	access->selectedCols = call->columns;
}

/* Its position among the columns that are not dropped. */
static AttrNumber
without_dropped(const Call *call, int number)
{
	int position = 0;

	for (int i = 0; i < number; i++)
		position += strVal(list_nth(call->entry->eref->colnames, i))[0] != '\0';
	return (AttrNumber) position;
}

static void
renumber_join_side(const Call *call, const Node *side, List *numbers)
{
	ListCell *cell;

	if (!IsA(side, RangeTblRef) || ((const RangeTblRef *) side)->rtindex != call->range_index)
		return;
	foreach(cell, numbers)
		lfirst_int(cell) = without_dropped(call, lfirst_int(cell));
}

/* The parser shares some nodes, so this makes copies where it could change them in place. */
static Node *
renumber(Node *node, Call *call)
{
	if (node == NULL)
		return NULL;
	if (IsA(node, Var) && ((Var *) node)->varlevelsup == call->depth)
	{
		Var *var = (Var *) copyObject(node);

		if (var->varno == call->range_index)
			var->varattno = without_dropped(call, var->varattno);
		if ((int) var->varnosyn == call->range_index)
			var->varattnosyn = without_dropped(call, var->varattnosyn);
		return (Node *) var;
	}
	if (IsA(node, JoinExpr) && call->depth == 0)
	{
		const RangeTblEntry *join = rt_fetch(((JoinExpr *) node)->rtindex, call->query->rtable);

		renumber_join_side(call, ((JoinExpr *) node)->larg, join->joinleftcols);
		renumber_join_side(call, ((JoinExpr *) node)->rarg, join->joinrightcols);
	}
	if (!IsA(node, Query))
		return expression_tree_mutator(node, renumber, call);
	call->depth++;
	node = (Node *) query_tree_mutator((Query *) node, renumber, call, 0);
	call->depth--;
	return node;
}

static bool
has_dropped_columns(const Call *call)
{
	int count = list_length(call->entry->eref->colnames);

	return without_dropped(call, count) < count;
}

static List *
live_names(List *names)
{
	List *live = NIL;
	ListCell *cell;

	foreach(cell, names)
		if (strVal(lfirst(cell))[0] != '\0')
			live = lappend(live, lfirst(cell));
	return live;
}

/* Columns that the query does not use are NULL, so that they need no privilege. */
static void
add_targets(const Call *call, Query *subquery, RangeTblEntry *scan)
{
	ListCell *cell;

	foreach(cell, call->entry->eref->colnames)
	{
		int number = foreach_current_index(cell) + 1;
		Form_pg_attribute column = TupleDescAttr(RelationGetDescr(call->table), number - 1);
		bool is_dropped = strVal(lfirst(cell))[0] == '\0';
		Oid type = column->attisdropped ? INT4OID : column->atttypid;
		Expr *value = (Expr *) makeNullConst(type, column->atttypmod, column->attcollation);

		scan->eref->colnames = lappend(
			scan->eref->colnames, makeString(pstrdup(is_dropped ? "" : NameStr(column->attname))));
		if (is_dropped)
			continue;
		if (!column->attisdropped && (uses_column(call, number) || uses_column(call, 0)))
			value = (Expr *) makeVar(1, (AttrNumber) number, type, column->atttypmod,
									 column->attcollation, 0);
		subquery->targetList =
			lappend(subquery->targetList,
					makeTargetEntry(value, (AttrNumber) (list_length(subquery->targetList) + 1),
									pstrdup(NameStr(column->attname)), false));
	}
}

/* SQL has no LATERAL for a table, and a view must be printed as SQL. A subquery has no gaps. */
static void
make_lateral_subquery(Call *call)
{
	Query *subquery = makeNode(Query);
	RangeTblEntry *scan = makeNode(RangeTblEntry);
	RangeTblRef *reference = makeNode(RangeTblRef);
	RangeTblEntry *entry;

	call->point = copyObject(call->point);
	IncrementVarSublevelsUp((Node *) call->point, 1, 0);
	reference->rtindex = 1;
	scan->eref = makeAlias(RelationGetRelationName(call->table), NIL);
	subquery->commandType = CMD_SELECT;
	subquery->canSetTag = true;
	subquery->hasSubLinks = checkExprHasSubLink((Node *) call->point);
	subquery->rtable = list_make1(scan);
	subquery->jointree = makeFromExpr(list_make1(reference), NULL);
	make_scan(call, subquery, scan);
	add_targets(call, subquery, scan);

	if (has_dropped_columns(call))
		query_tree_mutator(call->query, renumber, call, QTW_DONT_COPY_QUERY);
	entry = rt_fetch(call->range_index, call->query->rtable);
	entry->rtekind = RTE_SUBQUERY;
	entry->functions = NIL;
	entry->subquery = subquery;
	entry->eref = makeAlias(entry->eref->aliasname, live_names(entry->eref->colnames));
	entry->alias = makeAlias(entry->eref->aliasname,
							 entry->alias != NULL ? live_names(entry->alias->colnames) : NIL);
}

/* PostgreSQL would pass over a function in silence. */
static void
refuse_locking(List *locking_clauses, Relation table)
{
	ListCell *cell;

	foreach(cell, locking_clauses)
		if (lfirst_node(LockingClause, cell)->lockedRels == NIL)
			flake_report_locking_past(RelationGetRelationName(table));
}

static void
convert_entry(Query *query, int range_index, List *locking_clauses)
{
	Call call = {query, rt_fetch(range_index, query->rtable), range_index};
	const FuncExpr *function = call_in(call.entry);

	call.table = function != NULL ? open_table(argument(function, 0)) : NULL;
	if (call.table == NULL)
		return;
	refuse_locking(locking_clauses, call.table);
	call.point = argument(function, 1);
	query_tree_walker(query, find_columns, &call, QTW_IGNORE_JOINALIASES);
	if (!contain_vars_of_level((Node *) call.point, 0))
		make_scan(&call, query, call.entry);
	else if (!uses_column(&call, 0) || !has_dropped_columns(&call))
		make_lateral_subquery(&call);
	relation_close(call.table, NoLock);
}

static void convert_query(Query *query, List *locking_clauses);

static bool
convert_below(Node *node, void *unused)
{
	if (node == NULL || !IsA(node, Query))
		return expression_tree_walker(node, convert_below, NULL);
	convert_query((Query *) node, NIL);
	return false;
}

/* Every statement comes here, so expressions are searched only if they have subqueries. */
static void
convert_query(Query *query, List *locking_clauses)
{
	ListCell *cell;

	check_stack_depth();
	for (int index = 1; index <= list_length(query->rtable); index++)
		convert_entry(query, index, locking_clauses);
	if (query->hasSubLinks)
	{
		query_tree_walker(query, convert_below, NULL, 0);
		return;
	}
	foreach(cell, query->rtable)
		convert_below((Node *) lfirst_node(RangeTblEntry, cell)->subquery, NULL);
	foreach(cell, query->cteList)
		convert_below(lfirst_node(CommonTableExpr, cell)->ctequery, NULL);
}

/* A materialized view has a second copy of its query, which is the one that is stored. */
static void
convert_utility(Node *command)
{
	Query *query = UtilityContainsQuery(command);

	if (query == NULL)
		return;
	convert_query(query, NIL);
	if (IsA(command, ExplainStmt))
		command = ((Query *) ((ExplainStmt *) command)->query)->utilityStmt;
	if (command != NULL && IsA(command, CreateTableAsStmt))
		convert_below((Node *) ((CreateTableAsStmt *) command)->into->viewQuery, NULL);
}

static void
after_analysis(ParseState *parse, Query *query, JumbleState *jumble)
{
	if (query->commandType == CMD_UTILITY)
		convert_utility(query->utilityStmt);
	else
		convert_query(query, parse->p_locking_clause);
	if (next_post_parse_analyze != NULL)
		next_post_parse_analyze(parse, query, jumble);
}

void
flake_at_init(void)
{
	next_post_parse_analyze = post_parse_analyze_hook;
	post_parse_analyze_hook = after_analysis;
}
