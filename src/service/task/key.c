/*
 * Finding the task that a row names.
 */
#include "postgres.h"

#include "access/xlog.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/inval.h"
#include "utils/memutils.h"
#include "utils/syscache.h"

#include "src/base/compat.h"
#include "src/service/task/key.h"

/* The keys of all tasks. Only rows from before an upgrade need them. */
static MemoryContext directory_context;
static List *directory;
static uint64 directory_version;
static uint64 procedures_version = 1;

FlakeTaskKey
flake_task_key(const FlakeTask *task)
{
	return (FlakeTaskKey){task->token, GetSystemIdentifier(), MyDatabaseId,
						  task->id,	   task->owner,			  task->name};
}

bool
flake_task_keys_equal(const FlakeTaskKey *one, const FlakeTaskKey *other)
{
	return one->token == other->token && one->cluster == other->cluster &&
		   one->database == other->database && one->procedure == other->procedure &&
		   one->owner == other->owner;
}

void
flake_task_key_store(const FlakeTaskKey *key, Datum *values)
{
	values[0] = Int64GetDatum(key->token);
	values[1] = UInt64GetDatum(key->cluster);
	values[2] = ObjectIdGetDatum(key->database);
	values[3] = ObjectIdGetDatum(key->procedure);
	values[4] = ObjectIdGetDatum(key->owner);
	values[5] = CStringGetTextDatum(key->name);
}

static FlakeTaskKey
key_from(const Datum *values)
{
	return (FlakeTaskKey){DatumGetInt64(values[0]),	   DatumGetUInt64(values[1]),
						  DatumGetObjectId(values[2]), DatumGetObjectId(values[3]),
						  DatumGetObjectId(values[4]), TextDatumGetCString(values[5])};
}

FlakeTaskKey
flake_task_key_load(FlakeOwnScan *scan, AttrNumber first)
{
	Datum values[FLAKE_TASK_KEY_COLUMNS];

	for (int index = 0; index < FLAKE_TASK_KEY_COLUMNS; index++)
		values[index] = flake_own_scan_value(scan, (AttrNumber) (first + index), NULL);
	return key_from(values);
}

static void
note_changed_procedure(Datum argument, int cache, uint32 hash)
{
	procedures_version++;
}

static void
refresh_directory(void)
{
	uint64 version = procedures_version;
	ListCell *cell;

	if (directory_context == NULL)
	{
		directory_context =
			AllocSetContextCreate(TopMemoryContext, "flake tasks", ALLOCSET_SMALL_SIZES);
		CacheRegisterSyscacheCallback(PROCOID, note_changed_procedure, 0);
	}
	if (directory_version == version)
		return;
	MemoryContextReset(directory_context);
	directory = NIL;
	foreach(cell, flake_task_candidates())
	{
		const FlakeTask *task = flake_task_read(lfirst_oid(cell));
		MemoryContext caller = MemoryContextSwitchTo(directory_context);

		if (task != NULL)
		{
			FlakeTaskKey *key = palloc(sizeof(FlakeTaskKey));

			*key = flake_task_key(task);
			key->name = pstrdup(task->name);
			directory = lappend(directory, key);
		}
		MemoryContextSwitchTo(caller);
	}
	directory_version = version;
}

/* A copy of a procedure has the same token. Among several, only the name can tell. */
static Oid
find_by_token(const FlakeTaskKey *key)
{
	Oid found = InvalidOid;
	int count = 0;
	ListCell *cell;

	refresh_directory();
	foreach(cell, directory)
	{
		const FlakeTaskKey *candidate = lfirst(cell);

		if (candidate->token != key->token || candidate->owner != key->owner)
			continue;
		if (strcmp(candidate->name, key->name) == 0)
			return candidate->procedure;
		found = candidate->procedure;
		count++;
	}
	return count == 1 ? found : InvalidOid;
}

static Oid
present_id(const FlakeTaskKey *key)
{
	return key->cluster == GetSystemIdentifier() ? key->procedure : find_by_token(key);
}

Oid
flake_task_locate(const FlakeTaskKey *key)
{
	Oid id = key->database == MyDatabaseId ? present_id(key) : InvalidOid;

	return OidIsValid(id) && flake_task_owner(id) == key->owner ? id : InvalidOid;
}

FlakeTask *
flake_task_of(const FlakeTaskKey *key)
{
	FlakeTask *task = flake_task_read(flake_task_locate(key));

	return task != NULL && task->token == key->token ? task : NULL;
}

bool
flake_task_key_names(const FlakeTaskKey *key, const FlakeTask *task)
{
	return key->token == task->token && flake_task_locate(key) == task->id;
}

FLAKE_SQL_FUNCTION(flake_recorded_task);

/* The history stays with a task in a copy of the database, and under another owner. */
Datum
flake_recorded_task(PG_FUNCTION_ARGS)
{
	Datum values[FLAKE_TASK_KEY_COLUMNS];
	FlakeTaskKey key;
	Oid id;

	for (int index = 0; index < FLAKE_TASK_KEY_COLUMNS; index++)
		values[index] = PG_GETARG_DATUM(index);
	key = key_from(values);
	id = present_id(&key);
	if (!OidIsValid(flake_task_owner(id)))
		PG_RETURN_NULL();
	PG_RETURN_OID(id);
}
