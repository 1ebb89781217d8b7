/*
 * Turning buffered rows into partitions, or into inline rows if they are few.
 */
#include "postgres.h"

#include "access/relation.h"
#include "utils/memutils.h"
#include "utils/rel.h"

#include "src/am/crypt/table_key.h"
#include "src/am/flush.h"
#include "src/am/object/storage.h"
#include "src/am/write.h"
#include "src/base/array.h"
#include "src/base/progress.h"
#include "src/base/settings.h"
#include "src/store/crypt/partition.h"

/* From half a page on, a partition takes no more room than rows in the catalog. */
#define INLINE_BYTES (BLCKSZ / 2)

FlakePartitionRef
flake_write_partition(Relation relation, FlakeBuilder *builder, uint64 id, FlakeString *header)
{
	FlakeIdentity identity = {flake_store_id(relation), id, RelationGetRelationName(relation)};
	FlakeImage image = flake_builder_encode(builder, &identity);
	uint64 key_id = flake_sealing_key(relation);
	FlakeLocation location;
	FlakeSeal seal = {0};

	*header = image.pieces[0];
	if (key_id != 0)
		image = flake_seal_image(&image, &identity, key_id, &seal);
	location = flake_place_partition(relation, flake_table_destination(relation), &image);
	location.seal = seal;
	flake_progress_add(FLAKE_COUNT_ROWS_WRITTEN, image.rows);
	return (FlakePartitionRef){identity.store_id, id, location, header->length, image.rows};
}

FlakePartition *
flake_next_written(FlakePending *pending, Relation relation, FlakePartitionRef ref,
				   const char *header, bool frozen)
{
	FlakeIdentity identity = {ref.store_id, ref.id, RelationGetRelationName(relation)};
	MemoryContext caller = MemoryContextSwitchTo(flake_pending_context());
	FlakePartition *partition;

	header = memcpy(palloc0(ref.header_bytes + FLAKE_PADDING), header, ref.header_bytes);
	pending->written =
		flake_array_grow(CurrentMemoryContext, pending->written, pending->written_count,
						 &pending->written_capacity, sizeof(FlakePartition));
	partition = &pending->written[pending->written_count];
	*partition =
		(FlakePartition){.ref = ref,
						 .summary = flake_summary_open(&identity, header, ref.header_bytes),
						 .visible_rows = ref.rows,
						 .xid = frozen ? FrozenTransactionId : flake_own_xid()};
	flake_pending_changed(pending);
	flake_manifest_release(&pending->planning);
	MemoryContextSwitchTo(caller);
	return partition;
}

static void
write_partition(FlakePending *pending, Relation relation)
{
	FlakeBuffer *buffer = pending->buffer;
	MemoryContext scratch =
		AllocSetContextCreate(CurrentMemoryContext, "flake encoding", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(scratch);
	FlakeString header;
	FlakePartitionRef ref = flake_write_partition(
		relation, buffer->builder, flake_rowset_range(&buffer->numbers).first, &header);

	MemoryContextSwitchTo(flake_pending_context());
	flake_partition_set_numbers(
		flake_next_written(pending, relation, ref, header.data, buffer->frozen), &buffer->numbers);
	pending->written_count++;
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(scratch);
}

/* For when more rows are likely to follow, since fresh memory is dear. */
static void
empty_buffer(FlakeBuffer *buffer)
{
	flake_builder_truncate(buffer->builder, 0);
	flake_rowset_truncate(&buffer->numbers, 0);
	buffer->inlined_count = 0;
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

bool
flake_rows_fit_inline(const FlakeBuilder *builder)
{
	return flake_builder_rows(builder) <= (uint32) flake_inline_rows &&
		   flake_builder_staged_bytes(builder) <= INLINE_BYTES;
}

/* An inline row is as old as its commit, so frozen rows need pages. */
static bool
is_small(const FlakeBuffer *buffer)
{
	return !buffer->frozen && flake_rows_fit_inline(buffer->builder);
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
flake_write_end_partition(FlakePending *pending, Relation relation)
{
	if (pending->buffer == NULL || pending->buffer->numbers.count == 0)
		return;
	write_partition(pending, relation);
	empty_buffer(pending->buffer);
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

void
flake_write_end_bulk(Relation relation)
{
	if (OidIsValid(relation->rd_rel->relrewrite))
		flake_write_flush(relation);
}

void
flake_write_largest_buffer(void)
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
	Assert(largest != NULL);
	relation = relation_open(largest->relation_id, NoLock);
	if (flake_store_id(relation) != largest->store_id)
		elog(ERROR, "table \"%s\" lost its file while rows were buffered for it",
			 RelationGetRelationName(relation));
	flake_write_buffer(largest, relation);
	relation_close(relation, NoLock);
}
