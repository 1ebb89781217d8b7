/*
 * The slot owns its reader, so its row stays valid whatever becomes of the scan that stored it.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/sysattr.h"
#include "access/xact.h"
#include "utils/memutils.h"
#include "utils/rel.h"

#include "src/am/reader.h"
#include "src/am/slot.h"
#include "src/am/table.h"
#include "src/base/datum.h"

typedef struct Cursor
{
	MemoryContext context;
	Oid relation_id;
	FlakeReader *reader;
	FlakeType *types;

	/* The group of rows. */
	uint64 serial;
	FlakePartitionRef partition;
	int block;
	FlakePosition *positions;
	int count;
	bool prefetched;

	MemoryContext scratch;
	FlakeArena *vector_arena;
	FlakeVector *vectors;
	int decoded; /* the first so many attributes have a vector */

	FlakeArena *row_arena;
	int index;
} Cursor;

typedef struct FlakeSlot
{
	VirtualTupleTableSlot base;
	TransactionId xmin;
	Cursor *cursor; /* or NULL until a stored row is put into the slot */
} FlakeSlot;

static Cursor *
create_cursor(TupleTableSlot *slot, Relation relation)
{
	TupleDesc descriptor = slot->tts_tupleDescriptor;
	MemoryContext context =
		AllocSetContextCreate(slot->tts_mcxt, "flake slot", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(context);
	Cursor *cursor = palloc0(sizeof(Cursor));

	cursor->context = context;
	cursor->relation_id = RelationGetRelid(relation);
	cursor->reader = flake_reader_create(relation);

	/* While ALTER TABLE rewrites, only the slot still has the types that are stored. */
	flake_reader_use_descriptor(cursor->reader, descriptor);
	cursor->types = palloc0(descriptor->natts * sizeof(FlakeType));
	cursor->vectors = palloc(descriptor->natts * sizeof(FlakeVector));
	cursor->scratch = AllocSetContextCreate(context, "flake slot scratch", ALLOCSET_SMALL_SIZES);
	cursor->vector_arena = flake_arena_create(context);
	cursor->row_arena = flake_arena_create(context);
	MemoryContextSwitchTo(caller);
	return cursor;
}

static void
close_cursor(TupleTableSlot *slot)
{
	FlakeSlot *own = (FlakeSlot *) slot;

	if (own->cursor == NULL)
		return;
	flake_reader_close(own->cursor->reader);
	MemoryContextDelete(own->cursor->context);
	own->cursor = NULL;
}

static Cursor *
open_cursor(TupleTableSlot *slot, Relation relation)
{
	FlakeSlot *own = (FlakeSlot *) slot;

	if (unlikely(slot->tts_ops != &flake_slot_ops))
		elog(ERROR, "cannot store a row of a flake table in a slot of another type");
	if (unlikely(own->cursor == NULL || own->cursor->relation_id != RelationGetRelid(relation)))
	{
		close_cursor(slot);
		own->cursor = create_cursor(slot, relation);
	}
	return own->cursor;
}

static bool
is_at_partition(const Cursor *cursor, const FlakePartitionRef *partition)
{
	return cursor->partition.store_id == partition->store_id &&
		   cursor->partition.id == partition->id;
}

static void
turn_to_group(Cursor *cursor, FlakeRowGroup *group)
{
	static uint64 last_serial = 0;

	if (group->serial == 0)
		group->serial = ++last_serial;
	if (!is_at_partition(cursor, &group->partition->ref))
		cursor->prefetched = false;
	flake_reader_open(cursor->reader, &group->partition->ref, group->blocks);
	MemoryContextReset(cursor->scratch);
	flake_arena_reset(cursor->vector_arena);
	cursor->decoded = 0;
	cursor->partition = group->partition->ref;
	cursor->block = group->block;
	cursor->count = group->count;
	cursor->positions = NULL;
	if (group->positions != NULL)
		cursor->positions =
			memcpy(flake_arena_array(cursor->vector_arena, FlakePosition, group->count),
				   group->positions, group->count * sizeof(FlakePosition));
	cursor->serial = group->serial;
}

static void
clear(TupleTableSlot *slot)
{
	TTSOpsVirtual.clear(slot);
	((FlakeSlot *) slot)->xmin = InvalidTransactionId;
}

static void
stand_on_row(TupleTableSlot *slot, Relation relation, int index, uint64 xid)
{
	Cursor *cursor = ((FlakeSlot *) slot)->cursor;
	int position = cursor->positions != NULL ? cursor->positions[index] : index;

	clear(slot);
	flake_arena_reset(cursor->row_arena);
	cursor->index = index;
	slot->tts_flags &= ~TTS_FLAG_EMPTY;
	flake_slot_set_identity(
		slot, relation, cursor->partition.id + cursor->block * FLAKE_BATCH_ROWS + position, xid);
}

void
flake_slot_store(TupleTableSlot *slot, Relation relation, FlakeRowGroup *group, int index)
{
	Cursor *cursor = open_cursor(slot, relation);

	if (unlikely(group->serial == 0 || cursor->serial != group->serial))
		turn_to_group(cursor, group);
	stand_on_row(slot, relation, index, group->partition->xid);
}

void
flake_slot_fetch(TupleTableSlot *slot, Relation relation, const FlakePartition *partition,
				 uint32 row)
{
	Cursor *cursor = open_cursor(slot, relation);
	FlakePosition position = row % FLAKE_BATCH_ROWS;
	int block = (int) (row / FLAKE_BATCH_ROWS);
	FlakeRowGroup group = {partition, UINT64CONST(1) << block, block, &position, 1};

	if (!is_at_partition(cursor, &partition->ref) || cursor->block != block)
	{
		flake_slot_store(slot, relation, &group, 0);
		return;
	}

	/* A second row of the same block suggests that more will follow, so decode them all. */
	if (cursor->positions != NULL)
	{
		group.count =
			flake_block_visible_rows(partition->ref.rows, NULL, block, NULL, &group.positions);
		turn_to_group(cursor, &group);
	}
	stand_on_row(slot, relation, position, partition->xid);
}

void
flake_slot_set_identity(TupleTableSlot *slot, Relation relation, uint64 row_number, uint64 xid)
{
	flake_row_tid(row_number, &slot->tts_tid);
	slot->tts_tableOid = RelationGetRelid(relation);
	if (slot->tts_ops == &flake_slot_ops)
		((FlakeSlot *) slot)->xmin = (TransactionId) xid;
}

static void
prefetch(Cursor *cursor, TupleDesc descriptor, int count)
{
	Bitmapset *attributes = NULL;

	for (int i = 0; i < count; i++)
		if (!TupleDescAttr(descriptor, i)->attisdropped)
			attributes = bms_add_member(attributes, i + 1);
	flake_reader_prefetch(cursor->reader, attributes);
	cursor->prefetched = true;
}

static void
decode_vectors(Cursor *cursor, TupleDesc descriptor, int count)
{
	/* The caller's context may be a sort's, which counts its memory and cannot free any. */
	MemoryContext caller = MemoryContextSwitchTo(cursor->scratch);

	if (!cursor->prefetched)
		prefetch(cursor, descriptor, count);
	for (int i = cursor->decoded; i < count; i++)
	{
		Form_pg_attribute attribute = TupleDescAttr(descriptor, i);

		if (attribute->attisdropped)
			continue;
		if (!OidIsValid(cursor->types[i].oid))
			cursor->types[i] = flake_type(attribute->atttypid);
		cursor->vectors[i] =
			flake_reader_decode(cursor->reader, i + 1, cursor->block, cursor->positions,
								cursor->count, cursor->vector_arena);
	}
	cursor->decoded = count;
	MemoryContextSwitchTo(caller);
}

static void
get_attributes(TupleTableSlot *slot, int count)
{
	Cursor *cursor = ((FlakeSlot *) slot)->cursor;

	if (unlikely(cursor == NULL || TTS_EMPTY(slot)))
		elog(ERROR, "cannot extract attribute from empty tuple slot");
	if (unlikely(cursor->decoded < count))
		decode_vectors(cursor, slot->tts_tupleDescriptor, count);
	for (int i = slot->tts_nvalid; i < count; i++)
	{
		const FlakeType *type = &cursor->types[i];
		const FlakeVector *vector = &cursor->vectors[i];

		/* A dropped column has no type. */
		slot->tts_isnull[i] = !OidIsValid(type->oid) || flake_vector_is_null(vector, cursor->index);
		slot->tts_values[i] = slot->tts_isnull[i] ? (Datum) 0
												  : flake_vector_datum(type, vector, cursor->index,
																	   cursor->row_arena);
	}
	slot->tts_nvalid = (AttrNumber) count;
}

static Datum
get_system_attribute(TupleTableSlot *slot, int number, bool *is_null)
{
	*is_null = false;
	if (number == MinTransactionIdAttributeNumber)
		return TransactionIdGetDatum(((FlakeSlot *) slot)->xmin);

	/* xmax, cmin and cmax */
	return (Datum) 0;
}

static inline bool
is_of_this_transaction(TupleTableSlot *slot)
{
	return TransactionIdIsCurrentTransactionId(((FlakeSlot *) slot)->xmin);
}

static void
initialize(TupleTableSlot *slot)
{
	TTSOpsVirtual.init(slot);
}

static void
materialize(TupleTableSlot *slot)
{
	slot_getallattrs(slot);
	TTSOpsVirtual.materialize(slot);
}

static void
copy_slot(TupleTableSlot *target, TupleTableSlot *source)
{
	TTSOpsVirtual.copyslot(target, source);
	target->tts_tid = source->tts_tid;
	((FlakeSlot *) target)->xmin =
		source->tts_ops == &flake_slot_ops ? ((FlakeSlot *) source)->xmin : InvalidTransactionId;
}

/* Triggers read the system columns from the tuple, and ANALYZE sorts by its TID. */
static HeapTuple
copy_heap_tuple(TupleTableSlot *slot)
{
	HeapTuple tuple;

	slot_getallattrs(slot);
	tuple = TTSOpsVirtual.copy_heap_tuple(slot);
	tuple->t_self = slot->tts_tid;
	tuple->t_tableOid = slot->tts_tableOid;

	/* The fields below overlay those of a composite datum, so it must not be marked as one. */
	tuple->t_data->t_infomask = (tuple->t_data->t_infomask & ~HEAP_XACT_MASK) | HEAP_XMAX_INVALID;
	HeapTupleHeaderSetXmin(tuple->t_data, ((FlakeSlot *) slot)->xmin);
	HeapTupleHeaderSetXmax(tuple->t_data, InvalidTransactionId);
	HeapTupleHeaderSetCmin(tuple->t_data, FirstCommandId);
	return tuple;
}

static MinimalTuple
copy_minimal_tuple(TupleTableSlot *slot FLAKE_TUPLE_EXTRA_PARAMETER)
{
	slot_getallattrs(slot);
	return TTSOpsVirtual.copy_minimal_tuple(slot FLAKE_TUPLE_EXTRA_ARGUMENT);
}

const TupleTableSlotOps flake_slot_ops = {.base_slot_size = sizeof(FlakeSlot),
										  .init = initialize,
										  .release = close_cursor,
										  .clear = clear,
										  .getsomeattrs = get_attributes,
										  .getsysattr = get_system_attribute,
										  .materialize = materialize,
										  .copyslot = copy_slot,
										  .copy_heap_tuple = copy_heap_tuple,
										  .copy_minimal_tuple = copy_minimal_tuple,
										  FLAKE_SLOT_IS_CURRENT(is_of_this_transaction)};
