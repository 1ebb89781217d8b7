/*
 * flake.versions(): the transactions that changed a table's rows, over all eras and members.
 */
#include "postgres.h"

#include "catalog/objectaddress.h"
#include "catalog/pg_type_d.h"
#include "funcapi.h"
#include "miscadmin.h"
#include "utils/acl.h"
#include "utils/array.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/rel.h"
#include "utils/rls.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "src/am/past/travel.h"
#include "src/history/travel/members.h"

/* What one transaction did to one store. All its parts have the same stamp. */
typedef struct Part
{
	TimestampTz stamp;
	uint64 inserted;
	uint64 deleted;
	uint64 *statement_ids;
	int statement_count;
} Part;

typedef struct Listing
{
	MemoryContext context;
	MemoryContext scratch;
	Snapshot snapshot;
	TimestampTz earliest; /* no member has lost its past from then on */
	Part *parts;
	int64 count;
	int64 capacity;
} Listing;

/* The counts would tell of rows that a policy hides, and of changes to columns that are hidden. */
static void
check_privileges(Oid relation_id)
{
	char kind = flake_named_relation_kind(relation_id);

	if (pg_class_aclcheck(relation_id, GetUserId(), ACL_SELECT) != ACLCHECK_OK &&
		pg_attribute_aclcheck_all(relation_id, GetUserId(), ACL_SELECT, ACLMASK_ALL) != ACLCHECK_OK)
		aclcheck_error(ACLCHECK_NO_PRIV, get_relkind_objtype(kind), get_rel_name(relation_id));
	if (check_enable_rls(relation_id, InvalidOid, true) == RLS_ENABLED)
		ereport(ERROR, (errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
						errmsg("permission denied for the versions of table \"%s\"",
							   get_rel_name(relation_id)),
						errdetail("They count rows that row security may hide."),
						errhint("flake.at() shows the past of the rows that you may see.")));
}

static uint64
rows_before(const Listing *listing, Relation member, const FlakeCommit *commit)
{
	const char *name = RelationGetRelationName(member);
	FlakePast past;

	if (!flake_find_past(listing->snapshot, commit->store_id, (FlakeInstant){commit->stamp - 1},
						 name, &past))
		return 0;
	return flake_past_manifest(listing->snapshot, &past, name)->rows;
}

/* Maintenance counts no rows. */
static void
add_commit(Listing *listing, Relation member, FlakeOwnScan *scan)
{
	FlakeCommit commit = flake_commit_scan_read(scan);
	Part part = {commit.stamp, commit.inserted, flake_commit_scan_deleted(scan)};
	const uint64 *ids;

	if (commit.stamp < listing->earliest ||
		(commit.flags & (FLAKE_COMMIT_CHECKPOINT | FLAKE_COMMIT_INHERITED)))
		return;
	if (commit.flags & FLAKE_COMMIT_EMPTIES)
		part.deleted = rows_before(listing, member, &commit);
	else if (part.inserted == 0 && part.deleted == 0)
		return;
	ids = flake_commit_scan_statements(scan, &part.statement_count);
	part.statement_ids =
		MemoryContextAllocHuge(listing->context, part.statement_count * sizeof(uint64));
	for (int i = 0; i < part.statement_count; i++)
		part.statement_ids[i] = ids[i];
	listing->parts = flake_array_grow(listing->context, listing->parts, listing->count,
									  &listing->capacity, sizeof(Part));
	listing->parts[listing->count++] = part;
}

static void
add_store(Listing *listing, Relation member, uint64 store_id)
{
	FlakeOwnScan scan;

	flake_past_commit_scan_begin(&scan, listing->snapshot, store_id, FLAKE_ALL_XIDS);
	while (flake_own_scan_next(&scan))
	{
		MemoryContext caller = MemoryContextSwitchTo(listing->scratch);

		CHECK_FOR_INTERRUPTS();
		add_commit(listing, member, &scan);
		MemoryContextReset(MemoryContextSwitchTo(caller));
	}
	flake_own_scan_end(&scan);
}

