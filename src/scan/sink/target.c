/*
 * Finding the table that a statement loads, and the rules for its rows.
 */
#include "postgres.h"

#include "access/tableam.h"
#include "catalog/namespace.h"
#include "catalog/objectaddress.h"
#include "commands/defrem.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "rewrite/rewriteHandler.h"
#include "utils/rel.h"
#include "utils/syscache.h"

#include "src/am/parallel_write.h"
#include "src/scan/node.h"
#include "src/scan/plan/plan.h"
#include "src/scan/sink/target.h"

/* The first members of PostgreSQL's receivers, which no header declares. */
typedef struct IntoReceiver
{
	DestReceiver base;
	IntoClause *into;
	Relation relation;
	ObjectAddress address;
	CommandId command;
} IntoReceiver;

typedef struct RefreshReceiver
{
	DestReceiver base;
	Oid relation_id;
	Relation relation;
	CommandId command;
	int options;
} RefreshReceiver;

FlakeTarget
flake_find_target(EState *estate, Index table)
{
	const DestReceiver *receiver = flake_running_receiver(estate);
	const IntoReceiver *into = (const IntoReceiver *) receiver;
	const RefreshReceiver *refresh = (const RefreshReceiver *) receiver;

	if (table != 0)
		return (FlakeTarget){estate->es_result_relations[table - 1]->ri_RelationDesc,
							 estate->es_output_cid};
	if (receiver != NULL && receiver->mydest == DestIntoRel)
		return (FlakeTarget){into->relation, into->command};
	if (receiver != NULL && receiver->mydest == DestTransientRel)
		return (FlakeTarget){refresh->relation, refresh->command,
							 (refresh->options & TABLE_INSERT_FROZEN) != 0};
	return (FlakeTarget){0};
}

static Oid
method_of(const RangeVar *name)
{
	HeapTuple tuple = SearchSysCache1(RELOID, RangeVarGetRelid(name, NoLock, true));
	Oid method;

	if (!HeapTupleIsValid(tuple))
		return InvalidOid;
	method = ((Form_pg_class) GETSTRUCT(tuple))->relam;
	ReleaseSysCache(tuple);
	return method;
}

/* It may be wrong, as the Load stage looks at the table itself. */
bool
flake_fills_new_table(const Node *utility)
{
	const IntoClause *into;

	if (IsA(utility, ExplainStmt))
		utility = castNode(Query, ((const ExplainStmt *) utility)->query)->utilityStmt;
	if (utility != NULL && IsA(utility, RefreshMatViewStmt))
		return !((const RefreshMatViewStmt *) utility)->concurrent &&
			   method_of(((const RefreshMatViewStmt *) utility)->relation) ==
				   get_am_oid("flake", true);
	if (utility == NULL || !IsA(utility, CreateTableAsStmt))
		return false;
	into = ((const CreateTableAsStmt *) utility)->into;
	return strcmp(into->accessMethod ? into->accessMethod : default_table_access_method, "flake") ==
		   0;
}

/* Rules */

static bool
has_system_column(Node *node, void *unused)
{
	if (node != NULL && IsA(node, Var))
		return ((Var *) node)->varattno <= 0;
	return expression_tree_walker(node, has_system_column, NULL);
}

/* NULL if workers cannot evaluate it. */
static Expr *
plan_for_workers(Node *expr, PlannedStmt *statement)
{
	List *relations;
	List *objects;
	Node *planned = (Node *) expression_planner_with_deps((Expr *) expr, &relations, &objects);

	statement->relationOids = list_concat(statement->relationOids, relations);
	statement->invalItems = list_concat(statement->invalItems, objects);
	if (has_system_column(planned, NULL) || flake_needs_leader(planned, false))
		return NULL;
	return (Expr *) planned;
}

static Node *
refer_to_values(Node *node, List *values)
{
	if (node != NULL && IsA(node, Var))
		return list_nth(values, ((Var *) node)->varattno - 1);
	return expression_tree_mutator(node, refer_to_values, values);
}

static List *
given_values(TupleDesc columns)
{
	List *values = NIL;

	for (int index = 0; index < columns->natts; index++)
	{
		const FormData_pg_attribute *column = TupleDescAttr(columns, index);

		values = lappend(values, makeVar(INDEX_VAR, column->attnum,
										 column->attisdropped ? INT4OID : column->atttypid,
										 column->atttypmod, column->attcollation, 0));
	}
	return values;
}

static bool
add_column_rules(Relation relation, PlannedStmt *statement, FlakeRowRules *rules)
{
	TupleDesc columns = RelationGetDescr(relation);

	rules->values = given_values(columns);
	for (int index = 0; index < columns->natts; index++)
	{
		const FormData_pg_attribute *column = TupleDescAttr(columns, index);
		Expr *value;

		if (column->attnotnull)
			rules->not_null = lappend_int(rules->not_null, index);
		if (column->attisdropped || column->attgenerated == '\0')
			continue;
		if (column->attgenerated != ATTRIBUTE_GENERATED_STORED ||
			(value = plan_for_workers(build_column_default(relation, index + 1), statement)) ==
				NULL)
			return false;
		lfirst(list_nth_cell(rules->values, index)) =
			refer_to_values((Node *) value, rules->values);
	}
	return true;
}

/* In PostgreSQL's order, since one constraint may keep a row from an error in the next. */
static bool
add_checks(const TupleConstr *constraints, PlannedStmt *statement, FlakeRowRules *rules)
{
	List *tests = NIL;

	for (int index = 0; index < constraints->num_check; index++)
	{
		BooleanTest *test = makeNode(BooleanTest);
		Expr *check;

		if (!flake_check_is_enforced(&constraints->check[index]))
			continue;
		check = plan_for_workers(stringToNode(constraints->check[index].ccbin), statement);
		if (check == NULL)
			return false;
		test->arg = (Expr *) refer_to_values((Node *) check, rules->values);
		test->booltesttype = IS_NOT_FALSE;
		tests = lappend(tests, test);
	}
	rules->check = tests != NIL ? make_ands_explicit(tests) : NULL;
	return true;
}

bool
flake_row_rules(Relation relation, PlannedStmt *statement, FlakeRowRules *rules)
{
	const TupleConstr *constraints = RelationGetDescr(relation)->constr;

	*rules = (FlakeRowRules){0};
	if (relation->rd_rel->relispartition || flake_has_insert_triggers(relation->trigdesc))
		return false;
	return constraints == NULL || (add_column_rules(relation, statement, rules) &&
								   add_checks(constraints, statement, rules));
}
