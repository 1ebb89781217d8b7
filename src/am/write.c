/*
 * Numbering and buffering rows. A row has its final number when it is inserted, and no other
 * transaction's row may lie within a partition's range, so a buffer is written early if another
 * inserter has taken the numbers after it.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/pg_collation_d.h"
#include "catalog/pg_type_d.h"
#include "storage/predicate.h"
#include "utils/memutils.h"
#include "utils/rel.h"

#include "src/am/crypt/table_key.h"
#include "src/am/flush.h"
#include "src/am/lock.h"
#include "src/am/past/as_of.h"
#include "src/am/publish.h"
#include "src/am/refuse.h"
#include "src/am/slot.h"
#include "src/am/table.h"
#include "src/am/write.h"
#include "src/anchor/anchor.h"
#include "src/base/collation.h"
#include "src/base/settings.h"
#include "src/store/claims.h"
#include "src/store/object/upload.h"

/* Reservations double. Once another inserter has cut a partition short, they grow this fast. */
#define CONTENDED_GROWTH 16

#define LARGEST_RESERVATION (1 << 27)

FlakeBuilder *
flake_table_builder(TupleDesc descriptor)
{
	FlakeColumnSpec *columns = palloc(descriptor->natts * sizeof(FlakeColumnSpec));
	int column_count = 0;

	for (int i = 0; i < descriptor->natts; i++)
	{
		Form_pg_attribute attribute = TupleDescAttr(descriptor, i);
		FlakeType type = attribute->attisdropped ? (FlakeType){0} : flake_type(attribute->atttypid);
		Oid collation = type.oid == JSONBOID ? DEFAULT_COLLATION_OID : attribute->attcollation;

		if (!attribute->attisdropped)
			columns[column_count++] = (FlakeColumnSpec){
				flake_column_id(attribute->attnum), i, type, collation,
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
	uint32 count = Max(Min(2 * pending->last_reservation, (uint32) flake_partition_rows), wanted);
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

static void
reserve_some_rows(FlakePending *pending, Relation relation, uint32 wanted)
{
	reserve_rows(pending, relation, Min(wanted, (uint32) flake_partition_rows));
}

void
flake_write_reserve(FlakePending *pending, Relation relation, uint64 rows)
{
	if (pending->reserved.end - pending->reserved.first < rows)
		reserve_rows(pending, relation, (uint32) Min(rows, LARGEST_RESERVATION));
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
		reserve_some_rows(pending, relation, wanted);
	if (pending->buffer == NULL)
		pending->buffer = create_buffer(relation, frozen);
}

FlakePending *
flake_write_enter_store(Relation relation)
{
	uint64 store_id = flake_store_id(relation);
	FlakePending *pending =
		flake_pending_enter(store_id != 0 ? store_id : flake_store_ensure(relation));

	pending->is_new |= store_id == 0;

	/* Workers cannot make a key, and a missing root key should not wait for the commit. */
	flake_sealing_key(relation);
	return pending;
}

static FlakePending *
begin_span(Relation relation, CommandId command)
{
	FlakeSpan span = {.command = command, .subtransaction = GetCurrentSubTransactionId()};
	FlakePending *pending;

	flake_keep_table_lock(relation, RowExclusiveLock);
	GetTopFullTransactionId();
	span.statement_id = flake_anchor_acquire(command);
	pending = flake_write_enter_store(relation);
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
		reserve_some_rows(pending, relation, wanted);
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
	flake_refuse_write_in_past(relation);
	if (operation != CMD_UTILITY)
		flake_refuse_if_replicated(relation, operation);
	if (span == NULL)
		pending = begin_span(relation, command);
	if (operation != CMD_DELETE)
		begin_inserting(pending, relation, rows);
	pending->spans[pending->span_count - 1].operations |= 1 << operation;
	return pending;
}

/* Gives the rows that the builder has just taken their numbers, and keeps within all limits. */
static inline void
count_rows(FlakePending *pending, Relation relation, FlakeRange numbers)
{
	FlakeBuffer *buffer = pending->buffer;
	MemoryContext caller = MemoryContextSwitchTo(buffer->context);

	/* If an error comes between the values and the numbers, the rollback removes both. */
	pending->reserved.first = pending->rows_end = numbers.end;
	for (uint64 number = numbers.first; number < numbers.end; number++)
		flake_rowset_append(&buffer->numbers, number);
	MemoryContextSwitchTo(caller);

	flake_uploads_note_rows(numbers.end - numbers.first);
	if (flake_partition_is_full(buffer->builder))
		flake_write_end_partition(pending, relation);
	flake_pending_count_buffer(buffer);
	while (flake_buffered_bytes > (Size) flake_write_memory_kb * 1024)
		flake_write_largest_buffer();
}

/* Another process's cache would never look for rows of a transaction that it knows. */
static inline bool
may_freeze(const FlakePending *pending, bool frozen)
{
	return frozen && pending->is_new;
}

/* Returns the buffer's builder, for which at least one number is reserved. */
static inline FlakeBuilder *
ready_builder(FlakePending *pending, Relation relation, uint32 wanted, bool frozen)
{
	frozen = may_freeze(pending, frozen);
	if (unlikely(pending->buffer != NULL && pending->buffer->frozen != frozen))
		flake_write_buffer(pending, relation);
	if (unlikely(starts_partition(pending) || pending->reserved.first == pending->reserved.end))
		make_room(pending, relation, wanted, frozen);
	return pending->buffer->builder;
}

static void
append_slots(FlakePending *pending, Relation relation, TupleTableSlot **slots, int count,
			 bool frozen)
{
	for (int i = 0; i < count; i++)
	{
		FlakeBuilder *builder = ready_builder(pending, relation, count - i, frozen);
		uint64 number = pending->reserved.first;

		slot_getallattrs(slots[i]);
		flake_builder_append(builder, slots[i]->tts_values, slots[i]->tts_isnull);
		count_rows(pending, relation, (FlakeRange){number, number + 1});
		flake_slot_set_identity(slots[i], relation, number, flake_own_xid());
	}
	flake_pending_changed(pending);
}

void
flake_write_append_with_lineage(FlakePending *pending, Relation relation, TupleTableSlot *slot,
								bool frozen, uint64 lineage)
{
	FlakeBuilder *builder = ready_builder(pending, relation, 1, frozen);
	uint64 number = pending->reserved.first;

	slot_getallattrs(slot);
	flake_builder_append_with_lineage(builder, slot->tts_values, slot->tts_isnull, lineage);
	count_rows(pending, relation, (FlakeRange){number, number + 1});
	flake_slot_set_identity(slot, relation, number, flake_own_xid());
	flake_pending_changed(pending);
}

FlakeRange
flake_write_append_vectors(FlakePending *pending, Relation relation, const FlakeVector *columns,
						   int first, int count, bool frozen)
{
	FlakeBuilder *builder = ready_builder(pending, relation, count, frozen);
	FlakeRange numbers = pending->reserved;

	count = flake_partition_room(builder, (int) Min((uint64) count, numbers.end - numbers.first));
	numbers.end = numbers.first + flake_builder_append_vectors(builder, columns, first, count);
	count_rows(pending, relation, numbers);
	flake_pending_changed(pending);
	return numbers;
}

FlakeRange
flake_write_adopt(FlakePending *pending, Relation relation, FlakePartitionRef ref,
				  const char *header, bool frozen)
{
	FlakeRange numbers;

	flake_write_buffer(pending, relation);
	if (pending->reserved.end - pending->reserved.first < ref.rows)
		reserve_rows(pending, relation, ref.rows);
	numbers = (FlakeRange){pending->reserved.first, pending->reserved.first + ref.rows};
	flake_next_written(pending, relation, ref, header, may_freeze(pending, frozen))->range =
		numbers;
	pending->written_count++;
	pending->reserved.first = pending->rows_end = numbers.end;
	return numbers;
}

void
flake_write_rows(Relation relation, TupleTableSlot **slots, int count, CommandId command,
				 bool frozen)
{
	append_slots(flake_write_begin(relation, command, CMD_INSERT, count), relation, slots, count,
				 frozen);
}

void
flake_write_note_reclustered(FlakePending *pending, uint64 row_number)
{
	flake_rowlog_add(&pending->reclustered, flake_pending_context(), flake_row_word(row_number),
					 flake_row_bit(row_number), pending->span_count - 1);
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
