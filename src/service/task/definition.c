/*
 * Between a task and its procedure.
 */
#include "postgres.h"

#include "access/detoast.h"
#include "access/genam.h"
#include "access/htup_details.h"
#include "access/table.h"
#include "access/xact.h"
#include "catalog/pg_depend.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_type_d.h"
#include "executor/spi.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "tcop/dest.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/inval.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"
#include "utils/timestamp.h"

#include "src/base/compat.h"
#include "src/base/tables.h"
#include "src/scan/warehouse/warehouse.h"
#include "src/service/detached/command.h"
#include "src/service/task/definition.h"

#define MOST_TIMEOUT_DAYS 366

/* A stored tree takes up to five characters for each byte of the command and the condition. */
#define MOST_BODY_BYTES ((Size) 11 * FLAKE_TASK_MOST_TEXT_BYTES)

/* Of flake.task(). */
enum
{
	COMMAND,
	SCHEDULE,
	TIMEZONE,
	CONDITION,
	AFTER,
	RETRIES,
	SUSPEND_AFTER,
	TIMEOUT,
	TOKEN,
	ARGUMENTS
};

static Oid
marker_function(void)
{
	static const Oid types[ARGUMENTS] = {
		TEXTOID, TEXTOID, TEXTOID,	   TEXTOID, REGPROCEDUREARRAYOID,
		INT4OID, INT4OID, INTERVALOID, INT8OID};

	return flake_own_function_id("task", types, ARGUMENTS);
}

/* Checking */

static const char *
find_problem(FlakeTask *task)
{
	const char *problem;

	if (task->command == NULL || task->zone_name == NULL)
		return "command and timezone must not be null";
	if (strlen(task->command) > FLAKE_TASK_MOST_TEXT_BYTES ||
		(task->condition != NULL && strlen(task->condition) > FLAKE_TASK_MOST_TEXT_BYTES))
	{
		task->hint = "Put it into a procedure or a function, and call that.";
		return "the command or the condition is longer than 1 MB";
	}
	if ((problem = flake_schedule_parse(task->schedule_text, task->zone_name, &task->schedule)))
	{
		task->hint = FLAKE_SCHEDULE_HINT;
		return problem;
	}
	if (task->schedule_text != NULL && task->parents != NIL)
	{
		task->hint = "Only the root of a graph has a schedule.";
		return "a task cannot have both a schedule and parents";
	}
	if (list_length(task->parents) > FLAKE_TASK_MOST_PARENTS)
		return psprintf("a task cannot have more than %d parents", FLAKE_TASK_MOST_PARENTS);
	if (task->retries < 0 || task->retries > FLAKE_MOST_RETRIES)
		return psprintf("retries must be between 0 and %d", FLAKE_MOST_RETRIES);
	if (task->suspend_after < 0)
	{
		task->hint = "With 0, failures never suspend the task.";
		return "suspend_after must not be negative";
	}
	if (task->timeout != NULL &&
		(flake_interval_seconds(task->timeout) < 0.001 ||
		 flake_interval_seconds(task->timeout) > MOST_TIMEOUT_DAYS * SECS_PER_DAY))
	{
		task->hint = "With NULL, there is no timeout.";
		return psprintf("timeout must be between 1 millisecond and %d days", MOST_TIMEOUT_DAYS);
	}
	return NULL;
}

void
flake_task_check(FlakeTask *task)
{
	task->problem = find_problem(task);
}

/* Reading */

static Node *
only_element(Node *list)
{
	return list != NULL && IsA(list, List) && list_length((List *) list) == 1
			   ? linitial((List *) list)
			   : NULL;
}

