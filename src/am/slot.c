/*
 * The slot owns all that it needs to decode its row, so that stays valid whatever becomes of the
 * scan that stored it. A row of a scan is decoded with the others of its block, and a fetched row
 * comes from the lookup cache, unless it continues a long run of fetches that move like a scan.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/sysattr.h"
#include "access/xact.h"
#include "utils/datum.h"
#include "utils/expandeddatum.h"
#include "utils/memutils.h"
#include "utils/rel.h"

#include "src/am/lookup.h"
#include "src/am/pending.h"
#include "src/am/slot.h"
#include "src/am/slot_group.h"
#include "src/am/table.h"

/* Fetches move like a scan once so many have ascended, this far apart on average at most. */
#define RUN_ROWS 128
#define RUN_AVERAGE_GAP 256

/* A larger gap ends a run. */
#define RUN_LARGEST_GAP (4 * FLAKE_BATCH_ROWS)

/* The buffer for an inline row is not kept if it has grown beyond this. */
#define KEPT_ROW_BYTES (1024 * 1024)

typedef enum Source
{
	SOURCE_NONE, /* the slot is empty, or was given its values */
	SOURCE_GROUP,
	SOURCE_PARTITION,
	SOURCE_INLINE
} Source;

/* The latest fetches, as far as they ascend. */
typedef struct Run
{
	uint64 first;
	uint64 last;
	uint64 rows;
} Run;

/* Made when the slot first needs more than a row's address. */
typedef struct Workspace
{
	FlakeSlotColumns columns;
	int typed; /* the first so many attributes have their type */
	FlakeLookup lookup;

	FlakeGroupDecoder *decoder; /* or NULL */
	uint64 serial;				/* of the group that it is at, or 0 */
	uint64 *numbers;			/* of that group's rows, if its partition is sparse */

	FlakeOutput inline_bytes;
	FlakeIdentity inline_identity;
	FlakeInlineCursor inline_row;
	NameData table_name;
} Workspace;

typedef struct FlakeSlot
{
	VirtualTupleTableSlot base;
	TransactionId xmin;
	TransactionId locker;
	Source source;
	Relation relation;
	FlakePartitionRef partition; /* for SOURCE_PARTITION */
	uint32 position;			 /* in that, or in the group */
	Run run;
	Workspace *workspace; /* or NULL */
} FlakeSlot;

static void
drop_workspace(TupleTableSlot *slot)
{
	FlakeSlot *own = (FlakeSlot *) slot;

	if (own->workspace != NULL)
		MemoryContextDelete(own->workspace->columns.context);
	own->workspace = NULL;
}

static pg_noinline Workspace *
create_workspace(FlakeSlot *own)
{
	TupleTableSlot *slot = &own->base.base;
	MemoryContext context =
		AllocSetContextCreate(slot->tts_mcxt, "flake slot", ALLOCSET_DEFAULT_SIZES);
	Workspace *workspace = MemoryContextAllocZero(context, sizeof(Workspace));

	workspace->columns = (FlakeSlotColumns){
		.context = context,
		.relation = own->relation,
		.descriptor = slot->tts_tupleDescriptor,
		.types = MemoryContextAlloc(context, slot->tts_tupleDescriptor->natts * sizeof(FlakeType)),
		.row_arena = flake_arena_create(context)};
	workspace->lookup.columns = &workspace->columns;
	workspace->table_name = own->relation->rd_rel->relname;
	return own->workspace = workspace;
}

static inline Workspace *
workspace_of(FlakeSlot *own)
{
	return likely(own->workspace != NULL) ? own->workspace : create_workspace(own);
}

static FlakeGroupDecoder *
decoder_of(Workspace *workspace)
{
	if (workspace->decoder == NULL)
		workspace->decoder = flake_group_decoder_create(&workspace->columns);
	return workspace->decoder;
}

static void
clear(TupleTableSlot *slot)
{
	TTSOpsVirtual.clear(slot);
	((FlakeSlot *) slot)->xmin = InvalidTransactionId;
	((FlakeSlot *) slot)->locker = InvalidTransactionId;
	((FlakeSlot *) slot)->source = SOURCE_NONE;
}

/* Empties the slot for a row of this relation. */
static inline FlakeSlot *
begin_row(TupleTableSlot *slot, Relation relation)
{
	FlakeSlot *own = (FlakeSlot *) slot;

	if (unlikely(slot->tts_ops != &flake_slot_ops))
		elog(ERROR, "cannot store a row of a flake table in a slot of another type");
	clear(slot);
	if (own->workspace != NULL)
	{
		if (unlikely(own->relation != relation ||
					 own->workspace->columns.descriptor != slot->tts_tupleDescriptor))
			drop_workspace(slot);
		else
			flake_arena_reset(own->workspace->columns.row_arena);
	}
	own->relation = relation;
	return own;
}

