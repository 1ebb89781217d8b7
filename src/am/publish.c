/*
 * Pre-commit. docs/catalog.md argues for the order of its steps.
 */
#include "postgres.h"

#include "access/relation.h"
#include "access/xact.h"
#include "lib/qunique.h"
#include "miscadmin.h"
#include "storage/predicate.h"
#include "utils/memutils.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"

#include "src/am/publish.h"
#include "src/am/table.h"
#include "src/am/write.h"
#include "src/anchor/counter.h"
#include "src/base/array.h"
#include "src/catalog/finished.h"
#include "src/catalog/records.h"

typedef struct Retired
{
	Oid relation_id;
	SubTransactionId subtransaction;
} Retired;

static Retired *retired;
static int64 retired_count;
static int64 retired_capacity;

static bool published;

void
flake_retire_store(Oid relation_id)
{
	/* ON COMMIT DROP and ON COMMIT DELETE ROWS act after the pre-commit callbacks. */
	if (published)
	{
		flake_record_store(relation_id, 0, true);
		return;
	}
	retired = flake_array_grow(TopTransactionContext, retired, retired_count, &retired_capacity,
							   sizeof(Retired));
	retired[retired_count++] = (Retired){relation_id, GetCurrentSubTransactionId()};
}

/* The id of the relation's store, or 0 if it is dropped, empty or no longer a flake table. */
static uint64
current_store(Relation relation)
{
	return relation != NULL && flake_is_table(relation) ? flake_store_id(relation) : 0;
}

/* The relation that has the store now; NULL if the rows were rolled back, dropped or replaced. */
static Relation
open_owner(const FlakePending *pending)
{
	Relation relation;

	if (pending->span_count == 0)
		return NULL;
	relation = try_relation_open(pending->owner_id, NoLock);
	if (current_store(relation) == pending->store_id)
		return relation;
	if (relation != NULL)
		relation_close(relation, NoLock);
	return NULL;
}

void
flake_publish_write_buffers(void)
{
	dlist_iter iter;

	dlist_foreach(iter, &flake_pending_stores)
	{
		FlakePending *pending = dlist_container(FlakePending, link, iter.cur);
		Relation relation = pending->buffer != NULL ? open_owner(pending) : NULL;

		if (relation == NULL)
			continue;
		flake_write_buffer(pending, relation);
		relation_close(relation, NoLock);
	}
}

static void
record_commit(const FlakePending *pending, TimestampTz stamp)
{
	FlakeCommit commit = {.store_id = pending->store_id, .stamp = stamp};
	uint64 *ids = palloc(pending->span_count * sizeof(uint64));

	for (int64 i = 0; i < pending->written_count; i++)
		commit.inserted += pending->written[i].partition.visible_rows;
	for (int64 i = 0; i < pending->span_count; i++)
		ids[i] = pending->spans[i].statement_id;
	qsort(ids, pending->span_count, sizeof(uint64), flake_compare_ids);
	commit.statement_ids = ids;
	commit.statement_count =
		(int) qunique(ids, pending->span_count, sizeof(uint64), flake_compare_ids);
	flake_record_commit(&commit);
}

/* Returns whether the store is a temporary table's. Resets the current memory context. */
static bool
publish_store(const FlakePending *pending, TimestampTz stamp)
{
	Relation relation = open_owner(pending);
	bool temporary;

	if (relation == NULL)
		return false;
	temporary = RelationUsesLocalBuffers(relation);
	flake_record_store(pending->owner_id, pending->store_id, temporary);
	for (int64 i = 0; i < pending->written_count; i++)
	{
		FlakePartition partition = flake_pending_partition(pending, i, InvalidCommandId);

		CHECK_FOR_INTERRUPTS();
		flake_record_partition(pending->store_id, &partition, pending->written[i].header);
		MemoryContextReset(CurrentMemoryContext);
	}
	record_commit(pending, stamp);

	/* A reader that came after the insert could not find the rows until now. */
	CheckForSerializableConflictIn(relation, NULL, InvalidBlockNumber);
	relation_close(relation, NoLock);
	return temporary;
}

static void
publish_stores(void)
{
	static bool orphans_removed = false;
	TimestampTz stamp = flake_next_stamp();
	bool temporary = false;
	dlist_iter iter;

	dlist_foreach(iter, &flake_pending_stores)
		temporary |= publish_store(dlist_container(FlakePending, link, iter.cur), stamp);
	if (temporary && !orphans_removed)
	{
		flake_remove_orphaned_stores();
		orphans_removed = true;
	}
}

static void
remove_retired_stores(void)
{
	for (int64 i = 0; i < retired_count; i++)
	{
		Relation relation = try_relation_open(retired[i].relation_id, NoLock);

		flake_record_store(retired[i].relation_id, current_store(relation),
						   relation != NULL && RelationUsesLocalBuffers(relation));
		if (relation != NULL)
			relation_close(relation, NoLock);
		MemoryContextReset(CurrentMemoryContext);
	}
}

void
flake_publish_records(void)
{
	MemoryContext caller;

	published = true;
	if ((retired_count == 0 && !flake_pending_any_rows()) || !OidIsValid(flake_extension_schema()))
		return;

	/* The transaction's last command may have changed a relation that is looked at here. */
	CommandCounterIncrement();
	caller = MemoryContextSwitchTo(
		AllocSetContextCreate(TopTransactionContext, "flake commit", ALLOCSET_DEFAULT_SIZES));
	PushActiveSnapshot(GetCatalogSnapshot(RelationRelationId));
	remove_retired_stores();
	if (flake_pending_any_rows())
		publish_stores();
	PopActiveSnapshot();
	MemoryContextSwitchTo(caller);
}

bool
flake_is_published(void)
{
	return published;
}

void
flake_check_not_yet_published(Relation relation)
{
	if (published)
		ereport(ERROR, (errcode(ERRCODE_INVALID_TRANSACTION_STATE),
						errmsg("cannot insert into flake table \"%s\" while committing",
							   RelationGetRelationName(relation)),
						errhint("Insert from a deferred trigger, which runs earlier.")));
}

void
flake_publish_abort_subtransaction(SubTransactionId subtransaction)
{
	while (retired_count > 0 && retired[retired_count - 1].subtransaction >= subtransaction)
		retired_count--;
}

void
flake_publish_end_transaction(void)
{
	retired = NULL;
	retired_count = 0;
	retired_capacity = 0;
	published = false;
}
