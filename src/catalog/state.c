/*
 * A commit changes a state in place, at a cost that follows the commit and not the table. Only a
 * scan needs a manifest, and that shares the state's bitmaps until they change.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "storage/procarray.h"
#include "utils/memutils.h"

#include "src/base/array.h"
#include "src/catalog/contents.h"
#include "src/catalog/outline.h"

/* Finding the horizon is not worth it for fewer deletions. */
#define LEAST_PRUNED 32

/* The planner's row counts may lag by one in this many. */
#define PLANNING_TOLERANCE 100

typedef struct Bitmap
{
	int64 references;
	uint64 words[FLEXIBLE_ARRAY_MEMBER];
} Bitmap;

/* The bitmaps that a manifest has a reference to. */
typedef struct Shares
{
	MemoryContextCallback callback;
	int64 count;
	Bitmap *bitmaps[FLEXIBLE_ARRAY_MEMBER];
} Shares;

static void
forget_manifests(FlakeState *state)
{
	flake_manifest_release(&state->newest);
	flake_manifest_release(&state->older);
}

static void
release_state(void *argument)
{
	FlakeState *state = argument;
	FlakeManifest *root = state->root;

	forget_manifests(state);
	flake_manifest_release(&state->planning);
	flake_manifest_release(&root);
}

FlakeState *
flake_state_create(uint64 store_id)
{
	MemoryContextCallback *callback = palloc(sizeof(MemoryContextCallback));
	FlakeManifest *root = flake_manifest_create(NULL, 0);
	FlakeState *state = MemoryContextAlloc(root->context, sizeof(FlakeState));

	*state = (FlakeState){.store_id = store_id, .root = root, .prune_at = LEAST_PRUNED};
	*callback = (MemoryContextCallback){release_state, state};
	MemoryContextRegisterResetCallback(CurrentMemoryContext, callback);
	return state;
}

static Bitmap *
bitmap_of(const FlakePartition *partition)
{
	return (Bitmap *) ((char *) partition->hidden - offsetof(Bitmap, words));
}

/* Gives a partition a bitmap that nothing else refers to, with the bits that it has. */
static void
renew_bitmap(FlakeState *state, FlakePartition *partition)
{
	Size bytes = flake_hidden_bytes(partition->ref.rows);
	Bitmap *bitmap = MemoryContextAllocZero(state->root->context, offsetof(Bitmap, words) + bytes);

	bitmap->references = 1;
	if (partition->hidden != NULL)
		memcpy(bitmap->words, partition->hidden, bytes);
	partition->hidden = bitmap->words;
}

void
flake_state_add_partition(FlakeState *state, FlakePartition partition)
{
	uint64 *recorded = (uint64 *) partition.hidden;

	if (recorded != NULL)
	{
		renew_bitmap(state, &partition);
		pfree(recorded);
	}
	state->stored = flake_array_grow(state->root->context, state->stored, state->stored_count,
									 &state->stored_capacity, sizeof(FlakeStored));
	state->stored[state->stored_count++] = (FlakeStored){partition, partition.visible_rows};
	state->newest_xid = Max(state->newest_xid, partition.xid);
}

void
flake_state_sort_partitions(FlakeState *state)
{
	qsort(state->stored, state->stored_count, sizeof(FlakeStored), flake_compare_partitions);
	forget_manifests(state);
	flake_manifest_release(&state->planning);
}

static int64
seek_row(const FlakeState *state, uint64 number)
{
	return flake_seek_number(state->rows, state->row_count, sizeof(FlakeKeptRow), number);
}

static int64
seek_stored(const FlakeState *state, uint64 number)
{
	return flake_seek_partition(state->stored, state->stored_count, sizeof(FlakeStored), number);
}

static void
insert_row(FlakeState *state, FlakeInlineRow row)
{
	MemoryContext context = state->root->context;
	int64 at = seek_row(state, row.number);

	row.bytes.data = memcpy(MemoryContextAlloc(context, row.bytes.length + FLAKE_PADDING),
							row.bytes.data, row.bytes.length);
	state->rows = flake_array_grow(context, state->rows, state->row_count, &state->row_capacity,
								   sizeof(FlakeKeptRow));
	memmove(state->rows + at + 1, state->rows + at, (state->row_count - at) * sizeof(FlakeKeptRow));
	state->rows[at] = (FlakeKeptRow){row, 0};
	state->row_count++;
}

void
flake_state_apply_births(FlakeState *state, uint64 xid, const FlakeRowSet *born)
{
	for (int64 i = 0; i < born->count; i++)
		flake_rowlog_add(&state->births, state->root->context, born->words[i].first,
						 born->words[i].bits, xid);
}

