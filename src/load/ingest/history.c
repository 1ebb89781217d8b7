/*
 * A file's row is inserted before the file is read, and commits with the table's rows. Others find
 * it with a dirty snapshot and wait for its transaction, as they do for a key in a unique index. So
 * the isolation level does not matter, and no lock is held for each file.
 *
 * A short lock for each table makes looking and entering one step. It also keeps a row from being
 * updated under a dirty scan, which could then miss both versions.
 */
#include "postgres.h"

#include "access/table.h"
#include "access/xact.h"
#include "common/hashfn.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "src/anchor/counter.h"
#include "src/base/tables.h"
#include "src/load/ingest/error_text.h"
#include "src/load/ingest/history.h"

#define LOADS "load_catalog"
#define LOADS_INDEX "load_catalog_index"
#define ERRORS "load_error_catalog"
#define ERRORS_INDEX "load_error_catalog_index"

/* Both relations begin with the table, and are indexed by their first two columns. */
enum
{
	LOAD_RELATION = 1,
	LOAD_URL_HASH,
	LOAD_ID,
	LOAD_URL,
	LOAD_FILE,
	LOAD_BYTES,
	LOAD_MODIFIED_AT,
	LOAD_VERSION,
	LOAD_ROLE,
	LOAD_TIME,
	LOAD_STATUS,
	LOAD_DIGEST,
	LOAD_ROWS,
	LOAD_REJECTED,
	LOAD_FIRST_ERROR,
	LOAD_COLUMNS = LOAD_FIRST_ERROR
};

typedef enum Verdict
{
	IS_NEW,
	IS_LOADED,
	NEEDS_DIGEST,
	IS_CONTESTED
} Verdict;

typedef struct Claim
{
	Oid relation_id;
	const FlakeFileEntry *entry;
	bool has_digest;
	uint64 digest;
	TransactionId rival;
} Claim;

static uint64
url_hash(const FlakeFileEntry *entry)
{
	return hash_bytes_extended((const unsigned char *) entry->url, (int) strlen(entry->url), 0);
}

static void
lock_history(Oid relation_id)
{
	LockDatabaseObject(flake_own_relation_id(LOADS), relation_id, 0, ExclusiveLock);
}

static void
unlock_history(Oid relation_id)
{
	UnlockDatabaseObject(flake_own_relation_id(LOADS), relation_id, 0, ExclusiveLock);
}

static void
make_keys(ScanKey keys, Oid relation_id, uint64 second)
{
	ScanKeyInit(&keys[0], 1, BTEqualStrategyNumber, F_OIDEQ, ObjectIdGetDatum(relation_id));
	ScanKeyInit(&keys[1], 2, BTEqualStrategyNumber, F_INT8EQ, UInt64GetDatum(second));
}

static void
scan_file(FlakeOwnScan *scan, Snapshot snapshot, Oid relation_id, const FlakeFileEntry *entry)
{
	ScanKeyData keys[2];

	make_keys(keys, relation_id, url_hash(entry));
	flake_own_scan_begin_at(scan, snapshot, LOADS, LOADS_INDEX, RowExclusiveLock, keys, 2);
}

static bool
has_text(FlakeOwnScan *scan, AttrNumber column, const char *wanted)
{
	return strcmp(TextDatumGetCString(flake_own_scan_value(scan, column, NULL)), wanted) == 0;
}

static void
remove_load(FlakeOwnScan *load, Oid relation_id)
{
	ScanKeyData keys[2];
	FlakeOwnScan errors;

	make_keys(keys, relation_id, flake_own_scan_number(load, LOAD_ID));
	if (!flake_own_scan_delete(load))
		return;
	flake_own_scan_begin_at(&errors, SnapshotSelf, ERRORS, ERRORS_INDEX, RowExclusiveLock, keys, 2);
	while (flake_own_scan_next(&errors))
		flake_own_scan_delete(&errors);
	flake_own_scan_end(&errors);
}

/* A row without a digest is of a load that is still running: this one comes from its trigger. */
static Verdict
judge_load(const Claim *claim, FlakeOwnScan *scan)
{
	bool is_null;
	Datum value;

	if (!has_text(scan, LOAD_URL, claim->entry->url) || has_text(scan, LOAD_STATUS, "failed") ||
		flake_own_scan_number(scan, LOAD_BYTES) != claim->entry->size)
		return IS_NEW;
	value = flake_own_scan_value(scan, LOAD_VERSION, &is_null);
	if (!is_null && DatumGetUInt64(value) == claim->entry->version)
		return IS_LOADED;
	value = flake_own_scan_value(scan, LOAD_DIGEST, &is_null);
	if (is_null)
		return IS_LOADED;
	if (!claim->has_digest)
		return NEEDS_DIGEST;
	return DatumGetUInt64(value) == claim->digest ? IS_LOADED : IS_NEW;
}

static Verdict
judge(Claim *claim)
{
	Verdict verdict = IS_NEW;
	FlakeOwnScan scan;

	scan_file(&scan, NULL, claim->relation_id, claim->entry);
	while (verdict != IS_CONTESTED && flake_own_scan_next(&scan))
	{
		Verdict own;

		claim->rival = TransactionIdIsValid(scan.dirty.xmin) ? scan.dirty.xmin : scan.dirty.xmax;
		own = TransactionIdIsValid(claim->rival) ? IS_CONTESTED : judge_load(claim, &scan);
		if (own == IS_CONTESTED || (verdict != IS_LOADED && own != IS_NEW))
			verdict = own;
	}
	flake_own_scan_end(&scan);
	return verdict;
}

