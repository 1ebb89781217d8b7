/*
 * flake.create_task(). CREATE PROCEDURE checks the privileges on the schema.
 */
#include "postgres.h"

#include "catalog/namespace.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_type_d.h"
#include "miscadmin.h"
#include "parser/parse_func.h"
#include "tcop/utility.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"
#include "utils/timestamp.h"
#include "utils/varlena.h"

#include "src/base/arguments.h"
#include "src/base/compat.h"
#include "src/base/random.h"
#include "src/service/detached/queueing.h"
#include "src/service/task/arguments.h"
#include "src/service/task/state.h"
#include "src/service/task/syntax.h"

enum
{
	NAME,
	COMMAND,
	SCHEDULE,
	TIMEZONE,
	CONDITION,
	AFTER,
	RETRIES,
	SUSPEND_AFTER,
	TIMEOUT,
	REPLACE,
	WAREHOUSE
};

static List *
split_name(Datum name)
{
	List *words;
	List *names = NIL;
	ListCell *cell;

	if (!SplitIdentifierString(TextDatumGetCString(name), '.', &words) || words == NIL ||
		list_length(words) > 3)
		words = list_make1("");
	foreach(cell, words)
	{
		if (*(char *) lfirst(cell) == '\0')
			ereport(ERROR,
					(errcode(ERRCODE_INVALID_NAME),
					 errmsg("\"%s\" is not a valid name for a task", TextDatumGetCString(name)),
					 errhint("Write it as in SQL: name, schema.name, or in double quotes.")));
		names = lappend(names, makeString(lfirst(cell)));
	}
	return names;
}

static List *
find_parents(ArrayType *names)
{
	List *parents = NIL;
	Datum *elements;
	bool *nulls;
	int count;

	deconstruct_array(names, TEXTOID, -1, false, TYPALIGN_INT, &elements, &nulls, &count);
	if (count > FLAKE_TASK_MOST_PARENTS)
		ereport(ERROR,
				(errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
				 errmsg("a task cannot have more than %d parents", FLAKE_TASK_MOST_PARENTS)));
	for (int index = 0; index < count; index++)
	{
		ObjectWithArgs *routine = makeNode(ObjectWithArgs);
		Oid id;

		if (nulls[index])
			ereport(ERROR,
					(errcode(ERRCODE_NULL_VALUE_NOT_ALLOWED), errmsg("a parent must not be null")));
		routine->objname = split_name(elements[index]);
		if (!OidIsValid(id = LookupFuncWithArgs(OBJECT_ROUTINE, routine, true)))
			ereport(ERROR,
					(errcode(ERRCODE_UNDEFINED_FUNCTION),
					 errmsg("task \"%s\" does not exist", NameListToString(routine->objname)),
					 errhint("Create the parents first.")));
		parents = list_append_unique_oid(parents, flake_task_open(id)->id);
	}
	return parents;
}

static FlakeTask
read_definition(FunctionCallInfo fcinfo)
{
	FlakeTask task = {.command = flake_optional_text(fcinfo, COMMAND),
					  .schedule_text = flake_optional_text(fcinfo, SCHEDULE),
					  .zone_name = flake_optional_text(fcinfo, TIMEZONE),
					  .condition = flake_optional_text(fcinfo, CONDITION),
					  .warehouse = flake_warehouse_argument(fcinfo, WAREHOUSE),
					  .retries = PG_GETARG_INT32(RETRIES),
					  .suspend_after = PG_GETARG_INT32(SUSPEND_AFTER),
					  .timeout = PG_ARGISNULL(TIMEOUT) ? NULL : PG_GETARG_INTERVAL_P(TIMEOUT)};

	if (!PG_ARGISNULL(AFTER))
		task.parents = find_parents(PG_GETARG_ARRAYTYPE_P(AFTER));
	flake_task_check(&task);
	if (task.problem != NULL)
		ereport(ERROR, (errcode(ERRCODE_INVALID_PARAMETER_VALUE), errmsg("%s", task.problem),
						task.hint != NULL ? errhint("%s", task.hint) : 0));
	flake_check_command(task.command);
	if (task.condition != NULL)
		flake_check_condition(task.condition);
	return task;
}

static int64
new_token(void)
{
	uint64 bits;

	flake_random_bytes(&bits, sizeof(bits));
	return (int64) (bits >> 1) | 1;
}

static Oid
find_procedure(Oid schema, const char *name)
{
	return GetSysCacheOid3(PROCNAMEARGSNSP, Anum_pg_proc_oid, CStringGetDatum(name),
						   PointerGetDatum(buildoidvector(NULL, 0)), ObjectIdGetDatum(schema));
}

/* Suspends it, and returns its token, so that a run that has begun goes on. */
static int64
retire_definition(Oid id, bool *was_resumed)
{
	const FlakeTask *old = flake_task_open(id);
	FlakeTaskState state = flake_task_state_read(old);

	*was_resumed = state.is_resumed;
	flake_task_state_delete(&state);
	return old->token != 0 ? old->token : new_token();
}

/* The locks on all ancestors keep two transactions from closing a cycle between them. */
static void
check_graph(Oid id)
{
	HTAB *nodes = flake_graph_begin();
	ListCell *cell;

	foreach(cell, flake_graph_below(id))
		flake_task_refuse_misplaced(flake_graph_node(nodes, lfirst_oid(cell), FLAKE_TASK_LOCK));
	if (list_length(flake_graph_below(flake_graph_node(nodes, id, NoLock)->root)) >
		FLAKE_GRAPH_MOST_TASKS)
		ereport(ERROR, (errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
						errmsg("a graph cannot have more than %d tasks", FLAKE_GRAPH_MOST_TASKS),
						errhint("A task can start another graph with flake.execute_task().")));
}

FLAKE_SQL_FUNCTION(flake_create_task);

Datum
flake_create_task(PG_FUNCTION_ARGS)
{
	bool was_resumed = false;
	FlakeTask task;
	char *name;
	Oid schema;
	Oid id;

	flake_refuse_null(fcinfo, NAME, "name");
	flake_refuse_null(fcinfo, COMMAND, "command");
	flake_refuse_null(fcinfo, TIMEZONE, "timezone");
	flake_refuse_null(fcinfo, RETRIES, "retries");
	flake_refuse_null(fcinfo, SUSPEND_AFTER, "suspend_after");
	flake_refuse_null(fcinfo, REPLACE, "replace");
	PreventCommandIfReadOnly("flake.create_task()");
	schema = QualifiedNameGetCreationNamespace(split_name(PG_GETARG_DATUM(NAME)), &name);
	if (isAnyTempNamespace(schema))
		ereport(ERROR, (errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
						errmsg("a task cannot be temporary"), errhint("Name a permanent schema.")));
	task = read_definition(fcinfo);
	task.name = quote_qualified_identifier(get_namespace_name(schema), name);

	id = find_procedure(schema, name);
	if (OidIsValid(id) && !PG_GETARG_BOOL(REPLACE))
		ereport(ERROR, (errcode(ERRCODE_DUPLICATE_FUNCTION),
						errmsg("a task or routine %s already exists", task.name),
						errhint("To redefine a task, pass replace => true.")));
	task.token = OidIsValid(id) ? retire_definition(id, &was_resumed) : new_token();
	flake_task_write(&task, OidIsValid(id));
	id = find_procedure(schema, name);
	check_graph(id);
	if (was_resumed)
		ereport(NOTICE, (errmsg("task %s is suspended, since it has been replaced", task.name),
						 errhint("Call flake.resume_task().")));
	PG_RETURN_OID(id);
}
