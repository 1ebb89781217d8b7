/*
 * The pool of slices. Each has a run of pages, which is filled and read outside the lock.
 */
#include "postgres.h"

#include "port/atomics.h"
#include "storage/spin.h"

#include "src/skew/pool.h"

#define PAGE_BYTES ((Size) 8192)
#define MOST_PAGES 256
#define MOST_SLICES 64

/* Some in reserve, so that no process waits for a giver that is busy or has lost its CPU. */
#define SLICES_PER_PROCESS 4

typedef struct Slice
{
	FlakeSliceLabel label;
	int first_page;
	uint32 bytes;
} Slice;

struct FlakePool
{
	slock_t lock;
	int page_count;
	int most_slices;
	int reserved;			/* slices that are waiting, or being filled */
	pg_atomic_uint32 count; /* of those that are waiting; can be read without the lock */
	Slice slices[MOST_SLICES];
	bool is_used[MOST_PAGES];
	char pages[FLEXIBLE_ARRAY_MEMBER];
};

static int
pages_for(Size bytes)
{
	return (int) ((bytes + PAGE_BYTES - 1) / PAGE_BYTES);
}

static int
pool_pages(Size bytes)
{
	return Min(pages_for(bytes), MOST_PAGES);
}

Size
flake_pool_size(Size bytes)
{
	return offsetof(FlakePool, pages) + pool_pages(bytes) * PAGE_BYTES;
}

void
flake_pool_initialize(FlakePool *pool, Size bytes, int processes)
{
	memset(pool, 0, offsetof(FlakePool, pages));
	SpinLockInit(&pool->lock);
	pg_atomic_init_u32(&pool->count, 0);
	pool->page_count = pool_pages(bytes);
	pool->most_slices = Min(processes * SLICES_PER_PROCESS, MOST_SLICES);
}

/* The length of the first run of "wanted" free pages, or else of the longest. Needs the lock. */
static int
find_pages(const FlakePool *pool, int wanted, int *first)
{
	int longest = 0;

	if (pool->reserved == pool->most_slices)
		return 0;
	for (int page = 0, run = 0; page < pool->page_count && longest < wanted; page++)
	{
		run = pool->is_used[page] ? 0 : run + 1;
		longest = Max(longest, run);
		*first = page + 1 - run;
	}
	return longest;
}

static void
mark_pages(FlakePool *pool, const Slice *slice, bool is_used)
{
	memset(&pool->is_used[slice->first_page], is_used, pages_for(slice->bytes));
}

int
flake_pool_count(FlakePool *pool)
{
	return (int) pg_atomic_read_u32(&pool->count);
}

Size
flake_pool_room(FlakePool *pool)
{
	int first;
	int pages;

	if (flake_pool_count(pool) == pool->most_slices)
		return 0;
	SpinLockAcquire(&pool->lock);
	pages = find_pages(pool, pool->page_count, &first);
	SpinLockRelease(&pool->lock);
	return pages * PAGE_BYTES;
}

bool
flake_pool_put(FlakePool *pool, FlakeSliceLabel label, FlakeString slice)
{
	Slice entry = {.label = label, .bytes = slice.length};
	int pages = pages_for(slice.length);
	bool fits;

	SpinLockAcquire(&pool->lock);
	fits = find_pages(pool, pages, &entry.first_page) == pages;
	if (fits)
	{
		mark_pages(pool, &entry, true);
		pool->reserved++;
	}
	SpinLockRelease(&pool->lock);
	if (!fits)
		return false;

	memcpy(pool->pages + entry.first_page * PAGE_BYTES, slice.data, slice.length);
	SpinLockAcquire(&pool->lock);
	pool->slices[pg_atomic_fetch_add_u32(&pool->count, 1)] = entry;
	SpinLockRelease(&pool->lock);
	return true;
}

/* Needs the lock. */
static bool
remove_oldest(FlakePool *pool, int edge, int unwanted_giver, Slice *entry)
{
	const Slice *end = pool->slices + pg_atomic_read_u32(&pool->count);

	for (Slice *slice = pool->slices; slice < end; slice++)
	{
		if (slice->label.edge != edge || slice->label.giver == unwanted_giver)
			continue;
		*entry = *slice;
		memmove(slice, slice + 1, sizeof(Slice) * (end - slice - 1));
		pg_atomic_fetch_sub_u32(&pool->count, 1);
		pool->reserved--;
		return true;
	}
	return false;
}

bool
flake_pool_take(FlakePool *pool, int edge, int unwanted_giver, FlakeArena *arena,
				FlakeSliceLabel *label, FlakeString *slice)
{
	Slice entry;
	bool found;

	if (pg_atomic_read_u32(&pool->count) == 0)
		return false;
	SpinLockAcquire(&pool->lock);
	found = remove_oldest(pool, edge, unwanted_giver, &entry);
	SpinLockRelease(&pool->lock);
	if (!found)
		return false;

	*label = entry.label;
	*slice = flake_string_copy(
		(FlakeString){pool->pages + entry.first_page * PAGE_BYTES, entry.bytes}, arena);
	SpinLockAcquire(&pool->lock);
	mark_pages(pool, &entry, false);
	SpinLockRelease(&pool->lock);
	return true;
}
