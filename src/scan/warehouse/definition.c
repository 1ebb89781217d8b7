/*
 * Reading and checking the definitions of warehouses.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/reloptions.h"
#include "access/table.h"
#include "catalog/pg_foreign_data_wrapper.h"
#include "catalog/pg_foreign_server.h"
#include "commands/defrem.h"
#include "fmgr.h"
#include "miscadmin.h"
#include "utils/acl.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"
#include "utils/syscache.h"

#include "src/base/compat.h"
#include "src/base/duration.h"
#include "src/base/tables.h"
#include "src/scan/warehouse/definition.h"

#define GIGABYTE_KB (1024 * 1024)
#define MOST_CONCURRENCY 1024
#define MOST_TIMEOUT_DAYS 366

#if PG_VERSION_NUM >= 160000
#define pg_foreign_server_aclcheck(id, role, mode)                                                 \
	object_aclcheck(ForeignServerRelationId, id, role, mode)
#endif

static const FlakeSize sizes[] = {
	{"xsmall", 1, GIGABYTE_KB},		  {"small", 2, 2 * GIGABYTE_KB},
	{"medium", 4, 4 * GIGABYTE_KB},	  {"large", 8, 8 * GIGABYTE_KB},
	{"xlarge", 16, 16 * GIGABYTE_KB}, {"xxlarge", 32, 32 * GIGABYTE_KB},
};

static const FlakeWarehouse defaults = {
	.size = &sizes[1], .max_concurrency = 8, .queue_timeout = FLAKE_NO_QUEUE_TIMEOUT};

/* Options */

const FlakeSize *
flake_size_named(const char *name)
{
	for (Size index = 0; index < lengthof(sizes); index++)
	{
		if (pg_strcasecmp(name, sizes[index].name) == 0)
			return &sizes[index];
	}
	ereport(ERROR, (errcode(ERRCODE_INVALID_PARAMETER_VALUE),
					errmsg("invalid size of a warehouse: \"%s\"", name),
					errhint("The sizes are xsmall, small, medium, large, xlarge and xxlarge.")));
}

static int
parse_concurrency(const char *text)
{
	int value;

	if (!parse_int(text, &value, 0, NULL) || value < 1 || value > MOST_CONCURRENCY)
		ereport(ERROR, (errcode(ERRCODE_INVALID_PARAMETER_VALUE),
						errmsg("max_concurrency must be between 1 and %d", MOST_CONCURRENCY)));
	return value;
}

static int64
parse_timeout(const char *text)
{
	int64 timeout;

	if (!flake_parse_duration(text, &timeout) || timeout < 0 ||
		timeout > MOST_TIMEOUT_DAYS * USECS_PER_DAY)
		ereport(ERROR,
				(errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				 errmsg("queue_timeout must be an interval from 0 to %d days", MOST_TIMEOUT_DAYS),
				 errhint("Without one, a statement waits for as long as it takes.")));
	return timeout;
}

static FlakeWarehouse
read_options(Datum options)
{
	FlakeWarehouse warehouse = defaults;
	ListCell *cell;

	foreach(cell, untransformRelOptions(options))
	{
		DefElem *option = lfirst(cell);

		if (strcmp(option->defname, "size") == 0)
			warehouse.size = flake_size_named(defGetString(option));
		else if (strcmp(option->defname, "max_concurrency") == 0)
			warehouse.max_concurrency = parse_concurrency(defGetString(option));
		else if (strcmp(option->defname, "queue_timeout") == 0)
			warehouse.queue_timeout = parse_timeout(defGetString(option));
		else
			ereport(ERROR, (errcode(ERRCODE_FDW_INVALID_OPTION_NAME),
							errmsg("invalid option of a warehouse: \"%s\"", option->defname),
							errhint("The options are size, max_concurrency and queue_timeout.")));
	}
	return warehouse;
}

FLAKE_SQL_FUNCTION(flake_warehouse_validator);

Datum
flake_warehouse_validator(PG_FUNCTION_ARGS)
{
	if (PG_GETARG_OID(1) == ForeignServerRelationId)
		read_options(PG_GETARG_DATUM(0));
	else if (PG_GETARG_OID(1) != ForeignDataWrapperRelationId)
		ereport(ERROR, (errcode(ERRCODE_WRONG_OBJECT_TYPE),
						errmsg("a warehouse has no user mappings or foreign tables"),
						errhint("To let a role use it, grant USAGE on the foreign server.")));
	PG_RETURN_VOID();
}

void
flake_check_warehouse_name(const char *name)
{
	if (name[0] == '\0' || strlen(name) >= NAMEDATALEN)
		ereport(ERROR,
				(errcode(ERRCODE_INVALID_NAME),
				 errmsg("the name of a warehouse must have 1 to %d bytes", NAMEDATALEN - 1)));
}

/* Servers */