static inline void
stand_on_row(FlakeSlot *own, Source source, uint64 number, uint64 xid)
{
	own->source = source;
	own->base.base.tts_flags &= ~TTS_FLAG_EMPTY;
	flake_slot_set_identity(&own->base.base, own->relation, number, xid);
}

static void
clear_inline_bytes(Workspace *workspace)
{
	FlakeOutput *bytes = &workspace->inline_bytes;

	if (bytes->capacity > KEPT_ROW_BYTES)
	{
		pfree(bytes->data);
		*bytes = (FlakeOutput){0};
	}
	if (bytes->data == NULL)
	{
		MemoryContext caller = MemoryContextSwitchTo(workspace->columns.context);

		flake_output_init(bytes);
		MemoryContextSwitchTo(caller);
	}
	flake_output_clear(bytes);
}

/* A row that is in memory may be gone before it is decoded, so the slot keeps its inline form. */
static void
stand_on_copy(FlakeSlot *own, const FlakeRow *row)
{
	Workspace *workspace = workspace_of(own);
	FlakeOutput *bytes = &workspace->inline_bytes;

	clear_inline_bytes(workspace);
	if (row->builder != NULL)
		flake_put_inline_row(bytes, row->builder, row->position);
	else if (row->inlined.length > 0)
		flake_put_bytes(bytes, row->inlined.data, row->inlined.length);
	workspace->inline_identity =
		(FlakeIdentity){.partition_id = row->number, .table_name = NameStr(workspace->table_name)};
	workspace->inline_row =
		flake_inline_cursor(&workspace->inline_identity, bytes->data, bytes->length);
	stand_on_row(own, SOURCE_INLINE, row->number, row->xid);
}

static void
stand_on_image_row(FlakeSlot *own, const FlakeInlineImage *image, uint32 position)
{
	FlakeRow row = {.number = image->entries[position].number,
					.xid = image->entries[position].xid,
					.inlined = flake_inline_image_row(image, position)};

	stand_on_copy(own, &row);
}

static pg_noinline void
turn_to_group(Workspace *workspace, FlakeRowGroup *group)
{
	static uint64 last_serial = 0;
	FlakeGroupDecoder *decoder = decoder_of(workspace);

	if (group->serial == 0)
		group->serial = ++last_serial;
	workspace->serial = 0;
	flake_group_decoder_turn(decoder, &group->partition->ref, group->blocks, group->block,
							 group->positions, group->count);
	if (group->partition->numbers != NULL)
	{
		workspace->numbers = flake_arena_array(decoder->arena, uint64, group->count);
		flake_block_row_numbers(group->partition, group->block, group->positions, group->count,
								workspace->numbers);
	}
	workspace->serial = group->serial;
}

void
flake_slot_store(TupleTableSlot *slot, Relation relation, FlakeRowGroup *group, int index)
{
	FlakeSlot *own = begin_row(slot, relation);
	Workspace *workspace = workspace_of(own);
	const FlakePartition *partition = group->partition;
	uint32 position = group->block * FLAKE_BATCH_ROWS +
					  (group->positions != NULL ? group->positions[index] : index);

	if (partition->inlined != NULL)
	{
		stand_on_image_row(own, partition->inlined, position);
		return;
	}
	if (unlikely(group->serial == 0 || workspace->serial != group->serial))
		turn_to_group(workspace, group);
	own->position = index;
	stand_on_row(own, SOURCE_GROUP,
				 partition->numbers != NULL ? workspace->numbers[index]
											: partition->range.first + position,
				 partition->xid);
}

static void
extend_run(Run *run, uint64 number)
{
	if (number < run->last || number - run->last > RUN_LARGEST_GAP)
		*run = (Run){.first = number};
	run->rows += number != run->last;
	run->last = number;
}

void
flake_slot_fetch(TupleTableSlot *slot, Relation relation, const FlakeRow *row)
{
	FlakeSlot *own = begin_row(slot, relation);

	if (row->partition == NULL)
		stand_on_copy(own, row);
	else if (row->partition->inlined != NULL)
		stand_on_image_row(own, row->partition->inlined, row->position);
	else
	{
		own->partition = row->partition->ref;
		own->position = row->position;
		extend_run(&own->run, row->number);
		stand_on_row(own, SOURCE_PARTITION, row->number, row->xid);
	}
}

