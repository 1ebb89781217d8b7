/*
 * flake.once(). A request is a row that commits with the caller's work. Rows are read without a
 * snapshot, so every isolation level gets the same answer and no predicate lock is taken.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/xact.h"
#include "common/hashfn.h"
#include "fmgr.h"
#include "miscadmin.h"
#include "port/pg_bitutils.h"
#include "storage/lmgr.h"
#include "tcop/utility.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/timestamp.h"

#include "src/anchor/guard.h"
#include "src/anchor/held.h"
#include "src/anchor/once.h"
#include "src/anchor/supervision.h"
#include "src/base/arguments.h"
#include "src/base/compat.h"
#include "src/base/tables.h"

#define TABLE "request_catalog"
#define KEPT_DAYS 14
#define MOST_ID_BYTES 1000

/* More expired rows go than new ones come. */
#define PURGED_PER_REQUEST 4

enum
{
	ROLE = 1,
	REQUEST_ID,
	REQUESTED_AT,
	COLUMNS = REQUESTED_AT
};

typedef enum Standing
{
	UNKNOWN,
	OURS,
	COMMITTED,
	IN_PROGRESS
} Standing;

typedef struct Request
{
	Oid role;
	text *id;
	TimestampTz now;
	TimestampTz expiry; /* older rows no longer count */

	/* Of the row that was found */
	TransactionId holder;
	TimestampTz requested_at;
} Request;

/* The first request that this transaction has repeated. */
static struct
{
	SubTransactionId subtransaction; /* invalid if there is none */
	bool is_counted;
	TimestampTz requested_at;
	char id[MOST_ID_BYTES + 1];
} repeated;

static uint64 new_requests;

static Standing
look_up(Request *request)
{
	Standing standing = UNKNOWN;
	ScanKeyData keys[2];
	FlakeOwnScan scan;

	ScanKeyInit(&keys[0], ROLE, BTEqualStrategyNumber, F_OIDEQ, ObjectIdGetDatum(request->role));
	ScanKeyInit(&keys[1], REQUEST_ID, BTEqualStrategyNumber, F_TEXTEQ,
				PointerGetDatum(request->id));
	flake_own_scan_begin(&scan, TABLE, TABLE "_index", RowExclusiveLock, keys, lengthof(keys));
	while (standing == UNKNOWN && flake_own_scan_next(&scan))
	{
		request->holder = scan.dirty.xmin;
		request->requested_at =
			DatumGetTimestampTz(flake_own_scan_value(&scan, REQUESTED_AT, NULL));
		if (TransactionIdIsValid(request->holder))
			standing = IN_PROGRESS;
		else if (TransactionIdIsCurrentTransactionId(HeapTupleHeaderGetXmin(scan.row->t_data)))
			standing = OURS;
		else if (request->requested_at >= request->expiry)
			standing = COMMITTED;
	}
	flake_own_scan_end(&scan);
	return standing;
}

/*
 * Inserts its row if it is unknown. The lock lasts only from the look to the insertion, so a
 * transaction can own more requests than the lock table has room for.
 */
static Standing
try_to_own(Request *request)
{
	Datum values[COLUMNS] = {[ROLE - 1] = ObjectIdGetDatum(request->role),
							 [REQUEST_ID - 1] = PointerGetDatum(request->id),
							 [REQUESTED_AT - 1] = TimestampTzGetDatum(request->now)};
	bool nulls[COLUMNS] = {0};
	Standing standing;
	LOCKTAG tag;

	SET_LOCKTAG_ADVISORY(
		tag, MyDatabaseId, request->role,
		hash_bytes((unsigned char *) VARDATA_ANY(request->id), VARSIZE_ANY_EXHDR(request->id)),
		FLAKE_REQUEST_LOCK);
	LockAcquire(&tag, ExclusiveLock, false, false);
	standing = look_up(request);
	if (standing == UNKNOWN)
		flake_own_insert(TABLE, values, nulls);
	LockRelease(&tag, ExclusiveLock, false);
	return standing;
}

static void
name_awaited_request(void *id)
{
	errcontext("while waiting for the transaction that holds request \"%s\"", text_to_cstring(id));
}

static void
wait_for_holder(const Request *request)
{
	ErrorContextCallback context = {
		.previous = error_context_stack, .callback = name_awaited_request, .arg = request->id};

	error_context_stack = &context;
	XactLockTableWait(request->holder, NULL, NULL, XLTW_None);
	error_context_stack = context.previous;
}

/* A purge passes over all that its transaction has deleted, so they get fewer and larger. */
static void
purge_some(TimestampTz expiry)
{
	if (pg_popcount64(++new_requests) == 1)
		flake_own_purge(TABLE, TABLE "_time_index", REQUESTED_AT, expiry,
						(int) Min(new_requests * PURGED_PER_REQUEST, PG_INT32_MAX));
}

static void
note_repetition(const Request *request)
{
	if (repeated.subtransaction != InvalidSubTransactionId)
		return;
	text_to_cstring_buffer(request->id, repeated.id, sizeof(repeated.id));
	repeated.requested_at = request->requested_at;
	repeated.is_counted = false;
	repeated.subtransaction = GetCurrentSubTransactionId();
}

static text *
checked_id(FunctionCallInfo fcinfo)
{
	text *id;

	flake_refuse_null(fcinfo, 0, "request id");
	id = PG_GETARG_TEXT_PP(0);
	if (VARSIZE_ANY_EXHDR(id) == 0)
		ereport(ERROR,
				(errcode(ERRCODE_INVALID_PARAMETER_VALUE), errmsg("request id must not be empty")));
	if (VARSIZE_ANY_EXHDR(id) > MOST_ID_BYTES)
		ereport(ERROR, (errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED), errmsg("request id is too long"),
						errdetail("It has %zu bytes, and the limit is %d.",
								  (size_t) VARSIZE_ANY_EXHDR(id), MOST_ID_BYTES),
						errhint("Pass a hash of it.")));
	return id;
}

FLAKE_SQL_FUNCTION(flake_once);

Datum
flake_once(PG_FUNCTION_ARGS)
{
	Request request = {.role = GetUserId(), .id = checked_id(fcinfo)};
	Standing standing;

	PreventCommandDuringRecovery("flake.once()");
	PreventCommandIfReadOnly("flake.once()");
	PreventCommandIfParallelMode("flake.once()");

	request.now = flake_service_now();
	request.expiry = request.now - KEPT_DAYS * USECS_PER_DAY;
	while ((standing = try_to_own(&request)) == IN_PROGRESS)
		wait_for_holder(&request);
	if (standing == UNKNOWN)
		purge_some(request.expiry);
	if (standing == COMMITTED)
		note_repetition(&request);
	PG_RETURN_BOOL(standing != COMMITTED);
}

void
flake_once_check(void)
{
	if (likely(repeated.subtransaction == InvalidSubTransactionId))
		return;
	flake_guard_reject_once(
		&repeated.is_counted, psprintf("request \"%s\" has already been committed", repeated.id),
		psprintf("It was made at %s, so this transaction may not change flake tables.",
				 timestamptz_to_str(repeated.requested_at)),
		"The work is done. Skip it when flake.once() returns false, or use a new request id.");
}

void
flake_once_abort_subtransaction(SubTransactionId subtransaction)
{
	if (repeated.subtransaction >= subtransaction)
		repeated.subtransaction = InvalidSubTransactionId;
}

void
flake_once_end_transaction(void)
{
	repeated.subtransaction = InvalidSubTransactionId;
	new_requests = 0;
}
