/*
 * Reads byte ranges of a partition.
 *
 * Pages that are in buffers are copied from there. The others become extents, which are read from
 * the file with vectors that drop the page headers. An extent is first tried without waiting, which
 * is all that a hot query needs. What the kernel has not cached goes to io_uring, or else is
 * announced with posix_fadvise(). Whatever is still missing at the wait is read with preadv().
 */
#include "postgres.h"

#include <fcntl.h>

#include "executor/instrument.h"
#include "miscadmin.h"
#include "pgstat.h"
#include "storage/fd.h"
#include "utils/memutils.h"
#include "utils/rel.h"

#include "src/format/stream.h"
#include "src/store/extent.h"
#include "src/store/fetch.h"
#include "src/store/home.h"
#include "src/store/slab.h"

/* Reading this much of a partition is too little to pay for a slab. */
#define SMALL_READ_BYTES (128 * 1024)

/* The kernel's read-ahead helps a scan of smaller partitions, whose every page is read anyway. */
#define READ_AHEAD_PARTITION_BYTES (256 * 1024)

struct FlakeFetcher
{
	Relation relation;
	MemoryContextCallback cleanup;

	/* Where the open partition is, if not in the relation's own store. */
	uint64 home_id; /* or 0 */
	RelFileLocator home;

	const FlakeIdentity *identity;
	FlakeLocation location;
	FlakeArena *arena; /* extents and small ranges */
	FlakeSlab *slabs;
	uint64 small_bytes;
	dlist_head requested; /* extents that were not submitted yet */
	dlist_head submitted;

	File file; /* or -1 */
	BlockNumber segment;
	bool reads_ahead; /* the kernel does, on this file */
};

static void
report_short_file(const FlakeFetcher *fetcher, BlockNumber page)
{
	flake_damaged(fetcher->identity, psprintf("its page %u beyond the end of the file", page));
}

static SMgrRelation
file_of(const FlakeFetcher *fetcher)
{
	return fetcher->home_id != 0 ? smgropen(fetcher->home, INVALID_PROC_NUMBER)
								 : RelationGetSmgr(fetcher->relation);
}

static void
close_segment(FlakeFetcher *fetcher)
{
	File file = fetcher->file;

	fetcher->file = -1;
	if (file >= 0)
		FileClose(file);
}

static void
open_segment(FlakeFetcher *fetcher, const FlakeExtent *extent)
{
	char *base = flake_smgr_path(file_of(fetcher));
	char path[MAXPGPATH];

	close_segment(fetcher);
	fetcher->segment = flake_extent_segment(extent);
	fetcher->reads_ahead = true;
	if (fetcher->segment == 0)
		strlcpy(path, base, sizeof(path));
	else
		snprintf(path, sizeof(path), "%s.%u", base, fetcher->segment);
	pfree(base);

	fetcher->file = PathNameOpenFile(path, O_RDONLY | PG_BINARY);
	if (fetcher->file < 0 && errno == ENOENT)
		report_short_file(fetcher, flake_position_page(extent->position));
	if (fetcher->file < 0)
		ereport(ERROR, (errcode_for_file_access(), errmsg("could not open file \"%s\": %m", path)));
}

static void
report_read_error(const FlakeFetcher *fetcher)
{
	ereport(ERROR,
			(errcode_for_file_access(),
			 errmsg("could not read partition " UINT64_FORMAT " of table \"%s\" in file \"%s\": %m",
					fetcher->identity->partition_id, fetcher->identity->table_name,
					FilePathName(fetcher->file))));
}

/* In a large partition, reading ahead would fetch columns that nobody asked for. */
static void
choose_read_ahead(FlakeFetcher *fetcher, int fd)
{
	bool wanted = fetcher->location.bytes <= READ_AHEAD_PARTITION_BYTES;

#ifdef USE_POSIX_FADVISE
	if (wanted != fetcher->reads_ahead)
		(void) posix_fadvise(fd, 0, 0, wanted ? POSIX_FADV_NORMAL : POSIX_FADV_RANDOM);
#endif
	fetcher->reads_ahead = wanted;
}