/* The call, if the body is nothing but SELECT flake.task(...). */
static const FuncExpr *
find_call(Node *body)
{
	const Query *query = (const Query *) only_element(only_element(body));
	const TargetEntry *target;

	if (query == NULL || !IsA(query, Query) || query->commandType != CMD_SELECT ||
		query->rtable != NIL || query->cteList != NIL || query->jointree->quals != NULL ||
		query->havingQual != NULL || query->limitCount != NULL || query->limitOffset != NULL)
		return NULL;
	target = (const TargetEntry *) only_element((Node *) query->targetList);
	if (target == NULL || !IsA(target->expr, FuncExpr) ||
		((const FuncExpr *) target->expr)->funcid != marker_function())
		return NULL;
	return (const FuncExpr *) target->expr;
}

/* Only the elements of ARRAY[...] are dependencies, which those of a literal are not. */
static bool
read_parents(const Node *array, FlakeTask *task)
{
	ListCell *cell;

	if (!IsA(array, ArrayExpr))
		return false;
	foreach(cell, ((const ArrayExpr *) array)->elements)
	{
		const Const *parent = lfirst(cell);

		if (!IsA(parent, Const) || parent->constisnull || parent->consttype != REGPROCEDUREOID)
			return false;
		task->parents = lappend_oid(task->parents, DatumGetObjectId(parent->constvalue));
	}
	return true;
}

static const char *
text_of(const Const *constant)
{
	return constant->constisnull ? NULL : TextDatumGetCString(constant->constvalue);
}

static bool
read_arguments(const FuncExpr *call, FlakeTask *task)
{
	const Const *constants[ARGUMENTS] = {0};
	ListCell *cell;

	foreach(cell, call->args)
	{
		const Node *argument = lfirst(cell);
		int number = foreach_current_index(cell);

		if (IsA(argument, NamedArgExpr))
		{
			number = ((const NamedArgExpr *) argument)->argnumber;
			argument = (const Node *) ((const NamedArgExpr *) argument)->arg;
		}
		if (number == AFTER ? !read_parents(argument, task) : !IsA(argument, Const))
			return false;
		constants[number] = (const Const *) argument;
	}
	for (int number = 0; number < ARGUMENTS; number++)
	{
		if (constants[number] == NULL)
			return false;
	}
	if (constants[RETRIES]->constisnull || constants[SUSPEND_AFTER]->constisnull ||
		constants[TOKEN]->constisnull)
		return false;

	task->command = text_of(constants[COMMAND]);
	task->schedule_text = text_of(constants[SCHEDULE]);
	task->zone_name = text_of(constants[TIMEZONE]);
	task->condition = text_of(constants[CONDITION]);
	task->retries = DatumGetInt32(constants[RETRIES]->constvalue);
	task->suspend_after = DatumGetInt32(constants[SUSPEND_AFTER]->constvalue);
	if (!constants[TIMEOUT]->constisnull)
		task->timeout = DatumGetIntervalP(constants[TIMEOUT]->constvalue);
	task->token = DatumGetInt64(constants[TOKEN]->constvalue);
	return task->token != 0;
}

static List *
read_settings(HeapTuple procedure)
{
	bool is_null;
	Datum array = SysCacheGetAttr(PROCOID, procedure, Anum_pg_proc_proconfig, &is_null);
	List *settings = NIL;
	Datum *elements;
	int count = 0;

	if (!is_null)
		deconstruct_array(DatumGetArrayTypeP(array), TEXTOID, -1, false, TYPALIGN_INT, &elements,
						  NULL, &count);
	for (int index = 0; index < count; index++)
		settings = lappend(settings, TextDatumGetCString(elements[index]));
	return settings;
}

static const char *
warehouse_in(const List *settings)
{
	static const char prefix[] = FLAKE_WAREHOUSE_SETTING "=";
	ListCell *cell;

	foreach(cell, settings)
	{
		const char *setting = lfirst(cell);

		if (pg_strncasecmp(setting, prefix, strlen(prefix)) == 0 &&
			strlen(setting) > strlen(prefix))
			return setting + strlen(prefix);
	}
	return NULL;
}

