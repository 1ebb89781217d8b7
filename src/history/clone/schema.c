/*
 * flake.clone_schema and flake.clone_database
 */
#include "postgres.h"

#include "catalog/catalog.h"
#include "catalog/dependency.h"
#include "catalog/namespace.h"
#include "catalog/partition.h"
#include "catalog/pg_inherits.h"
#include "catalog/pg_namespace.h"
#include "funcapi.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "utils/builtins.h"
#include "utils/guc.h"
#include "utils/hsearch.h"
#include "utils/lsyscache.h"

#include "src/base/arguments.h"
#include "src/base/compat.h"
#include "src/base/tables.h"
#include "src/history/clone/arguments.h"
#include "src/history/clone/clone.h"

typedef struct Copied
{
	Oid relation_id;
	const FlakeSource *source;
} Copied;

static void
add_note(FlakeClone *clone, const char *noun, Oid id, const char *problem)
{
	char *object = psprintf("%s %s", noun, flake_quote_name(flake_name_of_relation(id)));

	clone->rebuild.steps = lappend(clone->rebuild.steps, flake_make_note(id, object, problem));
}

static void
mark_partial(FlakeClone *clone, const char *schema)
{
	flake_renamed_schema(clone->rebuild.renames, schema)->is_partial = true;
}

/* More may be created while it waits. */
static List *
lock_relations(List *schema_ids)
{
	List *locked = NIL;

	for (;;)
	{
		List *ids = flake_list_relations(schema_ids, NIL);
		ListCell *cell;

		if (equal(ids, locked))
			return ids;
		foreach(cell, ids)
			LockRelationOid(lfirst_oid(cell), AccessShareLock);
		locked = ids;
	}
}

/* Is it a sequence or a partition that is cloned with its table? */
static bool
comes_with_table(Oid id, List *schema_ids)
{
	ListCell *cell;
	Oid table_id;
	int32 column;

	if (get_rel_relkind(id) == RELKIND_SEQUENCE)
		return sequenceIsOwned(id, DEPENDENCY_AUTO, &table_id, &column) ||
			   sequenceIsOwned(id, DEPENDENCY_INTERNAL, &table_id, &column);
	foreach(cell, get_rel_relispartition(id) ? get_partition_ancestors(id) : NIL)
		if (list_member_oid(schema_ids, get_rel_namespace(lfirst_oid(cell))))
			return true;
	return false;
}

static void
add_relations(FlakeClone *clone, List *schema_ids)
{
	ListCell *cell;

	foreach(cell, lock_relations(schema_ids))
	{
		Oid id = lfirst_oid(cell);
		FlakeName from = flake_name_of_relation(id);
		FlakeName to = {flake_renamed_schema(clone->rebuild.renames, from.schema)->to, from.name};
		bool in_extension = OidIsValid(getExtensionOfObject(RelationRelationId, id));
		bool stays = in_extension || get_rel_relkind(id) == RELKIND_FOREIGN_TABLE;

		if (stays)
			mark_partial(clone, from.schema);
		else if (get_rel_relkind(id) != RELKIND_SEQUENCE || !comes_with_table(id, schema_ids))
			flake_rename_relation(clone->rebuild.renames, id, from, to);
		if (in_extension)
			add_note(clone, "relation", id, "it belongs to an extension");
		else if (!comes_with_table(id, schema_ids))
			flake_clone_add(clone, id);
	}
}

/* What refers to an object that fails to be cloned fails too, and never leads to the source. */
static void
add_objects(FlakeClone *clone, List *schema_ids)
{
	List *steps = flake_describe_objects(schema_ids);
	ListCell *cell;

	foreach(cell, steps)
	{
		const FlakeStep *step = lfirst(cell);
		const char *to = flake_renamed_schema(clone->rebuild.renames, step->schema)->to;

		if (step->name != NULL && step->kind == FLAKE_STEP_NOTE)
			mark_partial(clone, step->schema);
		else if (step->name != NULL)
			flake_rename(clone->rebuild.renames, (FlakeName){step->schema, step->name},
						 (FlakeName){to, step->name}, step->kind != FLAKE_STEP_USER_TYPE);
	}
	clone->rebuild.steps = list_concat(clone->rebuild.steps, steps);
	foreach(cell, schema_ids)
		clone->rebuild.steps =
			list_concat(clone->rebuild.steps, flake_describe_schema(lfirst_oid(cell)));
}

static void
choose_steps(FlakeRebuild *rebuild)
{
	ListCell *cell;

	foreach(cell, rebuild->steps)
	{
		FlakeStep *step = lfirst(cell);

		if (step->kind == FLAKE_STEP_PARENT)
			step->problem = "the parent would show the clone's rows";
		step->is_done = step->kind == FLAKE_STEP_GRANT || step->kind == FLAKE_STEP_REVOCATION;
	}
}

static HTAB *
index_sources(List *sources)
{
	HASHCTL control = {
		.keysize = sizeof(Oid), .entrysize = sizeof(Copied), .hcxt = CurrentMemoryContext};
	HTAB *by_id = hash_create("flake sources", 16, &control, HASH_ELEM | HASH_BLOBS | HASH_CONTEXT);
	ListCell *cell;

	foreach(cell, sources)
	{
		const FlakeSource *source = lfirst(cell);

		((Copied *) hash_search(by_id, &source->id, HASH_ENTER, NULL))->source = source;
	}
	return by_id;
}

