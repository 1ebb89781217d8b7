/*
 * Reading definitions.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/pg_authid.h"
#include "catalog/pg_type.h"
#include "executor/spi.h"
#include "miscadmin.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/guc.h"
#include "utils/snapmgr.h"

#include "src/base/local_settings.h"
#include "src/history/clone/step.h"

/* Of flake.step, and one more. */
enum
{
	RANK = 1,
	KIND,
	RELATION,
	SCHEMA,
	NAME,
	OBJECT,
	STATEMENT,
	IDS,
	TAIL,
	FALLBACK,
	IS_FOREIGN,
	JSON
};

static const char *const kind_names[] = {
	[FLAKE_STEP_NAME] = "name",			  [FLAKE_STEP_TYPE] = "type",
	[FLAKE_STEP_NOTE] = "note",			  [FLAKE_STEP_TABLE] = "table",
	[FLAKE_STEP_DOMAIN] = "domain",		  [FLAKE_STEP_OBJECT] = "object",
	[FLAKE_STEP_USER_TYPE] = "user type", [FLAKE_STEP_ROUTINE] = "routine",
	[FLAKE_STEP_TASK] = "task",			  [FLAKE_STEP_STREAM] = "stream",
	[FLAKE_STEP_PART] = "part",			  [FLAKE_STEP_UNLOGGED] = "unlogged",
	[FLAKE_STEP_LINK] = "link",			  [FLAKE_STEP_PARENT] = "parent",
	[FLAKE_STEP_TRIGGER] = "trigger",	  [FLAKE_STEP_POLICY] = "policy",
	[FLAKE_STEP_GRANT] = "grant",		  [FLAKE_STEP_REVOCATION] = "revocation",
};

static const FlakeSetting definition_settings[] = {
	{"search_path", "pg_catalog, pg_temp"},
	{"DateStyle", "ISO"},
	{"IntervalStyle", "postgres"},
	{"extra_float_digits", "3"},
	{"lc_monetary", "C"},
	{"xmloption", "content"},
	{"array_nulls", "on"},
	{"standard_conforming_strings", "on"},
	{"quote_all_identifiers", "off"},
	{"transform_null_equals", "off"},
	{"check_function_bodies", "off"},
	{"default_tablespace", ""},
	{"client_min_messages", "warning"},
};

/* One plan serves any number of objects, and reads only their rows of the catalog. */
static const FlakeSetting lookup_settings[] = {
	{"plan_cache_mode", "force_generic_plan"},
	{"enable_seqscan", "off"},
	{"enable_indexscan", "on"},
	{"enable_nestloop", "on"},
	{"enable_hashjoin", "off"},
	{"enable_mergejoin", "off"},
	{"join_collapse_limit", "1"},
	{"jit", "off"},
	{"flake.engine", "off"},
};

int
flake_use_definition_settings(void)
{
	return flake_use_settings(definition_settings, lengthof(definition_settings));
}

static FlakeStepKind
kind_named(const char *name)
{
	for (int kind = 0; kind < (int) lengthof(kind_names); kind++)
		if (strcmp(kind_names[kind], name) == 0)
			return (FlakeStepKind) kind;
	elog(ERROR, "unknown kind of step \"%s\"", name);
}

static List *
read_ids(HeapTuple row, TupleDesc columns)
{
	bool is_null;
	Datum array = SPI_getbinval(row, columns, IDS, &is_null);
	List *ids = NIL;
	Datum *elements;
	int count = 0;

	if (!is_null)
		deconstruct_array(DatumGetArrayTypeP(array), OIDOID, sizeof(Oid), true, TYPALIGN_INT,
						  &elements, NULL, &count);
	for (int i = 0; i < count; i++)
		ids = lappend_oid(ids, DatumGetObjectId(elements[i]));
	return ids;
}

static FlakeStep *
read_step(HeapTuple row, TupleDesc columns)
{
	FlakeStep *step = palloc(sizeof(FlakeStep));
	bool is_null;

	*step = (FlakeStep){DatumGetInt32(SPI_getbinval(row, columns, RANK, &is_null)),
						kind_named(SPI_getvalue(row, columns, KIND)),
						DatumGetObjectId(SPI_getbinval(row, columns, RELATION, &is_null)),
						SPI_getvalue(row, columns, SCHEMA),
						SPI_getvalue(row, columns, NAME),
						SPI_getvalue(row, columns, OBJECT),
						SPI_getvalue(row, columns, STATEMENT),
						read_ids(row, columns),
						SPI_getvalue(row, columns, TAIL),
						SPI_getvalue(row, columns, FALLBACK),
						DatumGetBool(SPI_getbinval(row, columns, IS_FOREIGN, &is_null)),
						columns->natts >= JSON ? SPI_getvalue(row, columns, JSON) : NULL};
	if (step->kind == FLAKE_STEP_NOTE)
		step->problem = step->tail;
	return step;
}