/* The procedures that depend on this one, or else those that it depends on. */
static List *
linked_procedures(Oid id, bool downwards)
{
	Relation catalog = table_open(DependRelationId, AccessShareLock);
	List *linked = NIL;
	ScanKeyData keys[2];
	SysScanDesc scan;
	HeapTuple row;

	ScanKeyInit(&keys[0], downwards ? Anum_pg_depend_refclassid : Anum_pg_depend_classid,
				BTEqualStrategyNumber, F_OIDEQ, ObjectIdGetDatum(ProcedureRelationId));
	ScanKeyInit(&keys[1], downwards ? Anum_pg_depend_refobjid : Anum_pg_depend_objid,
				BTEqualStrategyNumber, F_OIDEQ, ObjectIdGetDatum(id));
	scan = systable_beginscan(catalog, downwards ? DependReferenceIndexId : DependDependerIndexId,
							  true, NULL, lengthof(keys), keys);
	while (HeapTupleIsValid(row = systable_getnext(scan)))
	{
		Form_pg_depend link = (Form_pg_depend) GETSTRUCT(row);

		if (link->classid == link->refclassid)
			linked = lappend_oid(linked, downwards ? link->objid : link->refobjid);
	}
	systable_endscan(scan);
	table_close(catalog, AccessShareLock);
	list_sort(linked, list_oid_cmp);
	list_deduplicate_oid(linked);
	return linked;
}

static FlakeTask *
read_procedure(HeapTuple row)
{
	Form_pg_proc procedure = (Form_pg_proc) GETSTRUCT(row);
	bool is_null;
	Datum body = SysCacheGetAttr(PROCOID, row, Anum_pg_proc_prosqlbody, &is_null);
	const char *schema = get_namespace_name(procedure->pronamespace);
	const FuncExpr *call = NULL;
	FlakeTask *task;

	if (is_null || schema == NULL || procedure->prokind != PROKIND_PROCEDURE ||
		procedure->pronargs != 0)
		return NULL;
	if (toast_raw_datum_size(body) <= MOST_BODY_BYTES)
		call = find_call(stringToNode(TextDatumGetCString(body)));
	if (call == NULL &&
		!list_member_oid(linked_procedures(procedure->oid, false), marker_function()))
		return NULL;

	task = palloc0(sizeof(FlakeTask));
	task->id = procedure->oid;
	task->owner = procedure->proowner;
	task->name = quote_qualified_identifier(schema, NameStr(procedure->proname));
	task->settings = read_settings(row);
	task->warehouse = warehouse_in(task->settings);
	if (call != NULL && read_arguments(call, task))
		flake_task_check(task);
	else
	{
		task->problem = "its body is not one call of flake.task() with constants";
		task->hint = "Define it anew with flake.create_task() and replace => true.";
	}
	return task;
}

FlakeTask *
flake_task_read(Oid id)
{
	HeapTuple row = SearchSysCache1(PROCOID, ObjectIdGetDatum(id));
	FlakeTask *task;

	if (!HeapTupleIsValid(row))
		return NULL;
	task = read_procedure(row);
	ReleaseSysCache(row);
	CHECK_FOR_INTERRUPTS();
	return task;
}

Oid
flake_task_owner(Oid id)
{
	return GetSysCacheOid1(PROCOID, Anum_pg_proc_proowner, ObjectIdGetDatum(id));
}

List *
flake_task_candidates(void)
{
	return linked_procedures(marker_function(), true);
}

List *
flake_task_dependents(Oid id)
{
	List *dependents = linked_procedures(id, true);
	Oid owner = flake_task_owner(id);
	ListCell *cell;

	foreach(cell, dependents)
	{
		if (flake_task_owner(lfirst_oid(cell)) != owner)
			dependents = foreach_delete_current(dependents, cell);
	}
	return dependents;
}

/* Locking */

void
flake_task_lock(Oid id, LOCKMODE mode)
{
	LockDatabaseObject(ProcedureRelationId, id, 0, mode);
}

