/*
 * The rows of stages and folders. There are few, so they have no index. The column numbers follow
 * sql/15_object_catalog.sql.
 */
#include "postgres.h"

#include "access/heapam.h"
#include "access/parallel.h"
#include "access/xact.h"
#include "access/xlog.h"
#include "catalog/pg_foreign_server.h"
#include "common/hashfn.h"
#include "foreign/foreign.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "utils/builtins.h"
#include "utils/inval.h"
#include "utils/resowner.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "src/base/clock.h"
#include "src/base/random.h"
#include "src/base/tables.h"
#include "src/store/object/identity.h"
#include "src/store/object/stage.h"
#include "src/store/s3/client.h"

enum
{
	STAGE_ID = 1,
	STAGE_SALT,
	STAGE_SERVER,
	STAGE_COLUMNS = STAGE_SERVER
};

enum
{
	FOLDER_STAGE = 1,
	FOLDER_ID,
	FOLDER_OWNER,
	FOLDER_DATABASE,
	FOLDER_PASSES,
	FOLDER_SERVER_START,
	FOLDER_CLOCK,
	FOLDER_AGE,
	FOLDER_COLUMNS = FOLDER_AGE
};

static void
begin_scan(FlakeOwnScan *scan, const char *table, LOCKMODE lock)
{
	Snapshot snapshot = flake_own_snapshot();

	flake_own_scan_begin_at(scan, snapshot, table, NULL, lock, NULL, 0);
	UnregisterSnapshot(snapshot);
}

static char *
text_in(FlakeOwnScan *scan, AttrNumber column)
{
	return TextDatumGetCString(flake_own_scan_value(scan, column, NULL));
}

static bool
next_with_number(FlakeOwnScan *scan, AttrNumber column, uint64 number)
{
	while (flake_own_scan_next(scan))
		if (flake_own_scan_number(scan, column) == number)
			return true;
	return false;
}

static bool
next_of_server(FlakeOwnScan *scan, const char *server_name)
{
	while (flake_own_scan_next(scan))
		if (strcmp(text_in(scan, STAGE_SERVER), server_name) == 0)
			return true;
	return false;
}

/* The name of a stage's server, or NULL if it has been dropped. */
static char *
name_of_stage(uint32 stage)
{
	FlakeOwnScan scan;
	char *name;

	begin_scan(&scan, "stage_catalog", AccessShareLock);
	name = next_with_number(&scan, STAGE_ID, stage) ? text_in(&scan, STAGE_SERVER) : NULL;
	flake_own_scan_end(&scan);
	return name;
}

/* A rename may commit between reading the name and looking it up. */
Oid
flake_stage_server(uint32 stage)
{
	char *name = name_of_stage(stage);

	for (;;)
	{
		char *tried = name;
		Oid server;

		if (name == NULL)
			ereport(ERROR, (errcode(ERRCODE_UNDEFINED_OBJECT),
							errmsg("the stage that held a partition has been dropped"),
							errhint("Run the transaction again.")));
		AcceptInvalidationMessages();
		server = get_foreign_server_oid(name, true);
		name = name_of_stage(stage);
		if (name == NULL || strcmp(name, tried) != 0)
			continue;
		if (!OidIsValid(server))
			ereport(ERROR, (errcode(ERRCODE_UNDEFINED_OBJECT),
							errmsg("stage \"%s\", which holds partitions, does not exist", name),
							errhint("Create it again, or give it back its name.")));
		return server;
	}
}

/* A partition that a subtransaction writes may hold earlier rows, so the lock outlasts that. */
static void
lock_server(Oid server)
{
	ResourceOwner caller = CurrentResourceOwner;

	CurrentResourceOwner = TopTransactionResourceOwner;
	LockDatabaseObject(ForeignServerRelationId, server, 0, AccessShareLock);
	CurrentResourceOwner = caller;
}

Oid
flake_lock_stage(uint32 stage)
{
	Oid locked = InvalidOid;
	Oid server;

	while ((server = flake_stage_server(stage)) != locked)
		lock_server(locked = server);
	return server;
}

