/*
 * The functions that create, reset and describe streams.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/xact.h"
#include "catalog/objectaddress.h"
#include "catalog/pg_class.h"
#include "funcapi.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "tcop/utility.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/snapmgr.h"
#include "utils/syscache.h"
#include "utils/timestamp.h"

#include "src/anchor/supervision.h"
#include "src/base/arguments.h"
#include "src/base/compat.h"
#include "src/history/stream/cursor.h"
#include "src/history/stream/points.h"
#include "src/history/stream/status.h"

/* This long before it would go stale, a stream asks to be consumed although it may be empty. */
#define STALENESS_WARNING (7 * USECS_PER_DAY)

static Oid
owner_of(Oid relation_id)
{
	HeapTuple row = SearchSysCache1(RELOID, ObjectIdGetDatum(relation_id));
	Oid owner;

	if (!HeapTupleIsValid(row))
		ereport(ERROR, (errcode(ERRCODE_UNDEFINED_TABLE),
						errmsg("relation with OID %u does not exist", relation_id)));
	owner = ((Form_pg_class) GETSTRUCT(row))->relowner;
	ReleaseSysCache(row);
	return owner;
}

static bool
may_pin(Oid role, Oid relation_id)
{
	return has_privs_of_role(role, owner_of(relation_id)) ||
		   pg_class_aclcheck(relation_id, role, ACL_TRIGGER) == ACLCHECK_OK;
}

static void
refuse_pinning(Oid role, Oid relation_id)
{
	ereport(ERROR, (errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
					errmsg("permission denied for a stream on \"%s\"", get_rel_name(relation_id)),
					errdetail("Role \"%s\" neither owns it nor has TRIGGER on it.",
							  GetUserNameFromId(role, false)),
					errhint("A stream keeps its source's history from being freed.")));
}

/*
 * Anybody can put a view over a table, so the tables count too. Their lock keeps upkeep from giving
 * up history until it can see the offset.
 */
static FlakeStreamSource
claim_source(Oid role, Oid source_id)
{
	FlakeStreamSource source;
	List *locked = NIL;
	ListCell *cell;

	if (!may_pin(role, source_id))
		refuse_pinning(role, source_id);
	source = flake_require_source(source_id);
	foreach(cell, source.named)
		if (!may_pin(role, lfirst_oid(cell)) && !may_pin(owner_of(source_id), lfirst_oid(cell)))
			refuse_pinning(role, lfirst_oid(cell));

	/* A partition may be attached until its parent is locked. */
	while (list_difference_oid(source.tables, locked) != NIL)
	{
		locked = source.tables;
		foreach(cell, locked)
			LockRelationOid(lfirst_oid(cell), ShareUpdateExclusiveLock);
		source = flake_require_source(source_id);
	}
	return source;
}

static FlakeInstant
find_start(const FlakeStreamSource *source, FunctionCallInfo fcinfo, int argument)
{
	FlakeInstant start = PG_ARGISNULL(argument)
							 ? flake_present_instant()
							 : flake_source_instant(source, FLAKE_GETARG_POINT(argument));
	Snapshot snapshot = flake_own_snapshot();

	flake_check_history_reaches(snapshot, source, start);
	UnregisterSnapshot(snapshot);
	return start;
}

FLAKE_SQL_FUNCTION(flake_create_stream);

Datum
flake_create_stream(PG_FUNCTION_ARGS)
{
	FlakeStreamSource source;
	FlakeOffset offset;

	flake_require_argument(fcinfo, 0, "name");
	flake_require_argument(fcinfo, 1, "source");
	flake_require_argument(fcinfo, 2, "append_only");
	flake_require_argument(fcinfo, 3, "show_initial_rows");
	PreventCommandIfReadOnly("flake.create_stream()");
	source = claim_source(GetUserId(), PG_GETARG_OID(1));
	offset = (FlakeOffset){.is_append_only = PG_GETARG_BOOL(2),
						   .is_initial = PG_GETARG_BOOL(3),
						   .instant = find_start(&source, fcinfo, 4)};
	offset.stream_id = flake_create_stream_view(text_to_cstring(PG_GETARG_TEXT_PP(0)), source.id,
												offset.is_append_only);
	flake_set_offset(offset, &source);
	PG_RETURN_OID(offset.stream_id);
}