/* The descriptor is good until the process opens another file. */
static int
extent_descriptor(FlakeFetcher *fetcher, const FlakeExtent *extent)
{
	if (fetcher->file < 0 || fetcher->segment != flake_extent_segment(extent))
	{
		flake_ring_submit();
		open_segment(fetcher, extent);
	}

	/* Asking for the size reopens a virtual file that was closed to make room. */
	if (FileGetRawDesc(fetcher->file) < 0 && FileSize(fetcher->file) < 0)
		report_read_error(fetcher);
	choose_read_ahead(fetcher, FileGetRawDesc(fetcher->file));
	return FileGetRawDesc(fetcher->file);
}

/* Reads as much as the kernel has cached. False if it has not all, or cannot tell. */
static bool
read_cached(FlakeFetcher *fetcher, FlakeExtent *extent)
{
#ifdef RWF_NOWAIT
	struct iovec vectors[FLAKE_EXTENT_VECTORS];
	ssize_t bytes =
		preadv2(extent_descriptor(fetcher, extent), vectors, flake_extent_vectors(extent, vectors),
				flake_extent_file_offset(extent), RWF_NOWAIT);

	if (bytes > 0)
		flake_extent_advance(extent, bytes);
#endif
	return extent->position == extent->end;
}

static void
read_rest(FlakeFetcher *fetcher, FlakeExtent *extent)
{
	while (extent->position < extent->end)
	{
		struct iovec vectors[FLAKE_EXTENT_VECTORS];
		ssize_t bytes;
		int fd;

		CHECK_FOR_INTERRUPTS();
		fd = extent_descriptor(fetcher, extent);
		pgstat_report_wait_start(WAIT_EVENT_DATA_FILE_READ);
		bytes = preadv(fd, vectors, flake_extent_vectors(extent, vectors),
					   flake_extent_file_offset(extent));
		pgstat_report_wait_end();
		if (bytes > 0)
			flake_extent_advance(extent, bytes);
		else if (bytes == 0)
			report_short_file(fetcher, flake_position_page(extent->position));
		else if (errno != EINTR)
			report_read_error(fetcher);
	}
}

static void
announce(int fd, const FlakeExtent *extent)
{
#ifdef USE_POSIX_FADVISE
	(void) posix_fadvise(fd, flake_extent_file_offset(extent), flake_extent_file_bytes(extent),
						 POSIX_FADV_WILLNEED);
#endif
}

/* Nothing can fail while a read is queued and not submitted, so none is left with a stale file. */
static void
start_uncached(FlakeFetcher *fetcher)
{
	bool use_ring = flake_ring_start();
	dlist_iter iter;

	dlist_foreach(iter, &fetcher->requested)
	{
		FlakeExtent *extent = dlist_container(FlakeExtent, node, iter.cur);

		if (use_ring)
			extent->vectors =
				flake_arena_array(fetcher->arena, struct iovec, 2 * flake_extent_pages(extent));
	}
	while (!dlist_is_empty(&fetcher->requested))
	{
		FlakeExtent *extent = dlist_head_element(FlakeExtent, node, &fetcher->requested);
		int fd = extent_descriptor(fetcher, extent);

		dlist_delete(&extent->node);
		dlist_push_tail(&fetcher->submitted, &extent->node);
		if (!use_ring || !flake_ring_queue(&extent->read, fd, extent->vectors,
										   flake_extent_vectors(extent, extent->vectors),
										   flake_extent_file_offset(extent)))
			announce(fd, extent);
	}
	flake_ring_submit();
}

static instr_time
start_clock(void)
{
	instr_time start;

	INSTR_TIME_SET_ZERO(start);
	if (track_io_timing)
		INSTR_TIME_SET_CURRENT(start);
	return start;
}