void
flake_slot_set_identity(TupleTableSlot *slot, Relation relation, uint64 row_number, uint64 xid)
{
	flake_row_tid(row_number, &slot->tts_tid);
	slot->tts_tableOid = RelationGetRelid(relation);
	if (slot->tts_ops == &flake_slot_ops)
		((FlakeSlot *) slot)->xmin = (TransactionId) xid;
}

void
flake_slot_set_locker(TupleTableSlot *slot, TransactionId xid)
{
	if (slot->tts_ops == &flake_slot_ops)
		((FlakeSlot *) slot)->locker = xid;
}

static bool
moves_like_scan(const Run *run)
{
	return run->rows >= RUN_ROWS && run->last - run->first <= run->rows * RUN_AVERAGE_GAP;
}

static int
rows_of_block(const FlakeSlot *own, int block)
{
	return flake_rows_in_block(own->partition.rows, block);
}

static bool
has_whole_block(const FlakeSlot *own, int block)
{
	const FlakeGroupDecoder *decoder = own->workspace->decoder;

	return decoder != NULL && decoder->block == block &&
		   decoder->count == rows_of_block(own, block) &&
		   flake_is_same_partition(&decoder->partition, &own->partition);
}

/* Reads as far ahead as the run has come, so that no more than half of the I/O can be in vain. */
static void
turn_to_whole_block(FlakeSlot *own, int block)
{
	FlakeGroupDecoder *decoder = decoder_of(own->workspace);
	uint64 passed = (own->run.last - own->run.first) / FLAKE_BATCH_ROWS;
	uint64 blocks = decoder->blocks;

	if (!flake_is_same_partition(&decoder->partition, &own->partition) || !(blocks >> block & 1))
		blocks = PG_UINT64_MAX >> (63 - Min(passed, 63)) << block;
	own->workspace->serial = 0;
	flake_group_decoder_turn(decoder, &own->partition, blocks, block, NULL,
							 rows_of_block(own, block));
}

static void
read_fetched_row(FlakeSlot *own, int count)
{
	TupleTableSlot *slot = &own->base.base;
	int block = (int) (own->position / FLAKE_BATCH_ROWS);

	if (!has_whole_block(own, block))
	{
		if (!moves_like_scan(&own->run) ||
			flake_lookup_has_block(own->relation, &own->partition, block, count))
		{
			flake_lookup_row(&own->workspace->lookup, &own->partition, own->position, count, slot);
			return;
		}
		turn_to_whole_block(own, block);
	}
	flake_group_decoder_read(own->workspace->decoder, (int) (own->position % FLAKE_BATCH_ROWS),
							 count, slot);
}

static void
read_inline_row(Workspace *workspace, int count, TupleTableSlot *slot)
{
	const FlakeSlotColumns *columns = &workspace->columns;

	for (int i = slot->tts_nvalid; i < count; i++)
	{
		AttrNumber attribute = (AttrNumber) (i + 1);
		NullableDatum datum = {.isnull = true};

		if (!flake_slot_column_is_dropped(columns, i) &&
			!flake_inline_datum(&workspace->inline_row, flake_column_id(attribute),
								&columns->types[i], columns->row_arena, &datum))
			datum = flake_missing_value(columns->descriptor, attribute);
		flake_slot_set_value(slot, i, datum);
	}
}

static void
look_up_types(Workspace *workspace, int count)
{
	for (; workspace->typed < count; workspace->typed++)
	{
		Form_pg_attribute attribute =
			TupleDescAttr(workspace->columns.descriptor, workspace->typed);

		workspace->columns.types[workspace->typed] =
			attribute->attisdropped ? (FlakeType){0} : flake_attribute_type(attribute);
	}
}

static void
get_attributes(TupleTableSlot *slot, int count)
{
	FlakeSlot *own = (FlakeSlot *) slot;
	Workspace *workspace;

	if (unlikely(own->source == SOURCE_NONE))
		elog(ERROR, "cannot extract attribute from empty tuple slot");
	workspace = workspace_of(own);
	if (unlikely(workspace->typed < count))
		look_up_types(workspace, count);
	if (own->source == SOURCE_GROUP)
		flake_group_decoder_read(workspace->decoder, (int) own->position, count, slot);
	else if (own->source == SOURCE_PARTITION)
		read_fetched_row(own, count);
	else
		read_inline_row(workspace, count, slot);
	slot->tts_nvalid = (AttrNumber) count;
}