List *
flake_stages_of_server(const char *server_name)
{
	List *stages = NIL;
	FlakeOwnScan scan;

	begin_scan(&scan, "stage_catalog", AccessShareLock);
	while (next_of_server(&scan, server_name))
		stages = lappend_int(stages, (int) flake_own_scan_number(&scan, STAGE_ID));
	flake_own_scan_end(&scan);
	return stages;
}

void
flake_rename_stages(const char *old_name, const char *new_name)
{
	Datum values[STAGE_COLUMNS] = {[STAGE_SERVER - 1] = CStringGetTextDatum(new_name)};
	bool nulls[STAGE_COLUMNS] = {0};
	FlakeOwnScan scan;

	begin_scan(&scan, "stage_catalog", RowExclusiveLock);
	while (next_of_server(&scan, old_name))
		flake_own_scan_update(&scan, STAGE_SERVER, values, nulls);
	flake_own_scan_end(&scan);
}

static void
delete_rows_of_stage(const char *table, uint32 stage)
{
	FlakeOwnScan scan;

	StaticAssertStmt((int) STAGE_ID == (int) FOLDER_STAGE, "both tables begin with the stage");
	begin_scan(&scan, table, RowExclusiveLock);
	while (next_with_number(&scan, STAGE_ID, stage))
		flake_own_scan_delete(&scan);
	flake_own_scan_end(&scan);
}

void
flake_forget_stages(const char *server_name)
{
	ListCell *cell;

	foreach(cell, flake_stages_of_server(server_name))
	{
		delete_rows_of_stage("folder_catalog", lfirst_int(cell));
		delete_rows_of_stage("stage_catalog", lfirst_int(cell));
	}
}

static FlakeFolder *
current_folder(FlakeOwnScan *scan)
{
	FlakeFolder *folder = palloc(sizeof(FlakeFolder));

	*folder = (FlakeFolder){
		.stage = (uint32) flake_own_scan_number(scan, FOLDER_STAGE),
		.id = flake_own_scan_number(scan, FOLDER_ID),
		.owner = text_in(scan, FOLDER_OWNER),
		.database_id = DatumGetObjectId(flake_own_scan_value(scan, FOLDER_DATABASE, NULL)),
		.passes = flake_own_scan_number(scan, FOLDER_PASSES),
		.server_start = (TimestampTz) flake_own_scan_number(scan, FOLDER_SERVER_START),
		.clock = flake_own_scan_number(scan, FOLDER_CLOCK),
		.age = flake_own_scan_number(scan, FOLDER_AGE)};
	return folder;
}

List *
flake_read_folders(void)
{
	List *folders = NIL;
	FlakeOwnScan scan;

	begin_scan(&scan, "folder_catalog", AccessShareLock);
	while (flake_own_scan_next(&scan))
		folders = lappend(folders, current_folder(&scan));
	flake_own_scan_end(&scan);
	return folders;
}

FlakeFolder *
flake_read_folder(uint64 id)
{
	FlakeFolder *folder;
	FlakeOwnScan scan;

	begin_scan(&scan, "folder_catalog", AccessShareLock);
	folder = next_with_number(&scan, FOLDER_ID, id) ? current_folder(&scan) : NULL;
	flake_own_scan_end(&scan);
	return folder;
}

bool
flake_is_own_folder(const FlakeFolder *folder)
{
	return strcmp(folder->owner, flake_database_identity(MyDatabaseId)) == 0;
}

bool
flake_folder_has_server(const FlakeFolder *folder)
{
	const char *name = name_of_stage(folder->stage);

	return name != NULL && flake_is_s3_stage(get_foreign_server_oid(name, true));
}

static void
form_folder(const FlakeFolder *folder, Datum *values)
{
	values[FOLDER_STAGE - 1] = UInt64GetDatum(folder->stage);
	values[FOLDER_ID - 1] = UInt64GetDatum(folder->id);
	values[FOLDER_OWNER - 1] = CStringGetTextDatum(folder->owner);
	values[FOLDER_DATABASE - 1] = ObjectIdGetDatum(folder->database_id);
	values[FOLDER_PASSES - 1] = UInt64GetDatum(folder->passes);
	values[FOLDER_SERVER_START - 1] = TimestampTzGetDatum(folder->server_start);
	values[FOLDER_CLOCK - 1] = UInt64GetDatum(folder->clock);
	values[FOLDER_AGE - 1] = UInt64GetDatum(folder->age);
}