void
flake_fetcher_submit(FlakeFetcher *fetcher)
{
	uint32 pages = 0;
	instr_time start;
	dlist_iter iter;

	if (dlist_is_empty(&fetcher->requested))
		return;
	dlist_foreach(iter, &fetcher->requested)
		pages += flake_extent_pages(dlist_container(FlakeExtent, node, iter.cur));

	start = start_clock();
	while (!dlist_is_empty(&fetcher->requested))
	{
		CHECK_FOR_INTERRUPTS();
		if (read_cached(fetcher, dlist_head_element(FlakeExtent, node, &fetcher->requested)))
			dlist_pop_head_node(&fetcher->requested);
		else
			start_uncached(fetcher);
	}
	pgBufferUsage.shared_blks_read += pages;
	flake_count_read(start, pages);
}

static void
await_ring(const FlakeExtent *extent, bool can_cancel)
{
	while (extent->read.in_flight)
	{
		if (can_cancel)
			CHECK_FOR_INTERRUPTS();
		pgstat_report_wait_start(WAIT_EVENT_DATA_FILE_READ);
		flake_ring_reap();
		pgstat_report_wait_end();
	}
}

void
flake_fetcher_wait(FlakeFetcher *fetcher)
{
	instr_time start;

	flake_fetcher_submit(fetcher);
	if (dlist_is_empty(&fetcher->submitted))
		return;
	start = start_clock();
	while (!dlist_is_empty(&fetcher->submitted))
	{
		FlakeExtent *extent = dlist_head_element(FlakeExtent, node, &fetcher->submitted);

		await_ring(extent, true);
		flake_extent_advance(extent, extent->read.bytes);
		extent->read.bytes = 0;
		read_rest(fetcher, extent);
		dlist_delete(&extent->node);
	}
	flake_count_read(start, 0);
}

/* The page's buffer, pinned, or InvalidBuffer if the page is to be read from the file. */
static Buffer
pin_page(FlakeFetcher *fetcher, BlockNumber page)
{
	Relation relation = fetcher->relation;
	Buffer buffer;

	if (RelationUsesLocalBuffers(relation))
		return ReadBuffer(relation, page);
	buffer = flake_page_pin_cached(file_of(fetcher), page);
	pgstat_count_buffer_read(relation);
	if (BufferIsValid(buffer))
		pgstat_count_buffer_hit(relation);
	return buffer;
}

/* Adds a page's bytes to the last extent if they continue it, and else begins one. */
static void
request_from_file(FlakeFetcher *fetcher, uint64 position, uint32 bytes, char *destination)
{
	FlakeExtent *extent;

	if (!dlist_is_empty(&fetcher->requested))
	{
		extent = dlist_tail_element(FlakeExtent, node, &fetcher->requested);
		if (extent->end == position &&
			extent->destination + (position - extent->position) == destination &&
			flake_extent_pages(extent) < FLAKE_EXTENT_PAGES &&
			flake_extent_segment(extent) == flake_position_page(position) / RELSEG_SIZE)
		{
			extent->end += bytes;
			return;
		}
	}
	extent = flake_arena_alloc(fetcher->arena, sizeof(FlakeExtent));
	*extent =
		(FlakeExtent){.position = position, .end = position + bytes, .destination = destination};
	dlist_push_tail(&fetcher->requested, &extent->node);
}

static char *
allocate_range(FlakeFetcher *fetcher, uint64 offset, uint64 bytes)
{
	Size misalignment = offset % MAXIMUM_ALIGNOF;

	bytes += misalignment;
	if (fetcher->small_bytes + bytes > SMALL_READ_BYTES)
		return flake_slab_alloc(&fetcher->slabs, bytes) + misalignment;
	fetcher->small_bytes += bytes;
	return (char *) flake_arena_alloc(fetcher->arena, bytes) + misalignment;
}