/* Before its birth a member is merely empty. */
static void
add_member(Listing *listing, Relation member)
{
	Oid relation_id = RelationGetRelid(member);
	FlakeHistory history = flake_read_history(listing->snapshot, relation_id);
	TimestampTz earliest = flake_table_earliest(member);

	if (!flake_history_is_readable(&history) && member->rd_createSubid != InvalidSubTransactionId)
		return;
	if (!flake_history_is_readable(&history) || history.eras[0].ending != FLAKE_ENDING_BIRTH ||
		earliest > history.eras[0].stamp)
		listing->earliest = Max(listing->earliest, earliest);
	for (int64 era = 1; era <= history.count; era++)
	{
		uint64 store_id = flake_store_of_era(listing->snapshot, relation_id, &history, era);

		if (store_id != 0 && (era == history.count || history.eras[era].stamp >= listing->earliest))
			add_store(listing, member, store_id);
	}
}

static int
compare_parts(const void *left, const void *right)
{
	return timestamp_cmp_internal(((const Part *) left)->stamp, ((const Part *) right)->stamp);
}

static Datum
statement_array(const Part *first, const Part *end)
{
	int count = 0;
	int distinct = 0;
	uint64 *ids;

	for (const Part *part = first; part < end; part++)
		count += part->statement_count;
	ids = palloc(count * sizeof(uint64));
	count = 0;
	for (const Part *part = first; part < end; part++)
		for (int i = 0; i < part->statement_count; i++)
			ids[count++] = part->statement_ids[i];
	qsort(ids, count, sizeof(uint64), flake_compare_ids);
	for (int i = 0; i < count; i++)
		if (distinct == 0 || ids[i] != ids[distinct - 1])
			ids[distinct++] = ids[i];
	return PointerGetDatum(
		construct_array((Datum *) ids, distinct, INT8OID, sizeof(int64), true, TYPALIGN_DOUBLE));
}

static void
put_version(ReturnSetInfo *result, const Part *first, const Part *end)
{
	Part sum = {0};

	for (const Part *part = first; part < end; part++)
	{
		sum.inserted += part->inserted;
		sum.deleted += part->deleted;
	}
	tuplestore_putvalues(result->setResult, result->setDesc,
						 (Datum[]){TimestampTzGetDatum(first->stamp), statement_array(first, end),
								   UInt64GetDatum(sum.inserted), UInt64GetDatum(sum.deleted)},
						 (bool[4]){0});
}

static void
put_versions(ReturnSetInfo *result, Listing *listing)
{
	const Part *parts = listing->parts;
	MemoryContext caller = MemoryContextSwitchTo(listing->scratch);

	if (listing->count > 0)
		qsort(listing->parts, listing->count, sizeof(Part), compare_parts);
	for (int64 first = 0, end = 0; first < listing->count; first = end)
	{
		CHECK_FOR_INTERRUPTS();
		while (end < listing->count && parts[end].stamp == parts[first].stamp)
			end++;
		if (parts[first].stamp >= listing->earliest)
			put_version(result, parts + first, parts + end);
		MemoryContextReset(listing->scratch);
	}
	MemoryContextSwitchTo(caller);
}

FLAKE_SQL_FUNCTION(flake_versions);

Datum
flake_versions(PG_FUNCTION_ARGS)
{
	Listing listing = {
		CurrentMemoryContext,
		AllocSetContextCreate(CurrentMemoryContext, "flake versions", ALLOCSET_DEFAULT_SIZES),
		.earliest = DT_NOBEGIN};
	List *members;
	ListCell *cell;

	check_privileges(PG_GETARG_OID(0));
	members = flake_open_members(PG_GETARG_OID(0), AccessShareLock);
	InitMaterializedSRF(fcinfo, 0);
	listing.snapshot = flake_own_snapshot();
	foreach(cell, members)
		add_member(&listing, lfirst(cell));
	UnregisterSnapshot(listing.snapshot);
	flake_close_members(members);
	put_versions((ReturnSetInfo *) fcinfo->resultinfo, &listing);
	return (Datum) 0;
}
