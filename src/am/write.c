/*
 * The write path. A row has its final number when it is inserted, and no other transaction's row
 * may lie within a partition's range, so a buffer is written early if another inserter has taken
 * the numbers after it.
 */
#include "postgres.h"

#include "access/relation.h"
#include "access/xact.h"
#include "storage/predicate.h"
#include "utils/memutils.h"
#include "utils/rel.h"

#include "src/am/lock.h"
#include "src/am/publish.h"
#include "src/am/refuse.h"
#include "src/am/slot.h"
#include "src/am/table.h"
#include "src/am/write.h"
#include "src/anchor/anchor.h"
#include "src/base/array.h"
#include "src/base/collation.h"
#include "src/base/settings.h"
#include "src/store/claims.h"

/* Reservations double. Once another inserter has cut a partition short, they grow this fast. */
#define CONTENDED_GROWTH 16

/* From half a page on, a partition takes no more room than rows in the catalog. */
#define INLINE_BYTES (BLCKSZ / 2)

static void
write_partition(FlakePending *pending, Relation relation)
{
	FlakeBuffer *buffer = pending->buffer;
	FlakeIdentity identity = {pending->store_id, flake_rowset_range(&buffer->numbers).first,
							  RelationGetRelationName(relation)};
	MemoryContext scratch =
		AllocSetContextCreate(CurrentMemoryContext, "flake encoding", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(scratch);
	FlakeImage image = flake_builder_encode(buffer->builder, &identity);
	FlakeString header = image.pieces[0];
	FlakePartition partition = {
		.ref = {pending->store_id, identity.partition_id, flake_store_write(relation, &image),
				header.length, image.rows},
		.visible_rows = image.rows,
		.xid = buffer->frozen ? FrozenTransactionId : flake_own_xid(),
	};

	MemoryContextSwitchTo(flake_pending_context());
	header.data = memcpy(palloc0(header.length + FLAKE_PADDING), header.data, header.length);
	partition.summary = flake_summary_open(&identity, header.data, header.length);
	flake_partition_set_numbers(&partition, &buffer->numbers);
	pending->written =
		flake_array_grow(CurrentMemoryContext, pending->written, pending->written_count,
						 &pending->written_capacity, sizeof(FlakePartition));
	pending->written[pending->written_count++] = partition;
	flake_pending_changed(pending);
	flake_manifest_release(&pending->planning);
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(scratch);
}

static void
write_inline(FlakePending *pending)
{
	MemoryContext context = flake_pending_context();
	FlakeBuffer *buffer = pending->buffer;
	int64 count = pending->inlined_count;

	flake_buffer_inline(buffer);
	for (int64 i = 0; i < buffer->inlined_count; i++)
	{
		FlakeInlineRow row = buffer->inlined[i];

		row.bytes.data = memcpy(MemoryContextAlloc(context, row.bytes.length + FLAKE_PADDING),
								row.bytes.data, row.bytes.length);
		pending->inlined = flake_array_grow(context, pending->inlined, count,
											&pending->inlined_capacity, sizeof(FlakeInlineRow));
		pending->inlined[count++] = row;
	}
	pending->inlined_count = count;
}

/* An inline row is as old as its commit, so frozen rows need pages. */
static bool
is_small(const FlakeBuffer *buffer)
{
	return !buffer->frozen && flake_builder_rows(buffer->builder) <= (uint32) flake_inline_rows &&
		   flake_builder_staged_bytes(buffer->builder) <= INLINE_BYTES;
}

/* After an error, such as a full disk, the buffer still holds the rows of earlier statements. */
void
flake_write_buffer(FlakePending *pending, Relation relation)
{
	if (pending->buffer == NULL)
		return;
	if (pending->buffer->numbers.count > 0 && is_small(pending->buffer))
		write_inline(pending);
	else if (pending->buffer->numbers.count > 0)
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

FlakeBuilder *
flake_table_builder(TupleDesc descriptor)
{
	FlakeColumnSpec *columns = palloc(descriptor->natts * sizeof(FlakeColumnSpec));
	int column_count = 0;

	for (int i = 0; i < descriptor->natts; i++)
	{
		Form_pg_attribute attribute = TupleDescAttr(descriptor, i);
		Oid collation = attribute->attcollation;

		if (!attribute->attisdropped)
			columns[column_count++] = (FlakeColumnSpec){
				flake_column_id(attribute->attnum), i, flake_type(attribute->atttypid), collation,
				OidIsValid(collation) ? flake_collation_fingerprint(collation) : 0};
	}
	return flake_builder_create(columns, column_count);
}

static FlakeBuffer *
create_buffer(Relation relation, bool frozen)
{
	TupleDesc descriptor = RelationGetDescr(relation);
	MemoryContext context =
		AllocSetContextCreate(CurrentMemoryContext, "flake write buffer", ALLOCSET_SMALL_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(context);
	FlakeBuffer *buffer = palloc(sizeof(FlakeBuffer));

	*buffer = (FlakeBuffer){.context = context,
							.type_ids = palloc(descriptor->natts * sizeof(Oid)),
							.attribute_count = descriptor->natts,
							.frozen = frozen};
	for (int i = 0; i < descriptor->natts; i++)
		buffer->type_ids[i] = TupleDescAttr(descriptor, i)->atttypid;
	buffer->builder = flake_table_builder(descriptor);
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
	uint32 count = Min(Max(2 * pending->last_reservation, wanted), (uint32) flake_partition_rows);
	uint64 first = flake_store_reserve_rows(relation, count);

	pending->last_reservation = count;
	if (first != pending->reserved.end)
	{
		if (pending->buffer != NULL)
			pending->last_reservation *= CONTENDED_GROWTH / 2;
		flake_write_buffer(pending, relation);
		pending->reserved.first = first;
	}
	pending->reserved.end = first + count;
}

static bool
starts_partition(const FlakePending *pending)
{
	return pending->buffer == NULL || pending->buffer->numbers.count == 0;
}

/* Makes sure of a row number and of a buffer that continues with it. */
static void
make_room(FlakePending *pending, Relation relation, uint32 wanted, bool frozen)
{
	uint64 expected = 1;

	/* What is left of a reservation should not cut short a partition like the last one. */
	if (starts_partition(pending) && pending->written_count > 0)
		expected = pending->written[pending->written_count - 1].ref.rows;
	if (pending->reserved.end - pending->reserved.first < expected)
		reserve_rows(pending, relation, wanted);
	if (pending->buffer == NULL)
		pending->buffer = create_buffer(relation, frozen);
}

static FlakePending *
begin_span(Relation relation, CommandId command)
{
	FlakeSpan span = {.command = command, .subtransaction = GetCurrentSubTransactionId()};
	FlakePending *pending;
	uint64 store_id;

	flake_keep_table_lock(relation, RowExclusiveLock);
	GetTopFullTransactionId();
	span.statement_id = flake_anchor_acquire(command);
	store_id = flake_store_id(relation);
	pending = flake_pending_enter(store_id != 0 ? store_id : flake_store_ensure(relation));
	pending->is_new |= store_id == 0;
	pending->relation_id = RelationGetRelid(relation);
	pending->owner_id = OidIsValid(relation->rd_rel->relrewrite) ? relation->rd_rel->relrewrite
																 : pending->relation_id;

	/* SET TABLESPACE copies the store, and may be rolled back with what the copy has granted. */
	if (pending->reserved_file != flake_relation_file(relation))
	{
		Assert(pending->buffer == NULL);
		pending->reserved_file = flake_relation_file(relation);
		pending->reserved = (FlakeRange){0};
	}
	span.first_row = pending->rows_end;
	flake_pending_add_span(pending, span);
	return pending;
}

/* The span that a command is in the middle of, or NULL. */
static FlakeSpan *
open_span(FlakePending *pending, Relation relation, CommandId command)
{
	FlakeSpan *span;

	if (pending == NULL || pending->span_count == 0)
		return NULL;
	span = &pending->spans[pending->span_count - 1];
	if (span->command != command || span->subtransaction != GetCurrentSubTransactionId() ||
		pending->reserved_file != flake_relation_file(relation))
		return NULL;
	return span;
}

/* The claim comes before the look for readers: see flake_note_serializable_read(). */
static void
begin_inserting(FlakePending *pending, Relation relation, uint32 wanted)
{
	if (pending->buffer != NULL && !buffer_fits(pending->buffer, RelationGetDescr(relation)))
		flake_write_buffer(pending, relation);
	if (pending->reserved.first == pending->reserved.end)
		reserve_rows(pending, relation, wanted);
	flake_claim_inserts_from(pending->store_id, pending->reserved.first);
	CheckForSerializableConflictIn(relation, NULL, InvalidBlockNumber);
}

FlakePending *
flake_write_begin(Relation relation, CommandId command, CmdType operation, uint32 rows)
{
	FlakePending *pending = flake_pending_find(flake_store_id(relation));
	FlakeSpan *span = open_span(pending, relation, command);

	if (likely(span != NULL && (span->operations & 1 << operation) != 0))
		return pending;
	flake_check_not_yet_published(relation);
	flake_refuse_if_replicated(relation, operation);
	if (span == NULL)
		pending = begin_span(relation, command);
	if (operation != CMD_DELETE)
		begin_inserting(pending, relation, rows);
	pending->spans[pending->span_count - 1].operations |= 1 << operation;
	return pending;
}

static void
append_row(FlakePending *pending, Relation relation, TupleTableSlot *slot)
{
	FlakeBuffer *buffer = pending->buffer;
	uint64 number = pending->reserved.first++;
	MemoryContext caller;

	/* If an error comes between the number and the values, the rollback removes both. */
	pending->rows_end = number + 1;
	slot_getallattrs(slot);
	flake_builder_append(buffer->builder, slot->tts_values, slot->tts_isnull);
	caller = MemoryContextSwitchTo(buffer->context);
	flake_rowset_append(&buffer->numbers, number);
	MemoryContextSwitchTo(caller);
	flake_slot_set_identity(slot, relation, number, flake_own_xid());

	if (flake_builder_rows(buffer->builder) >= (uint32) flake_partition_rows ||
		flake_builder_is_full(buffer->builder))
	{
		/* More rows are likely to follow, and fresh memory is dear. */
		write_partition(pending, relation);
		flake_builder_truncate(buffer->builder, 0);
		flake_rowset_truncate(&buffer->numbers, 0);
		buffer->inlined_count = 0;
	}
	flake_pending_count_buffer(buffer);
	while (flake_buffered_bytes > (Size) flake_write_memory_kb * 1024)
		write_largest_buffer();
}

void
flake_write_append(FlakePending *pending, Relation relation, TupleTableSlot **slots, int count,
				   bool frozen)
{
	/* Another process's cache would never look for rows of a transaction that it knows. */
	frozen &= pending->is_new;
	if (unlikely(pending->buffer != NULL && pending->buffer->frozen != frozen))
		flake_write_buffer(pending, relation);

	for (int i = 0; i < count; i++)
	{
		if (unlikely(starts_partition(pending) || pending->reserved.first == pending->reserved.end))
			make_room(pending, relation, count - i, frozen);
		append_row(pending, relation, slots[i]);
	}
	flake_pending_changed(pending);
}

void
flake_write_rows(Relation relation, TupleTableSlot **slots, int count, CommandId command,
				 bool frozen)
{
	flake_write_append(flake_write_begin(relation, command, CMD_INSERT, count), relation, slots,
					   count, frozen);
}

void
flake_write_inherit(Relation relation, uint64 row_number, FlakeLife life)
{
	FlakePending *pending = flake_pending_find(flake_store_id(relation));
	uint64 first = flake_row_word(row_number);
	uint64 bit = flake_row_bit(row_number);

	if (life.inserter != 0)
		flake_rowlog_add(&pending->inherited_births, flake_pending_context(), first, bit,
						 life.inserter);
	if (life.deleter != 0)
		flake_rowlog_add(&pending->inherited_deletions, flake_pending_context(), first, bit,
						 life.deleter);
}