void
flake_state_apply_inserts(FlakeState *state, uint64 xid, const FlakeChanges *changes)
{
	forget_manifests(state);
	state->newest_xid = Max(state->newest_xid, xid);
	state->commit_count++;
	for (int64 i = 0; i < changes->row_count; i++)
		insert_row(state, changes->rows[i]);
	flake_state_apply_births(state, xid, &changes->born);
}

/* Returns the bits of the other rows. */
static uint64
delete_inline_rows(FlakeState *state, uint64 xid, const FlakeRowWord *word)
{
	uint64 bits = word->bits;

	for (int64 i = seek_row(state, word->first + pg_rightmost_one_pos64(bits));
		 bits != 0 && i < state->row_count && state->rows[i].row.number < word->first + 64; i++)
	{
		uint64 bit = flake_row_bit(state->rows[i].row.number);

		if ((bits & bit) == 0)
			continue;
		bits &= ~bit;
		state->rows[i].deleter = xid;
		state->deleted_row_count++;
	}
	return bits;
}

static void
delete_stored_rows(FlakeState *state, uint64 xid, uint64 first, uint64 bits)
{
	for (int64 i = seek_stored(state, first);
		 i < state->stored_count && state->stored[i].partition.range.first < first + 64; i++)
	{
		FlakePartition *partition = &state->stored[i].partition;
		Bitmap *shared = partition->hidden != NULL ? bitmap_of(partition) : NULL;

		if (shared == NULL || shared->references > 1)
		{
			renew_bitmap(state, partition);
			if (shared != NULL)
				shared->references--;
		}
		flake_partition_mark(partition, first, bits, true);
	}
	flake_rowlog_add(&state->deletions, state->root->context, first, bits, xid);
	state->deleted_since_planning += pg_popcount64(bits);
}

void
flake_state_apply_deletions(FlakeState *state, uint64 xid, const FlakeRowSet *deleted)
{
	for (int64 i = 0; i < deleted->count; i++)
	{
		uint64 bits = delete_inline_rows(state, xid, &deleted->words[i]);

		CHECK_FOR_INTERRUPTS();
		if (bits != 0)
			delete_stored_rows(state, xid, deleted->words[i].first, bits);
	}
}

static void
prune_inline_rows(FlakeState *state, uint64 horizon)
{
	int64 kept = 0;

	for (int64 i = 0; i < state->row_count; i++)
	{
		FlakeKeptRow *row = &state->rows[i];

		if (row->deleter == 0 || row->deleter >= horizon)
		{
			state->rows[kept++] = *row;
			continue;
		}
		state->pruned_xid = Max(state->pruned_xid, row->deleter);
		state->deleted_row_count--;
		pfree((char *) row->row.bytes.data);
	}
	state->row_count = kept;
}

void
flake_state_prune(FlakeState *state, Relation relation)
{
	MemoryContext context = state->root->context;
	uint64 horizon;
	uint64 pruned;

	if (state->deletions.count + state->births.count + state->deleted_row_count < state->prune_at)
		return;
	horizon = flake_widen_xid(GetOldestNonRemovableTransactionId(relation));
	prune_inline_rows(state, horizon);
	pruned = flake_rowlog_prune(&state->deletions, context, horizon);
	state->pruned_xid = Max(state->pruned_xid, pruned);
	flake_rowlog_prune(&state->births, context, horizon);

	/* The next pass is paid for by as many changes as it has entries to look at. */
	state->prune_at = LEAST_PRUNED + 2 * (state->deletions.count + state->births.count) +
					  state->deleted_row_count + state->row_count;
}

bool
flake_state_find(const FlakeState *state, uint64 number, FlakeRow *row, FlakeLife *life)
{
	int64 at = seek_stored(state, number);
	uint32 position;

	if (at < state->stored_count &&
		flake_partition_find(&state->stored[at].partition, number, &position))
	{
		const FlakePartition *partition = &state->stored[at].partition;

		*life = (FlakeLife){.inserter = partition->xid};
		flake_rowlog_find(&state->births, number, &life->inserter);
		*row = (FlakeRow){number, life->inserter, .partition = partition, .position = position};
		return !flake_row_is_hidden(partition->hidden, position) ||
			   flake_rowlog_find(&state->deletions, number, &life->deleter);
	}
	at = seek_row(state, number);
	if (at == state->row_count || state->rows[at].row.number != number)
		return false;
	*life = (FlakeLife){state->rows[at].row.xid, state->rows[at].deleter};
	*row = (FlakeRow){number, life->inserter, .inlined = state->rows[at].row.bytes};
	return true;
}

static void
release_shares(void *argument)
{
	Shares *shares = argument;

	for (int64 i = 0; i < shares->count; i++)
		if (--shares->bitmaps[i]->references == 0)
			pfree(shares->bitmaps[i]);
}