/* Only this transaction's own deletions and locks show. */
static TransactionId
xmax_of(const FlakeSlot *own)
{
	const FlakePending *pending =
		own->source != SOURCE_NONE ? flake_pending_find(flake_store_id(own->relation)) : NULL;
	ItemPointerData tid = own->base.base.tts_tid;

	if (pending != NULL && flake_pending_deleter(pending, flake_tid_row(&tid)) != InvalidCommandId)
		return GetTopTransactionId();
	return own->locker;
}

static Datum
get_system_attribute(TupleTableSlot *slot, int number, bool *is_null)
{
	*is_null = false;
	if (number == MinTransactionIdAttributeNumber)
		return TransactionIdGetDatum(((FlakeSlot *) slot)->xmin);
	if (number == MaxTransactionIdAttributeNumber)
		return TransactionIdGetDatum(xmax_of((FlakeSlot *) slot));

	/* cmin and cmax */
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

static bool
is_by_reference(const TupleTableSlot *slot, int index)
{
	return !slot->tts_isnull[index] && !TupleDescAttr(slot->tts_tupleDescriptor, index)->attbyval;
}

/* Copies a value flat to "to", unless that is NULL, and returns its aligned size. */
static inline Size
flatten_value(const TupleTableSlot *slot, int index, char *to)
{
	int16 length = TupleDescAttr(slot->tts_tupleDescriptor, index)->attlen;
	Datum value = slot->tts_values[index];
	Size size;

	if (length == -1 && VARATT_IS_EXTERNAL_EXPANDED(DatumGetPointer(value)))
	{
		size = EOH_get_flat_size(DatumGetEOHP(value));
		if (to != NULL)
			EOH_flatten_into(DatumGetEOHP(value), to, size);
	}
	else
	{
		size =
			length == -1 ? VARSIZE_ANY(DatumGetPointer(value)) : datumGetSize(value, false, length);
		if (to != NULL)
			memcpy(to, DatumGetPointer(value), size);
	}
	return MAXALIGN(size);
}

/* As a virtual slot does it, but without its limit of a gigabyte, since nothing here is toasted. */
static void
own_values(TupleTableSlot *slot)
{
	int count = slot->tts_tupleDescriptor->natts;
	Size size = 0;
	char *data;

	for (int i = 0; i < count; i++)
		if (is_by_reference(slot, i))
			size += flatten_value(slot, i, NULL);
	if (size == 0)
		return;
	data = ((FlakeSlot *) slot)->base.data = MemoryContextAllocHuge(slot->tts_mcxt, size);
	slot->tts_flags |= TTS_FLAG_SHOULDFREE;
	for (int i = 0; i < count; i++)
		if (is_by_reference(slot, i))
		{
			size = flatten_value(slot, i, data);
			slot->tts_values[i] = PointerGetDatum(data);
			data += size;
		}
}

/* The values of a stored row are the slot's own already, or defaults in its descriptor. */
static void
materialize(TupleTableSlot *slot)
{
	slot_getallattrs(slot);
	if (((FlakeSlot *) slot)->source == SOURCE_NONE && !TTS_SHOULDFREE(slot))
		own_values(slot);
}

static void
copy_slot(TupleTableSlot *target, TupleTableSlot *source)
{
	int count = source->tts_tupleDescriptor->natts;

	if (target == source)
	{
		materialize(target);
		return;
	}
	Assert(count <= target->tts_tupleDescriptor->natts);
	slot_getallattrs(source);
	clear(target);
	memcpy(target->tts_values, source->tts_values, count * sizeof(Datum));
	memcpy(target->tts_isnull, source->tts_isnull, count * sizeof(bool));
	slot_getmissingattrs(target, count, target->tts_tupleDescriptor->natts);
	ExecStoreVirtualTuple(target);
	own_values(target);
	target->tts_tid = source->tts_tid;
	if (source->tts_ops == &flake_slot_ops)
	{
		((FlakeSlot *) target)->xmin = ((FlakeSlot *) source)->xmin;
		((FlakeSlot *) target)->locker = ((FlakeSlot *) source)->locker;
	}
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
	tuple->t_data->t_ctid = slot->tts_tid;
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
										  .release = drop_workspace,
										  .clear = clear,
										  .getsomeattrs = get_attributes,
										  .getsysattr = get_system_attribute,
										  .materialize = materialize,
										  .copyslot = copy_slot,
										  .copy_heap_tuple = copy_heap_tuple,
										  .copy_minimal_tuple = copy_minimal_tuple,
										  FLAKE_SLOT_IS_CURRENT(is_of_this_transaction)};