/* NULL for a part of something that has a row of its own. */
static const char *
result_of(const FlakeStep *step, HTAB *sources)
{
	const Copied *table = step->rank == FLAKE_RANK_TABLES
							  ? hash_search(sources, &step->relation_id, HASH_FIND, NULL)
							  : NULL;

	if (step->problem != NULL)
		return flake_step_outcome(step);
	if (table != NULL && table->source->is_unborn)
		return "created empty: it did not exist at that point";
	if (table != NULL && table->source->why_copied != NULL)
		return psprintf("copied: %s", table->source->why_copied);
	if (step->kind == FLAKE_STEP_TASK)
		return "cloned and suspended";
	if (step->kind == FLAKE_STEP_STREAM)
		return "created, to start now";
	if (table != NULL || (step->kind >= FLAKE_STEP_OBJECT && step->kind < FLAKE_STEP_TASK))
		return "cloned";
	return NULL;
}

static void
return_results(FunctionCallInfo fcinfo, const FlakeClone *clone)
{
	ReturnSetInfo *set = (ReturnSetInfo *) fcinfo->resultinfo;
	HTAB *sources = index_sources(clone->sources);
	ListCell *cell;

	foreach(cell, clone->rebuild.steps)
	{
		const FlakeStep *step = lfirst(cell);
		const char *result = result_of(step, sources);

		if (result != NULL)
			tuplestore_putvalues(
				set->setResult, set->setDesc,
				(Datum[]){CStringGetTextDatum(step->object), CStringGetTextDatum(result)},
				(bool[2]){0});
	}
}

/* Returns the name of the source, which cannot be dropped from here on. */
static char *
lock_schema(Oid id)
{
	char *name;

	LockDatabaseObject(NamespaceRelationId, id, 0, AccessShareLock);
	name = get_namespace_name(id);
	if (name == NULL)
		ereport(ERROR, (errcode(ERRCODE_UNDEFINED_SCHEMA),
						errmsg("schema with OID %u does not exist", id)));
	flake_check_may_use_schema(id, "USAGE");
	return name;
}

static bool
is_user_schema(Oid id, const char *name)
{
	return !IsReservedName(name) && strcmp(name, "information_schema") != 0 &&
		   id != flake_extension_schema();
}

static void
create_schema(FlakeClone *clone, const char *from, const char *to)
{
	flake_run_sql(psprintf("CREATE SCHEMA %s", quote_identifier(to)));
	flake_rename_schema(clone->rebuild.renames, from, to);
}

static void
clone_schemas(FunctionCallInfo fcinfo, FlakeClone *clone, List *schema_ids, int point_argument)
{
	ListCell *cell;
	int level;

	InitMaterializedSRF(fcinfo, 0);
	add_relations(clone, schema_ids);
	foreach(cell, flake_clone_fix_point(clone, PG_ARGISNULL(point_argument)
												   ? NULL
												   : &FLAKE_GETARG_POINT(point_argument)))
		add_note(clone, "table", lfirst_oid(cell), "it did not exist at that point");

	level = flake_use_definition_settings();
	add_objects(clone, schema_ids);
	flake_clone_describe(clone);
	choose_steps(&clone->rebuild);
	flake_clone_build(clone);
	AtEOXact_GUC(false, level);
	return_results(fcinfo, clone);
}

FLAKE_SQL_FUNCTION(flake_clone_schema);

Datum
flake_clone_schema(PG_FUNCTION_ARGS)
{
	FlakeClone clone = {.rebuild = {flake_renames_create()}};
	Oid source_id = PG_GETARG_OID(0);
	const char *source;

	flake_refuse_null(fcinfo, 0, "source");
	flake_refuse_null(fcinfo, 1, "target");
	flake_check_may_create("flake.clone_schema()");
	source = lock_schema(source_id);
	if (!is_user_schema(source_id, source))
		ereport(ERROR, (errcode(ERRCODE_WRONG_OBJECT_TYPE),
						errmsg("cannot clone system schema \"%s\"", source),
						errhint("flake.clone_table() clones a temporary table.")));
	create_schema(&clone, source, flake_parse_schema_name(PG_GETARG_DATUM(1)));
	clone_schemas(fcinfo, &clone, list_make1_oid(source_id), 2);
	return (Datum) 0;
}

static List *
list_user_schemas(FlakeClone *clone)
{
	List *ids = NIL;
	ListCell *cell;

	foreach(cell, flake_list_schemas(NIL))
	{
		Oid id = lfirst_oid(cell);
		const char *name = get_namespace_name(id);

		if (name == NULL || !is_user_schema(id, name))
			continue;
		if (OidIsValid(getExtensionOfObject(NamespaceRelationId, id)))
			clone->rebuild.steps =
				lappend(clone->rebuild.steps,
						flake_make_note(InvalidOid, psprintf("schema %s", quote_identifier(name)),
										"it belongs to an extension"));
		else
			ids = lappend_oid(ids, id);
	}
	return ids;
}

FLAKE_SQL_FUNCTION(flake_clone_database);

Datum
flake_clone_database(PG_FUNCTION_ARGS)
{
	FlakeClone clone = {.rebuild = {flake_renames_create()}};
	const char *prefix;
	List *schema_ids;
	ListCell *cell;

	flake_refuse_null(fcinfo, 0, "prefix");
	flake_check_may_create("flake.clone_database()");
	prefix = flake_parse_schema_name(PG_GETARG_DATUM(0));
	schema_ids = list_user_schemas(&clone);
	foreach(cell, schema_ids)
	{
		const char *source = lock_schema(lfirst_oid(cell));
		const char *target = psprintf("%s%s", prefix, source);

		if (strlen(target) >= NAMEDATALEN)
			ereport(ERROR, (errcode(ERRCODE_NAME_TOO_LONG),
							errmsg("schema name \"%s\" is too long", target),
							errhint("Choose a shorter prefix.")));
		create_schema(&clone, source, target);
	}
	clone_schemas(fcinfo, &clone, schema_ids, 1);
	return (Datum) 0;
}