static void
share_bitmaps(const FlakeState *state, FlakeManifest *manifest)
{
	Shares *shares = MemoryContextAllocHuge(
		manifest->context, offsetof(Shares, bitmaps) + state->stored_count * sizeof(Bitmap *));

	shares->count = 0;
	for (int64 i = 0; i < state->stored_count; i++)
	{
		if (state->stored[i].partition.hidden == NULL)
			continue;
		shares->bitmaps[shares->count] = bitmap_of(&state->stored[i].partition);
		shares->bitmaps[shares->count++]->references++;
	}
	shares->callback = (MemoryContextCallback){release_shares, shares};
	MemoryContextRegisterResetCallback(manifest->context, &shares->callback);
}

static void
undo_unseen(FlakeOutline *outline, const FlakeRowLog *log, const FlakeFinished *seen, bool hide)
{
	for (const FlakeLogEntry *entry = log->entries; entry < log->entries + log->count; entry++)
		if (!flake_finished_contains(seen, entry->tag))
			flake_outline_mark(outline, entry->first, entry->bits, hide);
}

/* The rows that "inserters" have inserted and "deleters" have not deleted. */
static FlakeManifest *
make_manifest(FlakeState *state, const FlakeFinished *inserters, const FlakeFinished *deleters)
{
	FlakeOutline *outline =
		flake_outline_create(state->root, state->store_id, state->stored_count, state->row_count);
	FlakeManifest *manifest;

	for (int64 i = 0; i < state->stored_count; i++)
		if (flake_finished_contains(inserters, state->stored[i].partition.xid))
			flake_outline_add_partition(outline, &state->stored[i].partition);
	for (const FlakeKeptRow *kept = state->rows; kept < state->rows + state->row_count; kept++)
		if ((kept->deleter == 0 || !flake_finished_contains(deleters, kept->deleter)) &&
			flake_finished_contains(inserters, kept->row.xid))
			flake_outline_add_row(outline, &kept->row);
	undo_unseen(outline, &state->deletions, deleters, false);
	undo_unseen(outline, &state->births, inserters, true);
	manifest = flake_outline_finish(outline);
	share_bitmaps(state, manifest);
	return manifest;
}

/* May be falsely false, but only for a snapshot that is older than one seen before. */
static bool
sees_all(const FlakeState *state, const FlakeFinished *seen)
{
	for (int i = 0; i < seen->running_count && seen->running[i] <= state->newest_xid; i++)
		if (flake_finished_contains(&state->known, seen->running[i]))
			return false;
	return state->newest_xid < seen->end;
}

FlakeManifest *
flake_state_manifest(FlakeState *state, const FlakeFinished *seen)
{
	if (sees_all(state, seen))
	{
		if (state->newest == NULL)
			state->newest = make_manifest(state, seen, seen);
		return state->newest;
	}
	if (state->older == NULL || !flake_finished_equal(&state->older_seen, seen))
	{
		flake_manifest_release(&state->older);
		flake_finished_free(&state->older_seen);
		state->older_seen = flake_finished_copy(seen, state->root->context);
		state->older = make_manifest(state, seen, seen);
	}
	return state->older;
}

FlakeManifest *
flake_state_versions(FlakeState *state, uint64 horizon)
{
	return make_manifest(state, &state->known, &(FlakeFinished){.end = horizon});
}

FlakeManifest *
flake_state_planning_manifest(FlakeState *state, uint64 *inline_rows)
{
	*inline_rows = state->row_count - state->deleted_row_count;
	if (state->planning != NULL &&
		state->deleted_since_planning * PLANNING_TOLERANCE <= state->planning->rows)
		return state->planning;
	flake_manifest_release(&state->planning);
	state->planning = flake_manifest_create(state->root, state->stored_count);
	state->deleted_since_planning = 0;
	for (int64 i = 0; i < state->stored_count; i++)
	{
		FlakePartition partition = state->stored[i].partition;

		partition.hidden = NULL;
		flake_manifest_add(state->planning, &partition);
	}
	return state->planning;
}

uint64
flake_state_checkpoint(const FlakeState *state)
{
	return state->checkpoint;
}

uint64
flake_state_forgotten(const FlakeState *state)
{
	return Max(state->checkpoint, state->pruned_xid);
}

Size
flake_state_bytes(const FlakeState *state)
{
	return state->root->context->mem_allocated +
		   (state->newest != NULL ? MemoryContextMemAllocated(state->newest->context, true) : 0);
}

int64
flake_state_stored_count(const FlakeState *state)
{
	return state->stored_count;
}

const FlakeStored *
flake_state_stored(const FlakeState *state, int64 index)
{
	return &state->stored[index];
}

int64
flake_state_commit_count(const FlakeState *state)
{
	return state->commit_count;
}