FLAKE_SQL_FUNCTION(flake_reset_stream);

/* The stream's owner answers for the storage that it pins, since its view may be hand-made. */
Datum
flake_reset_stream(PG_FUNCTION_ARGS)
{
	FlakeStream stream;
	FlakeStreamSource source;

	flake_require_argument(fcinfo, 0, "stream");
	stream = flake_require_stream(PG_GETARG_OID(0));
	flake_lock_offset(stream.id);
	source = claim_source(owner_of(stream.id), stream.source_id);
	flake_set_offset((FlakeOffset){stream.id, .is_append_only = stream.is_append_only,
								   .instant = find_start(&source, fcinfo, 1)},
					 &source);
	PG_RETURN_VOID();
}

static bool
may_select_from(Oid relation_id)
{
	return pg_class_aclcheck(relation_id, GetUserId(), ACL_SELECT) == ACLCHECK_OK ||
		   pg_attribute_aclcheck_all(relation_id, GetUserId(), ACL_SELECT, ACLMASK_ANY) ==
			   ACLCHECK_OK;
}

static void
require_select(Oid relation_id)
{
	if (!may_select_from(relation_id))
		aclcheck_error(ACLCHECK_NO_PRIV, get_relkind_objtype(get_rel_relkind(relation_id)),
					   get_rel_name(relation_id));
}

FLAKE_SQL_FUNCTION(flake_stream_has_data);

/* A stale stream has data, so that its consumer runs and reports the error. */
Datum
flake_stream_has_data(PG_FUNCTION_ARGS)
{
	FlakeStream stream = flake_require_stream(PG_GETARG_OID(0));
	const FlakeStreamWindow *window = flake_fixed_window(stream.id);
	FlakeStreamSource source;
	Snapshot snapshot;
	FlakeStreamStatus status;

	require_select(stream.id);
	require_select(stream.source_id);
	source = flake_examine_source(stream.source_id);
	if (window != NULL)
		snapshot = RegisterSnapshot(window->period.snapshot);
	else
		snapshot = flake_snapshot_for_stream(stream.id);
	status = flake_stream_status(snapshot, &stream, &source, 1);
	UnregisterSnapshot(snapshot);
	PG_RETURN_BOOL(status.problem != NULL || status.rows > 0 || status.offset.is_initial ||
				   status.deadline < flake_service_now() + STALENESS_WARNING);
}

FLAKE_SQL_FUNCTION(flake_stream_state);

Datum
flake_stream_state(PG_FUNCTION_ARGS)
{
	ReturnSetInfo *result = (ReturnSetInfo *) fcinfo->resultinfo;
	FlakeStream stream;
	FlakeStreamStatus status;

	InitMaterializedSRF(fcinfo, 0);
	if (!flake_find_stream(PG_GETARG_OID(0), &stream) ||
		(!may_select_from(stream.id) &&
		 pg_class_aclcheck(stream.id, GetUserId(), ACL_UPDATE) != ACLCHECK_OK))
		return (Datum) 0;
	status = flake_current_stream_status(&stream, 1);
	tuplestore_putvalues(
		result->setResult, result->setDesc,
		(Datum[]){ObjectIdGetDatum(stream.source_id), BoolGetDatum(stream.is_append_only),
				  BoolGetDatum(status.offset.is_initial),
				  TimestampTzGetDatum(status.offset.instant.stamp),
				  BoolGetDatum(status.problem != NULL), TimestampTzGetDatum(status.deadline),
				  CStringGetTextDatum(status.problem != NULL ? status.problem : "")},
		(bool[]){false, false, false, !status.has_offset, false, status.deadline == DT_NOEND,
				 status.problem == NULL});
	return (Datum) 0;
}