/*
 * The catalog counts as it is now, whatever the isolation level. The values of a table's sequences
 * belong to its definition, so this reads as a superuser.
 */
static List *
query_steps(const char *query, Oid type, Datum argument, Oid runner)
{
	MemoryContext caller = CurrentMemoryContext;
	int level = flake_use_settings(lookup_settings, lengthof(lookup_settings));
	Datum arguments[] = {argument, ObjectIdGetDatum(runner)};
	Oid types[] = {type, OIDOID};
	List *steps = NIL;
	SPIPlanPtr plan;
	Oid user;
	int security;

	CommandCounterIncrement();
	GetUserIdAndSecContext(&user, &security);
	SetUserIdAndSecContext(BOOTSTRAP_SUPERUSERID,
						   security | SECURITY_LOCAL_USERID_CHANGE | SECURITY_RESTRICTED_OPERATION);
	SPI_connect();
	plan = SPI_prepare(query, lengthof(types), types);
	if (SPI_execute_snapshot(plan, arguments, NULL, GetLatestSnapshot(), InvalidSnapshot, true,
							 true, 0) != SPI_OK_SELECT)
		elog(ERROR, "could not read a definition");
	MemoryContextSwitchTo(caller);
	for (uint64 i = 0; i < SPI_processed; i++)
	{
		CHECK_FOR_INTERRUPTS();
		steps = lappend(steps, read_step(SPI_tuptable->vals[i], SPI_tuptable->tupdesc));
	}
	SPI_finish();
	AtEOXact_GUC(false, level);
	SetUserIdAndSecContext(user, security);
	return steps;
}

static Datum
oid_array(List *ids)
{
	Datum *elements = palloc(list_length(ids) * sizeof(Datum));

	for (int i = 0; i < list_length(ids); i++)
		elements[i] = ObjectIdGetDatum(list_nth_oid(ids, i));
	return PointerGetDatum(
		construct_array(elements, list_length(ids), OIDOID, sizeof(Oid), true, TYPALIGN_INT));
}

List *
flake_describe_relations(List *relation_ids)
{
	return query_steps("SELECT * FROM flake.relation_steps($1, $2)", OIDARRAYOID,
					   oid_array(relation_ids), GetUserId());
}

List *
flake_describe_objects(List *schema_ids)
{
	return query_steps("SELECT * FROM flake.object_steps($1, $2)", OIDARRAYOID,
					   oid_array(schema_ids), GetUserId());
}

List *
flake_describe_schema(Oid schema_id)
{
	return query_steps("SELECT * FROM flake.schema_steps($1)", OIDOID, ObjectIdGetDatum(schema_id),
					   InvalidOid);
}

List *
flake_describe_dropped(List *relation_ids, Oid schema_id)
{
	if (relation_ids == NIL)
		return query_steps("SELECT *, to_json(s) FROM flake.schema_steps($1) s", OIDOID,
						   ObjectIdGetDatum(schema_id), InvalidOid);
	return query_steps("SELECT *, to_json(s) FROM flake.relation_steps($1, $2) s", OIDARRAYOID,
					   oid_array(relation_ids), BOOTSTRAP_SUPERUSERID);
}

List *
flake_read_definition(void *jsonb)
{
	return query_steps("SELECT * FROM jsonb_populate_recordset(NULL::flake.step, $1)", JSONBOID,
					   PointerGetDatum(jsonb), InvalidOid);
}

FlakeStep *
flake_make_note(Oid relation_id, const char *object, const char *problem)
{
	FlakeStep *note = palloc(sizeof(FlakeStep));

	*note = (FlakeStep){
		.kind = FLAKE_STEP_NOTE, .relation_id = relation_id, .object = object, .problem = problem};
	return note;
}

void
flake_run_sql(const char *sql)
{
	int result;

	SPI_connect();
	result = SPI_execute(sql, false, 0);
	if (result < 0)
		elog(ERROR, "could not run \"%s\": %s", sql, SPI_result_code_string(result));
	SPI_finish();
	CommandCounterIncrement();
}
