/*
 * flake.undrop_table and flake.undrop_schema
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/namespace.h"
#include "miscadmin.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "src/base/arguments.h"
#include "src/base/compat.h"
#include "src/history/clone/arguments.h"
#include "src/history/undrop/dropped.h"
#include "src/history/undrop/revive.h"

enum
{
	NAME,
	ID,
	RENAME_TO
};

static bool
owns(const FlakeDropped *dropped)
{
	return has_privs_of_role(GetUserId(), dropped->owner);
}

/* Of those in the schema, the user's own come first. NULL if there is none. */
static const FlakeDropped *
latest_in(List *candidates, const char *schema)
{
	const FlakeDropped *best = NULL;
	ListCell *cell;

	foreach(cell, candidates)
	{
		const FlakeDropped *next = lfirst(cell);

		if (strcmp(next->schema_name, schema) != 0)
			continue;
		if (best == NULL ||
			(owns(next) != owns(best) ? owns(next) : next->dropped_at >= best->dropped_at))
			best = next;
	}
	return best;
}

/* A schema's "name" is empty. */
static const FlakeDropped *
find_by_name(FlakeName name)
{
	List *candidates = flake_dropped_by_name(name.name);
	const FlakeDropped *found = name.schema != NULL ? latest_in(candidates, name.schema) : NULL;
	ListCell *cell;

	foreach(cell, name.schema == NULL ? fetch_search_path(false) : NIL)
		if (found == NULL)
			found = latest_in(candidates, get_namespace_name(lfirst_oid(cell)));
	return found;
}

/* Another may have taken it while we waited, and an earlier one of its name is not what was meant.
 */
static List *
lock_members(const FlakeDropped *found, bool is_schema, const char *name)
{
	const char *noun = is_schema ? "schema" : "table";
	List *members = NIL;

	if (found != NULL && !owns(found))
		ereport(ERROR, (errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
						errmsg("must be owner of dropped %s \"%s\"", noun, name)));
	if (found != NULL && found->expires_at > GetCurrentStatementStartTimestamp())
	{
		flake_lock_dropped(found->id);
		members = flake_dropped_members(found->id);
	}
	if (members == NIL)
		ereport(ERROR, (errcode(is_schema ? ERRCODE_UNDEFINED_SCHEMA : ERRCODE_UNDEFINED_TABLE),
						errmsg("there is no dropped %s \"%s\"", noun, name),
						errhint("flake.dropped_tables lists the tables that can return.")));
	return members;
}

static List *
lock_table(FunctionCallInfo fcinfo)
{
	const FlakeDropped *found;
	FlakeName name;

	if (PG_ARGISNULL(NAME) == PG_ARGISNULL(ID))
		ereport(ERROR, (errcode(ERRCODE_INVALID_PARAMETER_VALUE),
						errmsg("exactly one of name and id must be given"),
						errhint("flake.dropped_tables lists the tables that can return.")));
	if (!PG_ARGISNULL(NAME))
	{
		name = flake_parse_name(PG_GETARG_DATUM(NAME));
		return lock_members(find_by_name(name), false, name.name);
	}
	flake_check_owns_dropped(PG_GETARG_INT64(ID));
	flake_lock_dropped(PG_GETARG_INT64(ID));
	flake_check_owns_dropped(PG_GETARG_INT64(ID));
	found = linitial(flake_dropped_members(PG_GETARG_INT64(ID)));
	return lock_members(found, false, found->table_name);
}

static void
check_target(FlakeName target)
{
	Oid schema_id = get_namespace_oid(target.schema, true);

	if (strcmp(target.schema, "pg_temp") == 0 || isAnyTempNamespace(schema_id))
		ereport(ERROR, (errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
						errmsg("an undropped table cannot be temporary"),
						errhint("Name a permanent schema.")));
	if (!OidIsValid(schema_id))
		ereport(ERROR, (errcode(ERRCODE_UNDEFINED_SCHEMA),
						errmsg("schema \"%s\" does not exist", target.schema),
						errhint("Call flake.undrop_schema(), or name another in rename_to.")));
	flake_check_may_use_schema(schema_id, "CREATE");
	flake_check_name_is_free(target, "Rename it, or pass another name as rename_to.");
}