bool
flake_task_try_lock(Oid id, LOCKMODE mode)
{
	LOCKTAG tag;

	SET_LOCKTAG_OBJECT(tag, MyDatabaseId, ProcedureRelationId, id, 0);
	if (LockAcquire(&tag, mode, false, true) == LOCKACQUIRE_NOT_AVAIL)
		return false;
	AcceptInvalidationMessages();
	return true;
}

/* Writing */

static const char *
literal(const char *string)
{
	return string != NULL ? quote_literal_cstr(string) : "NULL";
}

static void
append_settings(StringInfo sql)
{
	ListCell *cell;

	foreach(cell, flake_command_settings())
	{
		const char *setting = lfirst(cell);
		const char *value = strchr(setting, '=') + 1;

		/* pg_dump cannot write a list without elements. */
		appendStringInfo(sql, " SET %s %s", pnstrdup(setting, value - 1 - setting),
						 value[strspn(value, " \t\r\n")] == '\0' ? "= ''" : "FROM CURRENT");
	}
}

void
flake_task_write(const FlakeTask *task, bool replaces)
{
	const char *timeout =
		task->timeout == NULL
			? NULL
			: DatumGetCString(DirectFunctionCall1(interval_out, PointerGetDatum(task->timeout)));
	StringInfoData sql;
	ListCell *cell;

	initStringInfo(&sql);
	appendStringInfo(&sql, "CREATE %s PROCEDURE %s() LANGUAGE sql", replaces ? "OR REPLACE" : "",
					 task->name);
	append_settings(&sql);
	if (task->warehouse != NULL)
		appendStringInfo(&sql, " SET " FLAKE_WAREHOUSE_SETTING " = %s", literal(task->warehouse));
	appendStringInfo(&sql,
					 " BEGIN ATOMIC SELECT %s.task(command => %s, schedule => %s, timezone => %s,"
					 " condition => %s, after => ARRAY[",
					 quote_identifier(get_namespace_name(flake_extension_schema())),
					 literal(task->command), literal(task->schedule_text), literal(task->zone_name),
					 literal(task->condition));
	foreach(cell, task->parents)
		appendStringInfo(&sql, "%s'%u'", foreach_current_index(cell) > 0 ? ", " : "",
						 lfirst_oid(cell));
	appendStringInfo(&sql,
					 "]::pg_catalog.regprocedure[], retries => %d, suspend_after => %d,"
					 " timeout => %s, token => '" INT64_FORMAT "'); END",
					 task->retries, task->suspend_after, literal(timeout), task->token);
	SPI_connect();
	if (SPI_execute(sql.data, false, 0) != SPI_OK_UTILITY)
		elog(ERROR, "could not create the procedure of task %s", task->name);
	SPI_finish();
	CommandCounterIncrement();
}

FLAKE_SQL_FUNCTION(flake_task_body);

/* What CALL does. The procedure has applied the settings. */
Datum
flake_task_body(PG_FUNCTION_ARGS)
{
	int result;

	if (PG_ARGISNULL(COMMAND))
		ereport(ERROR,
				(errcode(ERRCODE_NULL_VALUE_NOT_ALLOWED), errmsg("command must not be null")));
	SPI_connect();
	result = SPI_execute_extended(text_to_cstring(PG_GETARG_TEXT_PP(COMMAND)),
								  &(SPIExecuteOptions){.dest = None_Receiver});
	if (result == SPI_ERROR_TRANSACTION)
		ereport(ERROR, (errcode(ERRCODE_INVALID_TRANSACTION_TERMINATION),
						errmsg("a task that is called cannot begin or end transactions"),
						errhint("Run it with flake.execute_task().")));
	if (result < 0)
		ereport(ERROR,
				(errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				 errmsg("cannot run the task's command: %s", SPI_result_code_string(result))));
	SPI_finish();
	PG_RETURN_VOID();
}
