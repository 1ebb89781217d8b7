/*
 * Looking through expressions and types for the functions that they call.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "nodes/execnodes.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/typcache.h"

#include "src/base/calls.h"

static bool
domain_calls(Oid domain, check_function_callback test)
{
	DomainConstraintRef *checks = palloc(sizeof(DomainConstraintRef));
	ListCell *cell;

	InitDomainConstraintRef(domain, checks, CurrentMemoryContext, false);
	foreach(cell, checks->constraints)
		if (flake_expression_calls((Node *) lfirst_node(DomainConstraintState, cell)->check_expr,
								   test))
			return true;
	return false;
}

static bool
node_calls(Node *node, check_function_callback *test)
{
	if (node == NULL)
		return false;
	if (IsA(node, Query))
		return query_tree_walker((Query *) node, node_calls, test, 0);
	if (IsA(node, NextValueExpr))
		return (*test)(F_NEXTVAL, NULL);
	if (IsA(node, CoerceToDomain) && domain_calls(exprType(node), *test))
		return true;
	if (IsA(node, CoerceViaIO) && flake_input_calls(exprType(node), *test))
		return true;
	return check_functions_in_node(node, *test, NULL) ||
		   expression_tree_walker(node, node_calls, test);
}

bool
flake_expression_calls(Node *node, check_function_callback test)
{
	return node_calls(node, &test);
}

static bool
fields_call(Oid composite, check_function_callback test)
{
	TupleDesc fields = lookup_rowtype_tupdesc_copy(composite, -1);

	for (int index = 0; index < fields->natts; index++)
	{
		Form_pg_attribute field = TupleDescAttr(fields, index);

		if (!field->attisdropped && flake_input_calls(field->atttypid, test))
			return true;
	}
	return false;
}

/* The input function of a type that contains others calls theirs. */
bool
flake_input_calls(Oid type, check_function_callback test)
{
	Oid function;
	Oid parameter;

	check_stack_depth();
	getTypeInputInfo(type, &function, &parameter);
	if (test(function, NULL))
		return true;
	switch (get_typtype(type))
	{
		case TYPTYPE_DOMAIN:
			return domain_calls(type, test) || flake_input_calls(getBaseType(type), test);
		case TYPTYPE_COMPOSITE:
			return fields_call(type, test);
		case TYPTYPE_RANGE:
			return flake_input_calls(get_range_subtype(type), test);
		case TYPTYPE_MULTIRANGE:
			return flake_input_calls(get_multirange_range(type), test);
		default:
			return type_is_array(type) && flake_input_calls(get_element_type(type), test);
	}
}
