/*
 * The free list. A page moves from it, or from beyond the end of the file, to a claim while the
 * first page is locked, so flake_space_read() never misses a page that is being handed out.
 */
#include "postgres.h"

#include "catalog/storage.h"
#include "storage/lmgr.h"
#include "utils/rel.h"

#include "src/store/claims.h"
#include "src/store/first_page.h"
#include "src/store/space.h"

#define MAX_FREE_RUNS (BLCKSZ / 16)

typedef struct Run
{
	BlockNumber first;
	BlockNumber end;
} Run;

/* Follows the store's header, as far as it has runs. All zero is the empty list. */
typedef struct FreeList
{
	pg_crc32c checksum; /* of the runs; that of no bytes is 0 */
	uint32 count;
	Run runs[MAX_FREE_RUNS]; /* ascending */
} FreeList;

BlockNumber
flake_space_length(Relation relation)
{
	return smgrnblocks(RelationGetSmgr(relation), MAIN_FORKNUM);
}

static const FreeList *
stored_list(Buffer buffer)
{
	return (const FreeList *) (PageGetContents(BufferGetPage(buffer)) + sizeof(FlakeStoreHeader));
}

/* Extending a file is not logged, so after a crash or on a standby the list can exceed it. */
static FlakeSpace
read_list(Relation relation, Buffer buffer)
{
	const FreeList *list = stored_list(buffer);
	FlakeSpace space = {.length = flake_space_length(relation)};
	uint32 count;

	space.is_damaged = list->count > MAX_FREE_RUNS ||
					   list->checksum != flake_crc32c(list->runs, list->count * sizeof(Run));
	count = space.is_damaged ? 0 : list->count;
	space.free = palloc(count * sizeof(FlakeRange));
	for (uint32 i = 0; i < count && list->runs[i].first < space.length; i++)
		space.free[space.free_count++] =
			(FlakeRange){list->runs[i].first, Min(list->runs[i].end, space.length)};
	return space;
}

/* Leaves out empty ranges, and does nothing if the list is unchanged. */
static void
write_list(Relation relation, Buffer buffer, const FlakeRange *free, int64 count)
{
	FreeList list;
	uint32 bytes;

	Assert(count <= MAX_FREE_RUNS);
	list.count = 0;
	for (int64 i = 0; i < count; i++)
		if (free[i].first < free[i].end)
			list.runs[list.count++] = (Run){(BlockNumber) free[i].first, (BlockNumber) free[i].end};
	list.checksum = flake_crc32c(list.runs, list.count * sizeof(Run));
	bytes = offsetof(FreeList, runs) + list.count * sizeof(Run);
	if (memcmp(&list, stored_list(buffer), bytes) != 0)
		flake_page_patch(relation, buffer, sizeof(FlakeStoreHeader), &list, bytes);
}

BlockNumber
flake_space_first_fit(FlakeRange *free, int64 free_count, BlockNumber count)
{
	for (int64 i = 0; i < free_count; i++)
		if (free[i].end - free[i].first >= count)
		{
			free[i].first += count;
			return (BlockNumber) (free[i].first - count);
		}
	return InvalidBlockNumber;
}

BlockNumber
flake_space_tail(const FlakeSpace *space)
{
	const FlakeRange *last = space->free_count > 0 ? &space->free[space->free_count - 1] : NULL;

	return last != NULL && last->end == space->length ? (BlockNumber) (last->end - last->first) : 0;
}

/* Takes the free pages at the end off the list, and returns where they begin. */
static BlockNumber
take_tail(FlakeSpace *space)
{
	BlockNumber tail = flake_space_tail(space);

	space->free_count -= tail > 0;
	return space->length - tail;
}

