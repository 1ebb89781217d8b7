/*
 * The transaction's own rows: which command sees which, and what a rollback takes away.
 */
#include "postgres.h"

#include "utils/hsearch.h"
#include "utils/memutils.h"

#include "src/am/pending.h"
#include "src/base/array.h"

dlist_head flake_pending_stores = DLIST_STATIC_INIT(flake_pending_stores);
Size flake_buffered_bytes;

static MemoryContext context;
static HTAB *by_store;
static int64 total_spans;

MemoryContext
flake_pending_context(void)
{
	if (context == NULL)
		context = AllocSetContextCreate(TopTransactionContext, "flake pending rows",
										ALLOCSET_DEFAULT_SIZES);
	return context;
}

FlakePending *
flake_pending_find(uint64 store_id)
{
	return by_store != NULL ? hash_search(by_store, &store_id, HASH_FIND, NULL) : NULL;
}

FlakePending *
flake_pending_enter(uint64 store_id)
{
	HASHCTL control = {.keysize = sizeof(uint64),
					   .entrysize = sizeof(FlakePending),
					   .hcxt = flake_pending_context()};
	FlakePending *pending;
	bool found;

	if (by_store == NULL)
		by_store =
			hash_create("flake pending stores", 8, &control, HASH_ELEM | HASH_BLOBS | HASH_CONTEXT);
	pending = hash_search(by_store, &store_id, HASH_ENTER, &found);
	if (!found)
	{
		*pending = (FlakePending){.store_id = store_id};
		dlist_push_tail(&flake_pending_stores, &pending->link);
	}
	return pending;
}

void
flake_pending_add_span(FlakePending *pending, FlakeSpan span)
{
	pending->spans = flake_array_grow(context, pending->spans, pending->span_count,
									  &pending->span_capacity, sizeof(FlakeSpan));
	pending->spans[pending->span_count++] = span;
	pending->last_command = Max(pending->last_command, span.command);
	total_spans++;
}

bool
flake_pending_any_rows(void)
{
	return total_spans > 0;
}

void
flake_pending_count_buffer(FlakeBuffer *buffer)
{
	flake_buffered_bytes -= buffer->memory;
	buffer->memory = flake_builder_memory(buffer->builder);
	flake_buffered_bytes += buffer->memory;
}

void
flake_pending_free_buffer(FlakePending *pending)
{
	flake_buffered_bytes -= pending->buffer->memory;
	MemoryContextDelete(pending->buffer->context);
	pending->buffer = NULL;
}

/* The index of the span that holds a row. */
static int64
find_span(const FlakePending *pending, uint64 row_number)
{
	int64 low = 0;
	int64 high = pending->span_count;

	while (high - low > 1)
	{
		int64 middle = (low + high) / 2;

		if (pending->spans[middle].first_row <= row_number)
			low = middle;
		else
			high = middle;
	}
	return low;
}

bool
flake_pending_sees_buffer(const FlakePending *pending, CommandId command)
{
	if (pending->buffer == NULL)
		return false;
	for (int64 i = find_span(pending, pending->buffer->first_row); i < pending->span_count; i++)
		if (pending->spans[i].command < command)
			return true;
	return false;
}

bool
flake_pending_sees_row(const FlakePending *pending, uint64 row_number, CommandId command)
{
	return pending->spans[find_span(pending, row_number)].command < command;
}

static int
compare_row_to_written(const void *key, const void *element)
{
	uint64 row_number = *(const uint64 *) key;
	const FlakePartition *partition = &((const FlakeWritten *) element)->partition;

	return row_number < partition->ref.id
			   ? -1
			   : row_number - partition->ref.id >= partition->visible_rows;
}

const FlakePartition *
flake_pending_find_row(const FlakePending *pending, uint64 row_number)
{
	const FlakeWritten *written = bsearch(&row_number, pending->written, pending->written_count,
										  sizeof(FlakeWritten), compare_row_to_written);

	return written != NULL ? &written->partition : NULL;
}

/* Hides the rows from "first" to below "end", counted from the partition's first. */
static void
hide_rows(FlakePartition *partition, uint64 first, uint64 end)
{
	uint64 *hidden = (uint64 *) partition->hidden;

	if (first >= end)
		return;
	if (hidden == NULL)
		partition->hidden = hidden = palloc0(flake_hidden_bytes(partition->ref.rows));
	for (uint64 row = first; row < end; row++)
		hidden[row / 64] |= UINT64CONST(1) << (row % 64);
	partition->visible_rows -= end - first;
}