const char *
flake_fetcher_request(FlakeFetcher *fetcher, uint64 offset, uint64 bytes)
{
	uint64 first = (uint64) fetcher->location.first_page * FLAKE_PAGE_PAYLOAD + offset;
	char *range;

	if (offset > fetcher->location.bytes || bytes > fetcher->location.bytes - offset)
		flake_damaged(fetcher->identity, "a part that lies beyond its end");
	range = allocate_range(fetcher, offset, bytes);

	for (uint64 position = first; position < first + bytes;)
	{
		uint32 length = flake_bytes_in_page(position, first + bytes);
		char *destination = range + (position - first);
		Buffer buffer;

		CHECK_FOR_INTERRUPTS();
		buffer = pin_page(fetcher, flake_position_page(position));
		if (BufferIsValid(buffer))
		{
			LockBuffer(buffer, BUFFER_LOCK_SHARE);
			memcpy(destination,
				   PageGetContents(BufferGetPage(buffer)) + position % FLAKE_PAGE_PAYLOAD, length);
			UnlockReleaseBuffer(buffer);
		}
		else
			request_from_file(fetcher, position, length, destination);
		position += length;
	}
	return range;
}

/* Forgets all requests. The kernel may write to their memory until they are reaped. */
static void
abandon_requests(FlakeFetcher *fetcher, bool can_cancel)
{
	dlist_iter iter;

	dlist_foreach(iter, &fetcher->submitted)
		await_ring(dlist_container(FlakeExtent, node, iter.cur), can_cancel);
	dlist_init(&fetcher->requested);
	dlist_init(&fetcher->submitted);
	flake_slab_release(&fetcher->slabs);
}

static void
turn_to_store(FlakeFetcher *fetcher, const FlakeIdentity *identity)
{
	uint64 home_id =
		identity->store_id != flake_store_id(fetcher->relation) ? identity->store_id : 0;

	if (home_id == fetcher->home_id)
		return;
	close_segment(fetcher);
	if (home_id != 0)
		fetcher->home = flake_lock_home(home_id, identity->table_name);
	fetcher->home_id = home_id;
}

void
flake_fetcher_open(FlakeFetcher *fetcher, const FlakeIdentity *identity, FlakeLocation location)
{
	Relation relation = fetcher->relation;

	abandon_requests(fetcher, true);
	turn_to_store(fetcher, identity);
	flake_arena_reset(fetcher->arena);
	fetcher->small_bytes = 0;
	fetcher->identity = identity;
	fetcher->location = location;

	/* The buffer manager's own error for a missing page would not name the partition. */
	if (RelationUsesLocalBuffers(relation))
	{
		BlockNumber pages = smgrnblocks(RelationGetSmgr(relation), MAIN_FORKNUM);

		if (location.first_page + flake_store_pages(location.bytes) > pages)
			report_short_file(fetcher, Max(pages, location.first_page));
	}
}

/* Runs before the context's memory is freed: also after an error, and when the process exits. */
static void
clean_up(void *argument)
{
	abandon_requests(argument, false);
	close_segment(argument);
	flake_slab_trim();
}

FlakeFetcher *
flake_fetcher_create(Relation relation)
{
	MemoryContext context =
		AllocSetContextCreate(CurrentMemoryContext, "flake fetcher", ALLOCSET_DEFAULT_SIZES);
	FlakeFetcher *fetcher = MemoryContextAllocZero(context, sizeof(FlakeFetcher));

	fetcher->relation = relation;
	fetcher->arena = flake_arena_create(context);
	fetcher->file = -1;
	dlist_init(&fetcher->requested);
	dlist_init(&fetcher->submitted);
	fetcher->cleanup = (MemoryContextCallback){.func = clean_up, .arg = fetcher};
	MemoryContextRegisterResetCallback(context, &fetcher->cleanup);
	return fetcher;
}