/* Otherwise a bad file would add its errors each time that its directory is loaded. */
static void
remove_failures(const Claim *claim)
{
	FlakeOwnScan scan;

	scan_file(&scan, SnapshotSelf, claim->relation_id, claim->entry);
	while (flake_own_scan_next(&scan))
		if (has_text(&scan, LOAD_URL, claim->entry->url) && has_text(&scan, LOAD_STATUS, "failed"))
			remove_load(&scan, claim->relation_id);
	flake_own_scan_end(&scan);
}

static uint64
enter(const Claim *claim)
{
	const FlakeFileEntry *entry = claim->entry;
	uint64 load_id = flake_next_id();
	Datum values[LOAD_COLUMNS] = {ObjectIdGetDatum(claim->relation_id),
								  UInt64GetDatum(url_hash(entry)),
								  UInt64GetDatum(load_id),
								  CStringGetTextDatum(entry->url),
								  CStringGetTextDatum(entry->name),
								  UInt64GetDatum(entry->size),
								  TimestampTzGetDatum(entry->modified_at),
								  UInt64GetDatum(entry->version),
								  ObjectIdGetDatum(GetUserId()),
								  TimestampTzGetDatum(GetCurrentTimestamp()),
								  CStringGetTextDatum("loading")};
	bool nulls[LOAD_COLUMNS] = {[LOAD_VERSION - 1] = entry->is_fresh,
								[LOAD_DIGEST - 1] = true,
								[LOAD_FIRST_ERROR - 1] = true};

	remove_failures(claim);
	flake_own_insert(LOADS, values, nulls);
	return load_id;
}

uint64
flake_load_history_claim(Oid relation_id, const FlakeFileLocation *location,
						 const FlakeFileEntry *entry, bool force)
{
	Claim claim = {relation_id, entry};

	for (;;)
	{
		uint64 load_id = 0;
		Verdict verdict;

		lock_history(relation_id);
		verdict = force ? IS_NEW : judge(&claim);
		if (verdict == IS_NEW)
			load_id = enter(&claim);
		unlock_history(relation_id);

		if (verdict == IS_CONTESTED)
			XactLockTableWait(claim.rival, NULL, NULL, XLTW_None);
		else if (verdict == NEEDS_DIGEST)
		{
			claim.digest = flake_file_digest(flake_file_open(location, entry));
			claim.has_digest = true;
		}
		else
			return load_id;
	}
}

const char *
flake_load_status(const FlakeLoadedFile *file)
{
	if (file->load_id == 0)
		return "skipped";
	if (file->first_error == NULL)
		return "loaded";
	return file->has_failed ? "failed" : "partially_loaded";
}

static Datum
text_or_nothing(const char *text)
{
	return text != NULL ? CStringGetTextDatum(text) : (Datum) 0;
}

void
flake_load_history_finish(Oid relation_id, const FlakeLoadedFile *file)
{
	Datum values[LOAD_COLUMNS] = {[LOAD_STATUS - 1] = CStringGetTextDatum(flake_load_status(file)),
								  UInt64GetDatum(file->digest),
								  UInt64GetDatum(file->rows),
								  UInt64GetDatum(file->rejected),
								  flake_stored_error_text(relation_id, file->first_error)};
	bool nulls[LOAD_COLUMNS] = {[LOAD_FIRST_ERROR - 1] = file->first_error == NULL};
	bool is_found = false;
	FlakeOwnScan scan;

	lock_history(relation_id);
	scan_file(&scan, SnapshotSelf, relation_id, file->entry);
	while (!is_found && flake_own_scan_next(&scan))
		is_found = flake_own_scan_number(&scan, LOAD_ID) == file->load_id;
	if (is_found)
		flake_own_scan_update(&scan, LOAD_STATUS, values, nulls);
	flake_own_scan_end(&scan);
	unlock_history(relation_id);
}

void
flake_load_history_add_fault(Oid relation_id, uint64 load_id, const FlakeFault *fault)
{
	const FlakeSpot *spot = &fault->spot;
	Datum values[] = {ObjectIdGetDatum(relation_id),
					  UInt64GetDatum(load_id),
					  UInt64GetDatum(spot->record),
					  UInt64GetDatum(spot->line),
					  UInt64GetDatum(spot->position),
					  text_or_nothing(spot->column),
					  text_or_nothing(unpack_sql_state(fault->sqlstate)),
					  flake_stored_error_text(relation_id, fault->message),
					  flake_stored_error_text(relation_id, fault->detail),
					  flake_stored_error_text(relation_id, fault->hint)};
	bool nulls[lengthof(values)];

	for (Size column = 0; column < lengthof(values); column++)
		nulls[column] = values[column] == 0;
	flake_own_insert(ERRORS, values, nulls);
}

void
flake_load_history_clear(Oid relation_id, Snapshot snapshot)
{
	ScanKeyData keys[2];
	FlakeOwnScan scan;

	if (!flake_own_relation_exists(LOADS_INDEX) || !flake_own_relation_exists(ERRORS_INDEX))
		return;
	make_keys(keys, relation_id, 0);
	flake_own_scan_begin_at(&scan, snapshot != NULL ? snapshot : SnapshotSelf, LOADS, LOADS_INDEX,
							RowExclusiveLock, keys, 1);
	while (flake_own_scan_next(&scan))
		remove_load(&scan, relation_id);
	flake_own_scan_end(&scan);
}
