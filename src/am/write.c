/*
 * The write path. A row has its final number when it is inserted, and a partition's numbers are
 * contiguous, so a buffer is written early if another inserter has taken the numbers after it.
 */
#include "postgres.h"

#include "access/relation.h"
#include "access/xact.h"
#include "pgstat.h"
#include "storage/predicate.h"
#include "utils/hsearch.h"
#include "utils/memutils.h"
#include "utils/rel.h"

#include "src/am/publish.h"
#include "src/am/refuse.h"
#include "src/am/slot.h"
#include "src/am/table.h"
#include "src/am/write.h"
#include "src/anchor/anchor.h"
#include "src/base/array.h"
#include "src/base/collation.h"
#include "src/base/settings.h"

#define FIRST_RESERVATION 4

/* Reservations double. Once another inserter has cut a partition short, they grow this fast. */
#define CONTENDED_GROWTH 16

/* Spares each row the reading of its relation's store id. */
typedef struct Target
{
	Oid relation_id; /* the hash key */
	FlakePending *pending;
} Target;

static HTAB *targets;
static Target *last_target;

static void
write_partition(FlakePending *pending, Relation relation)
{
	FlakeBuffer *buffer = pending->buffer;
	FlakeIdentity identity = {pending->store_id, buffer->first_row,
							  RelationGetRelationName(relation)};
	MemoryContext scratch =
		AllocSetContextCreate(CurrentMemoryContext, "flake encoding", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(scratch);
	FlakeImage image = flake_builder_encode(buffer->builder, &identity);
	FlakeString header = image.pieces[0];
	FlakeWritten written = {
		.partition.ref = {pending->store_id, buffer->first_row, flake_store_write(relation, &image),
						  header.length, image.rows},
		.partition.visible_rows = image.rows,
		.partition.xid = buffer->xid,
	};

	MemoryContextSwitchTo(flake_pending_context());
	written.header = memcpy(palloc0(header.length + FLAKE_PADDING), header.data, header.length);
	written.partition.summary = flake_summary_open(&identity, written.header, header.length);
	pending->written =
		flake_array_grow(CurrentMemoryContext, pending->written, pending->written_count,
						 &pending->written_capacity, sizeof(FlakeWritten));
	pending->written[pending->written_count++] = written;
	flake_manifest_release(&pending->view);
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(scratch);
}

/* After an error, such as a full disk, the buffer still holds the rows of earlier statements. */
void
flake_write_buffer(FlakePending *pending, Relation relation)
{
	if (pending->buffer == NULL)
		return;
	if (flake_builder_rows(pending->buffer->builder) > 0)
		write_partition(pending, relation);
	flake_pending_free_buffer(pending);
}

void
flake_write_flush(Relation relation)
{
	FlakePending *pending;

	if (flake_buffered_bytes == 0)
		return;
	pending = flake_pending_find(flake_store_id_of_file(RelationGetSmgr(relation)));
	if (pending != NULL)
		flake_write_buffer(pending, relation);
}

static void
write_largest_buffer(void)
{
	FlakePending *largest = NULL;
	Relation relation;
	dlist_iter iter;

	dlist_foreach(iter, &flake_pending_stores)
	{
		FlakePending *pending = dlist_container(FlakePending, link, iter.cur);

		if (pending->buffer != NULL &&
			(largest == NULL || pending->buffer->memory > largest->buffer->memory))
			largest = pending;
	}

	/* The statement that inserted the rows locked the relation. */
	relation = relation_open(largest->relation_id, NoLock);
	if (flake_store_id(relation) != largest->store_id)
		elog(ERROR, "table \"%s\" lost its file while rows were buffered for it",
			 RelationGetRelationName(relation));
	flake_write_buffer(largest, relation);
	relation_close(relation, NoLock);
}

static FlakeBuffer *
create_buffer(Relation relation, uint64 first_row, uint64 xid)
{
	TupleDesc descriptor = RelationGetDescr(relation);
	MemoryContext context =
		AllocSetContextCreate(CurrentMemoryContext, "flake write buffer", ALLOCSET_SMALL_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(context);
	FlakeBuffer *buffer = palloc(sizeof(FlakeBuffer));
	FlakeColumnSpec *columns = palloc(descriptor->natts * sizeof(FlakeColumnSpec));
	int column_count = 0;

	*buffer = (FlakeBuffer){.context = context,
							.type_ids = palloc(descriptor->natts * sizeof(Oid)),
							.attribute_count = descriptor->natts,
							.first_row = first_row,
							.xid = xid};
	for (int i = 0; i < descriptor->natts; i++)
	{
		Form_pg_attribute attribute = TupleDescAttr(descriptor, i);
		Oid collation = attribute->attcollation;

		buffer->type_ids[i] = attribute->atttypid;
		if (!attribute->attisdropped)
			columns[column_count++] = (FlakeColumnSpec){
				flake_column_id(attribute->attnum), i, flake_type(attribute->atttypid), collation,
				OidIsValid(collation) ? flake_collation_fingerprint(collation) : 0};
	}
	buffer->builder = flake_builder_create(columns, column_count);
	MemoryContextSwitchTo(caller);
	MemoryContextSetParent(context, flake_pending_context());
	return buffer;
}

/* A buffer serves one set of columns, so no row survives a rollback that removes one of them. */
static bool
buffer_fits(const FlakeBuffer *buffer, TupleDesc descriptor)
{
	if (buffer->attribute_count != descriptor->natts)
		return false;
	for (int i = 0; i < descriptor->natts; i++)
		if (buffer->type_ids[i] != TupleDescAttr(descriptor, i)->atttypid)
			return false;
	return true;
}

static void
reserve_rows(FlakePending *pending, Relation relation, uint32 wanted)
{
	uint32 count = Max(Max(2 * pending->last_reservation, FIRST_RESERVATION), wanted);
	uint64 first;

	count = Min(count, (uint32) flake_partition_rows);
	first = flake_store_reserve_rows(relation, count);
	pending->last_reservation = count;
	if (first != pending->end_row)
	{
		if (pending->buffer != NULL)
			pending->last_reservation *= CONTENDED_GROWTH / 2;
		flake_write_buffer(pending, relation);
		pending->next_row = first;
	}
	pending->end_row = first + count;
}

static bool
starts_partition(const FlakePending *pending)
{
	return pending->buffer == NULL || pending->buffer->first_row == pending->next_row;
}

/* Makes sure of a row number and of a buffer that continues with it. */
static void
make_room(FlakePending *pending, Relation relation, uint32 wanted, uint64 xid)
{
	uint64 expected = 1;

	/* What is left of a reservation should not cut short a partition like the last one. */
	if (starts_partition(pending) && pending->written_count > 0)
		expected = pending->written[pending->written_count - 1].partition.ref.rows;
	if (pending->end_row - pending->next_row < expected)
		reserve_rows(pending, relation, wanted);
	if (pending->buffer == NULL)
		pending->buffer = create_buffer(relation, pending->next_row, xid);
}

static FlakePending *
find_store(Relation relation)
{
	uint64 store_id = flake_store_id(relation);
	FlakePending *pending =
		flake_pending_enter(store_id != 0 ? store_id : flake_store_ensure(relation));

	pending->is_new |= store_id == 0;
	pending->relation_id = RelationGetRelid(relation);
	pending->owner_id = OidIsValid(relation->rd_rel->relrewrite) ? relation->rd_rel->relrewrite
																 : pending->relation_id;

	/* SET TABLESPACE copies the store, and may be rolled back with what the copy has granted. */
	if (pending->reserved_file != flake_relation_file(relation))
	{
		Assert(pending->buffer == NULL);
		pending->reserved_file = flake_relation_file(relation);
		pending->next_row = pending->end_row = 0;
	}
	return pending;
}

/* The checks that hold for as long as one command inserts without interruption. */
static FlakePending *
begin_span(Relation relation, CommandId command, uint32 wanted)
{
	FlakeSpan span = {.command = command, .subtransaction = GetCurrentSubTransactionId()};
	FlakePending *pending;

	flake_check_not_yet_published(relation);
	flake_refuse_if_replicated(relation);
	GetTopFullTransactionId();
	CheckForSerializableConflictIn(relation, NULL, InvalidBlockNumber);
	span.statement_id = flake_anchor_acquire(command);

	pending = find_store(relation);
	if (pending->buffer != NULL && !buffer_fits(pending->buffer, RelationGetDescr(relation)))
		flake_write_buffer(pending, relation);
	if (pending->next_row == pending->end_row)
		reserve_rows(pending, relation, wanted);
	span.first_row = pending->next_row;
	flake_pending_add_span(pending, span);
	return pending;
}

static Target *
find_target(Oid relation_id)
{
	bool found;

	if (likely(last_target != NULL && last_target->relation_id == relation_id))
		return last_target;
	if (targets == NULL)
	{
		HASHCTL control = {
			.keysize = sizeof(Oid), .entrysize = sizeof(Target), .hcxt = flake_pending_context()};

		targets =
			hash_create("flake write targets", 8, &control, HASH_ELEM | HASH_BLOBS | HASH_CONTEXT);
	}
	last_target = hash_search(targets, &relation_id, HASH_ENTER, &found);
	if (!found)
		last_target->pending = NULL;
	return last_target;
}

static bool
continues_span(const FlakePending *pending, Relation relation, CommandId command)
{
	const FlakeSpan *span;

	if (pending == NULL || pending->span_count == 0)
		return false;
	span = &pending->spans[pending->span_count - 1];
	return span->command == command && span->subtransaction == GetCurrentSubTransactionId() &&
		   pending->reserved_file == flake_relation_file(relation);
}

static void
append_row(FlakePending *pending, Relation relation, TupleTableSlot *slot)
{
	FlakeBuffer *buffer = pending->buffer;

	slot_getallattrs(slot);
	flake_builder_append(buffer->builder, slot->tts_values, slot->tts_isnull);
	flake_slot_set_identity(slot, relation, pending->next_row++, buffer->xid);

	if (pending->next_row - buffer->first_row >= (uint64) flake_partition_rows ||
		flake_builder_is_full(buffer->builder))
	{
		/* More rows are likely to follow, and fresh memory is dear. */
		write_partition(pending, relation);
		flake_builder_truncate(buffer->builder, 0);
		buffer->first_row = pending->next_row;
	}
	flake_pending_count_buffer(buffer);
	while (flake_buffered_bytes > (Size) flake_write_memory_kb * 1024)
		write_largest_buffer();
}

void
flake_write_rows(Relation relation, TupleTableSlot **slots, int count, CommandId command,
				 uint64 xid)
{
	Target *target = find_target(RelationGetRelid(relation));
	FlakePending *pending;

	if (unlikely(!continues_span(target->pending, relation, command)))
		target->pending = begin_span(relation, command, count);
	pending = target->pending;

	/* Another process's cache would never look for rows of a transaction that it knows. */
	if (xid == 0 || !pending->is_new)
		xid = U64FromFullTransactionId(GetTopFullTransactionId());
	if (unlikely(pending->buffer != NULL && pending->buffer->xid != xid))
		flake_write_buffer(pending, relation);

	for (int i = 0; i < count; i++)
	{
		if (unlikely(starts_partition(pending) || pending->next_row == pending->end_row))
			make_room(pending, relation, count - i, xid);
		append_row(pending, relation, slots[i]);
	}
	pgstat_count_heap_insert(relation, count);
}

void
flake_write_end_transaction(void)
{
	targets = NULL;
	last_target = NULL;
}