BlockNumber
flake_space_allocate(Relation relation, BlockNumber count)
{
	FlakeStoreHeader header;
	FlakeSpace space;
	FlakeRange pages;
	Buffer buffer;

	/* This lock keeps the length still, so that the first page need not stay locked for long. */
	LockRelationForExtension(relation, ExclusiveLock);
	buffer = flake_first_page_lock(relation, BUFFER_LOCK_EXCLUSIVE, &header);
	space = read_list(relation, buffer);
	pages.first = flake_space_first_fit(space.free, space.free_count, count);
	if (pages.first == InvalidBlockNumber)
		pages.first = take_tail(&space);
	pages.end = pages.first + count;

	/* Also when the file grows: the list must not name pages that were beyond its end. */
	write_list(relation, buffer, space.free, space.free_count);
	flake_claim(header.id, FLAKE_CLAIM_PAGES, pages);
	UnlockReleaseBuffer(buffer);

	if (pages.end > space.length)
		flake_page_extend(relation, pages.end - space.length);
	UnlockRelationForExtension(relation, ExclusiveLock);
	pfree(space.free);
	return (BlockNumber) pages.first;
}

FlakeSpace
flake_space_read(Relation relation)
{
	FlakeStoreHeader header;
	Buffer buffer = flake_first_page_lock(relation, BUFFER_LOCK_SHARE, &header);
	FlakeSpace space = read_list(relation, buffer);

	space.claimed_count = flake_claimed_ranges(header.id, FLAKE_CLAIM_PAGES, &space.claimed);
	UnlockReleaseBuffer(buffer);
	return space;
}

static FlakeRange *
allocate_ranges(int64 count)
{
	return palloc_extended(count * sizeof(FlakeRange), MCXT_ALLOC_HUGE);
}

static int64
append_ranges(FlakeRange *all, int64 count, const FlakeRange *more, int64 more_count)
{
	if (more_count > 0)
		memcpy(all + count, more, more_count * sizeof(FlakeRange));
	return count + more_count;
}

int64
flake_space_others(const FlakeSpace *space, const FlakeRange *used, int64 used_count,
				   FlakeRange **others)
{
	FlakeRange *known = allocate_ranges(2 + space->free_count + space->claimed_count + used_count);
	int64 count = 0;

	known[count++] = (FlakeRange){FLAKE_FIRST_PAGE, FLAKE_FIRST_PAGE + 1};
	known[count++] = (FlakeRange){space->length, PG_UINT64_MAX};
	count = append_ranges(known, count, space->free, space->free_count);
	count = append_ranges(known, count, space->claimed, space->claimed_count);
	count = append_ranges(known, count, used, used_count);
	count = flake_ranges_normalize(known, count);

	for (int64 i = 0; i + 1 < count; i++)
		known[i] = (FlakeRange){known[i].end, known[i + 1].first};
	*others = known;
	return count - 1;
}

static int
compare_longer_first(const void *left, const void *right)
{
	const FlakeRange *a = left;
	const FlakeRange *b = right;

	if (a->end - a->first != b->end - b->first)
		return a->end - a->first > b->end - b->first ? -1 : 1;
	return (a->first > b->first) - (a->first < b->first);
}

/* The last run stays however short it is, since it may be the tail of the file. */
static int64
keep_longest(FlakeRange *free, int64 count)
{
	if (count <= MAX_FREE_RUNS)
		return count;
	qsort(free, count - 1, sizeof(FlakeRange), compare_longer_first);
	free[MAX_FREE_RUNS - 1] = free[count - 1];
	return flake_ranges_normalize(free, MAX_FREE_RUNS);
}

void
flake_space_free(Relation relation, const FlakeRange *pages, int64 count)
{
	FlakeRange *free = allocate_ranges(count + MAX_FREE_RUNS);
	FlakeStoreHeader header;
	Buffer buffer = flake_first_page_lock(relation, BUFFER_LOCK_EXCLUSIVE, &header);
	FlakeSpace space = read_list(relation, buffer);

	count = append_ranges(free, 0, pages, count);
	count = append_ranges(free, count, space.free, space.free_count);
	count = keep_longest(free, flake_ranges_normalize(free, count));
	write_list(relation, buffer, free, count);
	UnlockReleaseBuffer(buffer);
	pfree(free);
}

BlockNumber
flake_space_truncate(Relation relation)
{
	FlakeStoreHeader header;
	Buffer buffer = flake_first_page_lock(relation, BUFFER_LOCK_EXCLUSIVE, &header);
	FlakeSpace space = read_list(relation, buffer);
	BlockNumber length = take_tail(&space);

	write_list(relation, buffer, space.free, space.free_count);
	UnlockReleaseBuffer(buffer);
	if (length < space.length)
		RelationTruncate(relation, length);
	return space.length - length;
}