/* By its validator, since the wrapper can be renamed. */
static bool
is_our_wrapper(Oid wrapper_id)
{
	Oid validator =
		GetSysCacheOid1(FOREIGNDATAWRAPPEROID, Anum_pg_foreign_data_wrapper_fdwvalidator,
						ObjectIdGetDatum(wrapper_id));
	const char *name = get_func_name(validator);

	return name != NULL && strcmp(name, "warehouse_validator") == 0 &&
		   get_func_namespace(validator) == flake_extension_schema();
}

Oid
flake_warehouse_wrapper(void)
{
	Relation catalog = table_open(ForeignDataWrapperRelationId, AccessShareLock);
	SysScanDesc scan = systable_beginscan(catalog, InvalidOid, false, NULL, 0, NULL);
	Oid id = InvalidOid;
	HeapTuple row;

	while (!OidIsValid(id) && HeapTupleIsValid(row = systable_getnext(scan)))
	{
		if (is_our_wrapper(((Form_pg_foreign_data_wrapper) GETSTRUCT(row))->oid))
			id = ((Form_pg_foreign_data_wrapper) GETSTRUCT(row))->oid;
	}
	systable_endscan(scan);
	table_close(catalog, AccessShareLock);
	return id;
}

static bool
read_server(HeapTuple row, FlakeWarehouse *warehouse)
{
	Form_pg_foreign_server server = (Form_pg_foreign_server) GETSTRUCT(row);
	bool is_null;
	Datum options;

	if (!is_our_wrapper(server->srvfdw))
		return false;
	options = SysCacheGetAttr(FOREIGNSERVEROID, row, Anum_pg_foreign_server_srvoptions, &is_null);
	*warehouse = is_null ? defaults : read_options(options);
	warehouse->id = server->oid;
	warehouse->owner = server->srvowner;
	warehouse->name = server->srvname;
	return true;
}

static bool
read_cached(int cache, Datum key, FlakeWarehouse *warehouse)
{
	HeapTuple row = SearchSysCache1(cache, key);
	bool is_warehouse;

	if (!HeapTupleIsValid(row))
		return false;
	is_warehouse = read_server(row, warehouse);
	ReleaseSysCache(row);
	return is_warehouse;
}

bool
flake_warehouse_find(const char *name, FlakeWarehouse *warehouse)
{
	return strlen(name) < NAMEDATALEN &&
		   read_cached(FOREIGNSERVERNAME, CStringGetDatum(name), warehouse);
}

FlakeWarehouse
flake_warehouse_get(const char *name)
{
	FlakeWarehouse warehouse;

	if (!flake_warehouse_find(name, &warehouse))
		ereport(ERROR,
				(errcode(ERRCODE_UNDEFINED_OBJECT), errmsg("warehouse \"%s\" does not exist", name),
				 errhint("The view flake.warehouses lists those of this database. "
						 "With flake.warehouse = '', statements run in none.")));
	return warehouse;
}

static bool
may_use(const FlakeWarehouse *warehouse, Oid role)
{
	return pg_foreign_server_aclcheck(warehouse->id, role, ACL_USAGE) == ACLCHECK_OK;
}

/* A connection keeps its warehouse while it acts as another role, as in REFRESH or a function. */
FlakeWarehouse
flake_warehouse_get_for_use(const char *name)
{
	FlakeWarehouse warehouse = flake_warehouse_get(name);

	if (!may_use(&warehouse, GetUserId()) && !may_use(&warehouse, GetOuterUserId()))
		ereport(ERROR, (errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
						errmsg("permission denied for warehouse \"%s\"", name),
						errhint("The view flake.warehouses shows who may use it.")));
	return warehouse;
}

const char *
flake_warehouse_obstacle(const char *name, Oid role, int *error_code)
{
	FlakeWarehouse warehouse;
	bool exists = flake_warehouse_find(name, &warehouse);

	*error_code = exists ? ERRCODE_INSUFFICIENT_PRIVILEGE : ERRCODE_UNDEFINED_OBJECT;
	if (!exists)
		return psprintf("warehouse \"%s\" does not exist", name);
	return may_use(&warehouse, role) ? NULL
									 : psprintf("permission denied for warehouse \"%s\"", name);
}

List *
flake_warehouses(bool with_own_changes)
{
	Relation catalog = table_open(ForeignServerRelationId, AccessShareLock);
	List *warehouses = NIL;
	FlakeWarehouse warehouse;
	SnapshotData snapshot;
	Snapshot latest;
	SysScanDesc scan;
	HeapTuple row;

	InvalidateCatalogSnapshot();
	latest = RegisterSnapshot(GetCatalogSnapshot(ForeignServerRelationId));
	snapshot = *latest;
	if (!with_own_changes)
		snapshot.curcid = FirstCommandId;
	scan = systable_beginscan(catalog, ForeignServerNameIndexId, true, &snapshot, 0, NULL);
	while (HeapTupleIsValid(row = systable_getnext(scan)))
	{
		if (read_server(row, &warehouse))
			warehouses = lappend(warehouses,
								 memcpy(palloc(sizeof(warehouse)), &warehouse, sizeof(warehouse)));
	}
	systable_endscan(scan);
	UnregisterSnapshot(latest);
	table_close(catalog, AccessShareLock);
	return warehouses;
}