FLAKE_SQL_FUNCTION(flake_undrop_table);

Datum
flake_undrop_table(PG_FUNCTION_ARGS)
{
	FlakeRevival revival = {.rebuild = {flake_renames_create()}};
	const FlakeDropped *table;
	FlakeName target;
	List *members;

	flake_check_may_create("flake.undrop_table()");
	members = lock_table(fcinfo);
	table = linitial(members);
	target = PG_ARGISNULL(RENAME_TO) ? (FlakeName){NULL, table->table_name}
									 : flake_parse_name(PG_GETARG_DATUM(RENAME_TO));
	if (target.schema == NULL)
		target.schema = table->schema_name;
	check_target(target);
	flake_revive_table(&revival, members, target);
	flake_revive(&revival);
	PG_RETURN_OID(flake_new_relation_id(revival.rebuild.renames, table->relation_id));
}

static int
compare_ids(const ListCell *left, const ListCell *right)
{
	int64 a = ((const FlakeDropped *) lfirst(left))->id;
	int64 b = ((const FlakeDropped *) lfirst(right))->id;

	return (a > b) - (a < b);
}

static void
add_tables(FlakeRevival *revival, const FlakeDropped *schema, const char *target)
{
	List *tables = flake_dropped_with_schema(schema->id);
	ListCell *cell;

	list_sort(tables, compare_ids);
	foreach(cell, tables)
	{
		const FlakeDropped *table = lfirst(cell);
		FlakeName name = {target, table->table_name};
		List *members;

		if (!owns(table))
		{
			revival->rebuild.steps =
				lappend(revival->rebuild.steps,
						flake_make_note(InvalidOid, psprintf("table %s", flake_quote_name(name)),
										"only its owner can undrop it"));
			continue;
		}
		flake_lock_dropped(table->id);
		members = flake_dropped_members(table->id);
		if (members != NIL)
			flake_revive_table(revival, members, name);
	}
}

FLAKE_SQL_FUNCTION(flake_undrop_schema);

Datum
flake_undrop_schema(PG_FUNCTION_ARGS)
{
	FlakeRevival revival = {.rebuild = {flake_renames_create()}};
	const FlakeDropped *schema;
	const char *name;
	const char *target;

	flake_refuse_null(fcinfo, 0, "name");
	flake_check_may_create("flake.undrop_schema()");
	name = flake_parse_schema_name(PG_GETARG_DATUM(0));
	target = PG_ARGISNULL(1) ? name : flake_parse_schema_name(PG_GETARG_DATUM(1));
	schema = linitial(lock_members(find_by_name((FlakeName){name, ""}), true, name));
	flake_check_role_exists(schema->owner, psprintf("schema \"%s\"", name));
	if (OidIsValid(get_namespace_oid(target, true)))
		ereport(ERROR,
				(errcode(ERRCODE_DUPLICATE_SCHEMA), errmsg("schema \"%s\" already exists", target),
				 errhint("Rename it, or pass another name as rename_to.")));
	flake_run_sql(psprintf("CREATE SCHEMA %s AUTHORIZATION %s", quote_identifier(target),
						   quote_identifier(GetUserNameFromId(schema->owner, false))));

	/* The grants come first, since they let the tables' owners create their tables. */
	flake_rename_schema(revival.rebuild.renames, name, target);
	flake_revive_definition(&revival, schema->definition, schema->owner);
	flake_revive(&revival);
	revival.rebuild.steps = NIL;

	add_tables(&revival, schema, target);
	flake_revive(&revival);
	flake_remove_dropped(schema->id);
	PG_RETURN_OID(get_namespace_oid(target, false));
}
