/*
 * A key may be whatever an index's expression may, if its type has an order.
 */
#include "postgres.h"

#include "catalog/namespace.h"
#include "catalog/pg_type.h"
#include "executor/executor.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "parser/parse_collate.h"
#include "parser/parse_expr.h"
#include "parser/parse_relation.h"
#include "utils/builtins.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/ruleutils.h"
#include "utils/syscache.h"
#include "utils/typcache.h"

#include "src/am/cluster/key_text.h"
#include "src/am/cluster/keys.h"
#include "src/am/upkeep/owner.h"

/* The table's name is not in scope, so renaming it or inheriting the key changes nothing. */
static Node *
analyze(Relation relation, const char *text)
{
	ParseState *state = make_parsestate(NULL);
	Node *expression;

	state->p_sourcetext = text;
	addNSItemToQuery(
		state, addRangeTableEntryForRelation(state, relation, AccessShareLock, NULL, false, true),
		false, false, true);
	expression = transformExpr(state, flake_parse_key(text), EXPR_KIND_INDEX_EXPRESSION);
	assign_expr_collations(state, expression);
	free_parsestate(state);
	return expression;
}

static void
refuse(const char *what, const char *hint)
{
	ereport(ERROR, (errcode(ERRCODE_INVALID_OBJECT_DEFINITION),
					errmsg("a clustering key must %s", what), errhint("%s", hint)));
}

static bool
is_temporary_function(Oid function_id, void *argument)
{
	return isAnyTempNamespace(get_func_namespace(function_id));
}

static bool
uses_temporary_function(Node *node, void *argument)
{
	return node != NULL && (check_functions_in_node(node, is_temporary_function, NULL) ||
							expression_tree_walker(node, uses_temporary_function, NULL));
}

/* Only constants and casts name a type. */
static bool
names_temporary_type(Node *node, void *argument)
{
	if (node == NULL)
		return false;
	if (IsA(node, Const) || IsA(node, CoerceToDomain) || IsA(node, CoerceViaIO) ||
		IsA(node, ArrayCoerceExpr) || IsA(node, ArrayExpr) || IsA(node, RowExpr))
		if (isAnyTempNamespace(GetSysCacheOid1(TYPEOID, Anum_pg_type_typnamespace,
											   ObjectIdGetDatum(exprType(node)))))
			return true;
	return expression_tree_walker(node, names_temporary_type, NULL);
}

/* In another connection, such a name would stand for its user's code, to be run as the owner. */
static void
check_no_temporary_object(Node *expression)
{
	if (uses_temporary_function(expression, NULL) || names_temporary_type(expression, NULL))
		refuse("not use temporary functions or types", "Create them in an ordinary schema.");
}

static Bitmapset *
used_attributes(Relation relation, Node *expression)
{
	List *variables = pull_var_clause(expression, 0);
	Bitmapset *attributes = NULL;
	ListCell *cell;

	foreach(cell, variables)
	{
		AttrNumber number = lfirst_node(Var, cell)->varattno;

		if (number <= 0 ||
			TupleDescAttr(RelationGetDescr(relation), number - 1)->attgenerated == 'v')
			refuse("not use system columns or virtual ones", "Use the table's stored columns.");
		attributes = bms_add_member(attributes, number);
	}
	if (attributes == NULL)
		refuse("use a column", "Write a column's name without single quotes.");
	return attributes;
}

static Oid
ordering_operator(Oid type_id)
{
	Oid less_than = lookup_type_cache(type_id, TYPECACHE_LT_OPR)->lt_opr;

	if (!OidIsValid(less_than))
		ereport(ERROR, (errcode(ERRCODE_UNDEFINED_FUNCTION),
						errmsg("could not identify an ordering operator for type %s",
							   format_type_be(type_id)),
						errhint("Cluster by an expression of a type that can be sorted.")));
	return less_than;
}

static FlakeKey
resolve(Relation relation, const char *text, Bitmapset **attributes)
{
	Node *expression = analyze(relation, text);
	FlakeKey key = {.type_id = exprType(expression), .collation = exprCollation(expression)};

	check_no_temporary_object(expression);
	*attributes = bms_join(*attributes, used_attributes(relation, expression));
	key.less_than = ordering_operator(key.type_id);
	if (type_is_collatable(key.type_id) && !OidIsValid(key.collation))
		ereport(ERROR, (errcode(ERRCODE_INDETERMINATE_COLLATION),
						errmsg("could not determine which collation to use for a clustering key"),
						errhint("Use the COLLATE clause to set the collation explicitly.")));
	key.expression = expression_planner((Expr *) expression);
	if (contain_mutable_functions((Node *) key.expression))
		refuse("use only immutable functions",
			   "For a timestamp with time zone, cluster by the column itself, or name a zone as in "
			   "(ts AT TIME ZONE 'UTC')::date.");

	/* This checks that the user may call them. */
	ExecInitExpr(key.expression, NULL);
	return key;
}

FlakeKeys
flake_resolve_keys(Relation relation, List *texts)
{
	FlakeKeys keys = {.keys = palloc(list_length(texts) * sizeof(FlakeKey))};
	ListCell *cell;

	foreach(cell, texts)
	{
		ErrorContextCallback context;

		flake_push_key_context(&context, lfirst(cell));
		keys.keys[keys.count++] = resolve(relation, lfirst(cell), &keys.attributes);
		error_context_stack = context.previous;
	}
	return keys;
}

FlakeKeys
flake_resolve_stored_keys(Relation relation, List *texts)
{
	int level = flake_use_key_settings();
	FlakeKeys keys = flake_resolve_keys(relation, texts);

	AtEOXact_GUC(false, level);
	return keys;
}

List *
flake_normalize_keys(Relation relation, List *texts)
{
	List *scope =
		deparse_context_for(RelationGetRelationName(relation), RelationGetRelid(relation));
	List *normalized = NIL;
	ListCell *cell;

	foreach(cell, texts)
	{
		ErrorContextCallback context;
		Node *expression;
		int level;

		flake_push_key_context(&context, lfirst(cell));
		expression = analyze(relation, lfirst(cell));
		check_no_temporary_object(expression);
		level = flake_use_key_settings();
		normalized = lappend(normalized, deparse_expression(expression, scope, false, false));
		AtEOXact_GUC(false, level);
		error_context_stack = context.previous;
	}
	return normalized;
}

void
flake_check_keys(Relation relation, List *texts)
{
	FlakeCaller caller = flake_become_owner(relation);

	flake_resolve_stored_keys(relation, texts);
	flake_become_caller(caller);
}
