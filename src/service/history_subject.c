/*
 * Looking for flake tables in queries, commands and calls.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/namespace.h"
#include "catalog/pg_class.h"
#include "catalog/pg_language_d.h"
#include "catalog/pg_proc.h"
#include "commands/defrem.h"
#include "nodes/nodeFuncs.h"
#include "utils/syscache.h"

#include "src/am/handler.h"
#include "src/base/tables.h"
#include "src/service/history_subject.h"

static const char *const table_functions[] = {
	"check_table",	 "clone_database", "clone_schema", "clone_table", "compact",
	"copy_into",	 "import_files",   "purge",		   "recluster",	  "rekey",
	"restore_table", "undrop_schema",  "undrop_table", "unload"};

static bool
names_table(Node *node, void *unused)
{
	const Query *query = (const Query *) node;
	ListCell *cell;

	if (node == NULL || !IsA(node, Query))
		return expression_tree_walker(node, names_table, NULL);
	foreach(cell, query->rtable)
	{
		const RangeTblEntry *entry = lfirst(cell);

		if (entry->rtekind == RTE_RELATION ? flake_is_table_id(entry->relid)
										   : names_table((Node *) entry->subquery, NULL))
			return true;
	}
	return (query->hasSubLinks || query->cteList != NIL) &&
		   query_tree_walker((Query *) node, names_table, NULL, QTW_IGNORE_RANGE_TABLE);
}

bool
flake_query_names_table(const Query *query)
{
	return flake_has_opened_table && names_table((Node *) query, NULL);
}

bool
flake_copy_names_table(const CopyStmt *copy)
{
	Oid method = copy->relation != NULL ? get_table_am_oid("flake", true) : InvalidOid;

	return OidIsValid(method) &&
		   GetSysCacheOid1(RELOID, Anum_pg_class_relam,
						   ObjectIdGetDatum(RangeVarGetRelid(copy->relation, NoLock, true))) ==
			   method;
}

static bool
is_table_function(const FormData_pg_proc *function)
{
	if (function->prolang != ClanguageId || function->provolatile != PROVOLATILE_VOLATILE)
		return false;
	for (Size index = 0; index < lengthof(table_functions); index++)
	{
		if (strcmp(NameStr(function->proname), table_functions[index]) == 0)
			return function->pronamespace == flake_extension_schema();
	}
	return false;
}

bool
flake_function_works_on_tables(Oid function_id)
{
	HeapTuple row = SearchSysCache1(PROCOID, ObjectIdGetDatum(function_id));
	bool is_one;

	if (!HeapTupleIsValid(row))
		return false;
	is_one = is_table_function((Form_pg_proc) GETSTRUCT(row));
	ReleaseSysCache(row);
	return is_one;
}