FlakePartition
flake_pending_partition(const FlakePending *pending, int64 index, CommandId command)
{
	FlakePartition partition = pending->written[index].partition;
	uint64 first = partition.ref.id;
	uint64 end = first + partition.visible_rows;

	partition.visible_rows = partition.ref.rows;
	hide_rows(&partition, end - first, partition.ref.rows);
	if (pending->last_command < command)
		return partition;

	for (int64 i = find_span(pending, first);
		 i < pending->span_count && pending->spans[i].first_row < end; i++)
	{
		uint64 span_end = i + 1 < pending->span_count ? pending->spans[i + 1].first_row : end;

		if (pending->spans[i].command >= command)
			hide_rows(&partition, Max(pending->spans[i].first_row, first) - first,
					  Min(span_end, end) - first);
	}
	return partition;
}

static FlakeManifest *
make_view(const FlakePending *pending, FlakeManifest *committed, CommandId command)
{
	MemoryContext bitmaps =
		AllocSetContextCreate(CurrentMemoryContext, "flake hidden rows", ALLOCSET_SMALL_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(bitmaps);
	FlakePartition *own = palloc(pending->written_count * sizeof(FlakePartition));
	FlakeManifest *view;
	int count = 0;

	for (int64 i = 0; i < pending->written_count; i++)
	{
		own[count] = flake_pending_partition(pending, i, command);
		if (own[count].visible_rows > 0)
			count++;
	}
	MemoryContextSwitchTo(caller);
	view = flake_manifest_create(committed, committed, own, count);
	pfree(own);
	MemoryContextSetParent(bitmaps, view->context);
	return view;
}

FlakeManifest *
flake_pending_manifest(FlakePending *pending, FlakeManifest *committed, CommandId command)
{
	if (pending->written_count == 0)
		return committed;
	if (command > pending->last_command)
		command = InvalidCommandId;
	if (pending->view == NULL || pending->view->parent != committed ||
		pending->view_command != command)
	{
		flake_manifest_release(&pending->view);
		pending->view = make_view(pending, committed, command);
		pending->view_command = command;
	}
	return pending->view;
}

/* Removes the rows from "cut" on. It runs during an abort, so it must not fail. */
static void
remove_rows(FlakePending *pending, uint64 cut)
{
	FlakeBuffer *buffer = pending->buffer;

	/* Nothing outlives the rollback that knows the TIDs of buffered rows, so they are reused. */
	if (buffer != NULL)
	{
		pending->next_row = Max(cut, buffer->first_row);
		if (cut <= buffer->first_row)
			flake_pending_free_buffer(pending);
		else
			flake_builder_truncate(buffer->builder, (uint32) (cut - buffer->first_row));
	}

	while (pending->written_count > 0)
	{
		FlakePartition *last = &pending->written[pending->written_count - 1].partition;

		if (last->ref.id + last->visible_rows <= cut)
			break;
		flake_manifest_release(&pending->view);
		if (last->ref.id < cut)
			last->visible_rows = (uint32) (cut - last->ref.id);
		else
			pending->written_count--;
	}
}

/* All that began after a subtransaction did is part of it, so its spans are the last ones. */
void
flake_pending_abort_subtransaction(SubTransactionId subtransaction)
{
	dlist_iter iter;

	dlist_foreach(iter, &flake_pending_stores)
	{
		FlakePending *pending = dlist_container(FlakePending, link, iter.cur);
		int64 kept = pending->span_count;

		while (kept > 0 && pending->spans[kept - 1].subtransaction >= subtransaction)
			kept--;
		if (kept == pending->span_count)
			continue;
		remove_rows(pending, pending->spans[kept].first_row);
		total_spans -= pending->span_count - kept;
		pending->span_count = kept;
	}
}

void
flake_pending_end_transaction(void)
{
	dlist_iter iter;

	dlist_foreach(iter, &flake_pending_stores)
		flake_manifest_release(&dlist_container(FlakePending, link, iter.cur)->view);
	dlist_init(&flake_pending_stores);
	flake_buffered_bytes = 0;
	total_spans = 0;
	by_store = NULL;
	context = NULL;
}