void
flake_update_folder(const FlakeFolder *folder)
{
	Datum values[FOLDER_COLUMNS];
	bool nulls[FOLDER_COLUMNS] = {0};
	FlakeOwnScan scan;

	form_folder(folder, values);
	begin_scan(&scan, "folder_catalog", RowExclusiveLock);
	if (!next_with_number(&scan, FOLDER_ID, folder->id))
		elog(ERROR, "folder \"%s\" is not registered", flake_folder_prefix(folder->id));
	flake_own_scan_update(&scan, FOLDER_OWNER, values, nulls);
	flake_own_scan_end(&scan);
}

/* A frozen row counts whatever becomes of its transaction. It must be too short to be toasted. */
static void
insert_for_good(const char *table_name, Datum *values)
{
	Relation table = flake_own_table_open(table_name);
	bool nulls[FOLDER_COLUMNS] = {0};

	heap_insert(table, heap_form_tuple(RelationGetDescr(table), values, nulls), FirstCommandId,
				HEAP_INSERT_FROZEN, NULL);
	XLogFlush(XactLastRecEnd);
	table_close(table, NoLock);
}

static void
register_stage(const char *server_name)
{
	uint32 stage;

	do
		stage = (uint32) (flake_random_id() % PG_INT32_MAX) + 1;
	while (name_of_stage(stage) != NULL);
	insert_for_good("stage_catalog",
					(Datum[]){UInt64GetDatum(stage), UInt64GetDatum(flake_random_id()),
							  CStringGetTextDatum(server_name)});
}

static void
register_folder(FlakeDestination destination)
{
	Datum values[FOLDER_COLUMNS];

	form_folder(&(FlakeFolder){destination.stage, destination.folder,
							   flake_database_identity(MyDatabaseId), MyDatabaseId,
							   .server_start = PgStartTime, .clock = flake_now()},
				values);
	insert_for_good("folder_catalog", values);
}

/* Sets the stage and the folder, if the stage is registered. True if the folder is too. */
static bool
find_destination(const char *server_name, FlakeDestination *destination)
{
	const char *identity = flake_database_identity(MyDatabaseId);
	FlakeOwnScan scan;

	begin_scan(&scan, "stage_catalog", AccessShareLock);
	if (next_of_server(&scan, server_name))
	{
		destination->stage = (uint32) flake_own_scan_number(&scan, STAGE_ID);
		destination->folder =
			hash_bytes_extended((const unsigned char *) identity, (int) strlen(identity),
								flake_own_scan_number(&scan, STAGE_SALT));
	}
	flake_own_scan_end(&scan);
	return destination->stage != 0 && flake_read_folder(destination->folder) != NULL;
}

static void
register_destination(const char *server_name, FlakeDestination *destination)
{
	LOCKTAG tag = flake_object_lock_tag(FLAKE_LOCK_REGISTERING);

	if (IsParallelWorker())
		ereport(ERROR, (errcode(ERRCODE_T_R_SERIALIZATION_FAILURE),
						errmsg("a table's storage became \"%s\" during a load", server_name),
						errhint("Run the transaction again.")));
	(void) LockAcquire(&tag, ExclusiveLock, false, false);
	while (!find_destination(server_name, destination))
	{
		if (destination->stage == 0)
			register_stage(server_name);
		else
			register_folder(*destination);
		destination->is_new = true;
	}
	LockRelease(&tag, ExclusiveLock, false);
}

FlakeDestination
flake_enter_stage(const char *server_name)
{
	FlakeDestination destination = {0};
	Oid server;

	while ((server = flake_s3_find_stage(server_name, false)) != destination.server)
		lock_server(destination.server = server);
	if (!find_destination(server_name, &destination))
		register_destination(server_name, &destination);
	return destination;
}
