/*
 * Reads byte ranges of a partition that has pages.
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

#include "src/store/extent.h"
#include "src/store/home.h"
#include "src/store/io_clock.h"
#include "src/store/slab.h"
#include "src/store/source.h"

/* Reading this much of a partition is too little to pay for a slab. */
#define SMALL_READ_BYTES (128 * 1024)

/* The kernel's read-ahead helps a scan of smaller partitions, whose every page is read anyway. */
#define READ_AHEAD_PARTITION_BYTES (256 * 1024)

typedef struct PageSource
{
	FlakeSource base;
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
} PageSource;

static void
report_short_file(const PageSource *source, BlockNumber page)
{
	flake_damaged(source->identity, psprintf("its page %u beyond the end of the file", page));
}

static SMgrRelation
file_of(const PageSource *source)
{
	return source->home_id != 0 ? smgropen(source->home, INVALID_PROC_NUMBER)
								: RelationGetSmgr(source->relation);
}

static void
close_segment(PageSource *source)
{
	File file = source->file;

	source->file = -1;
	if (file >= 0)
		FileClose(file);
}

static void
open_segment(PageSource *source, const FlakeExtent *extent)
{
	char *base = flake_smgr_path(file_of(source));
	char path[MAXPGPATH];

	close_segment(source);
	source->segment = flake_extent_segment(extent);
	source->reads_ahead = true;
	if (source->segment == 0)
		strlcpy(path, base, sizeof(path));
	else
		snprintf(path, sizeof(path), "%s.%u", base, source->segment);
	pfree(base);

	source->file = PathNameOpenFile(path, O_RDONLY | PG_BINARY);
	if (source->file < 0 && errno == ENOENT)
		report_short_file(source, flake_position_page(extent->position));
	if (source->file < 0)
		ereport(ERROR, (errcode_for_file_access(), errmsg("could not open file \"%s\": %m", path)));
}

static void
report_read_error(const PageSource *source)
{
	ereport(ERROR,
			(errcode_for_file_access(),
			 errmsg("could not read partition " UINT64_FORMAT " of table \"%s\" in file \"%s\": %m",
					source->identity->partition_id, source->identity->table_name,
					FilePathName(source->file))));
}

/* In a large partition, reading ahead would fetch columns that nobody asked for. */
static void
choose_read_ahead(PageSource *source, int fd)
{
	bool wanted = source->location.bytes <= READ_AHEAD_PARTITION_BYTES;

#ifdef USE_POSIX_FADVISE
	if (wanted != source->reads_ahead)
		(void) posix_fadvise(fd, 0, 0, wanted ? POSIX_FADV_NORMAL : POSIX_FADV_RANDOM);
#endif
	source->reads_ahead = wanted;
}

/* The descriptor is good until the process opens another file. */
static int
extent_descriptor(PageSource *source, const FlakeExtent *extent)
{
	if (source->file < 0 || source->segment != flake_extent_segment(extent))
	{
		flake_ring_submit();
		open_segment(source, extent);
	}

	/* Asking for the size reopens a virtual file that was closed to make room. */
	if (FileGetRawDesc(source->file) < 0 && FileSize(source->file) < 0)
		report_read_error(source);
	choose_read_ahead(source, FileGetRawDesc(source->file));
	return FileGetRawDesc(source->file);
}

/* Reads as much as the kernel has cached. False if it has not all, or cannot tell. */
static bool
read_cached(PageSource *source, FlakeExtent *extent)
{
#ifdef RWF_NOWAIT
	struct iovec vectors[FLAKE_EXTENT_VECTORS];
	ssize_t bytes =
		preadv2(extent_descriptor(source, extent), vectors, flake_extent_vectors(extent, vectors),
				flake_extent_file_offset(extent), RWF_NOWAIT);

	if (bytes > 0)
		flake_extent_advance(extent, bytes);
#endif
	return extent->position == extent->end;
}

static void
read_rest(PageSource *source, FlakeExtent *extent)
{
	while (extent->position < extent->end)
	{
		struct iovec vectors[FLAKE_EXTENT_VECTORS];
		ssize_t bytes;
		int fd;

		CHECK_FOR_INTERRUPTS();
		fd = extent_descriptor(source, extent);
		pgstat_report_wait_start(WAIT_EVENT_DATA_FILE_READ);
		bytes = preadv(fd, vectors, flake_extent_vectors(extent, vectors),
					   flake_extent_file_offset(extent));
		pgstat_report_wait_end();
		if (bytes > 0)
			flake_extent_advance(extent, bytes);
		else if (bytes == 0)
			report_short_file(source, flake_position_page(extent->position));
		else if (errno != EINTR)
			report_read_error(source);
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
start_uncached(PageSource *source)
{
	bool use_ring = flake_ring_start();
	dlist_iter iter;

	dlist_foreach(iter, &source->requested)
	{
		FlakeExtent *extent = dlist_container(FlakeExtent, node, iter.cur);

		if (use_ring)
			extent->vectors =
				flake_arena_array(source->arena, struct iovec, 2 * flake_extent_pages(extent));
	}
	while (!dlist_is_empty(&source->requested))
	{
		FlakeExtent *extent = dlist_head_element(FlakeExtent, node, &source->requested);
		int fd = extent_descriptor(source, extent);

		dlist_delete(&extent->node);
		dlist_push_tail(&source->submitted, &extent->node);
		if (!use_ring || !flake_ring_queue(&extent->read, fd, extent->vectors,
										   flake_extent_vectors(extent, extent->vectors),
										   flake_extent_file_offset(extent)))
			announce(fd, extent);
	}
	flake_ring_submit();
}

static void
submit_requests(FlakeSource *base)
{
	PageSource *source = (PageSource *) base;
	uint32 pages = 0;
	instr_time start;
	dlist_iter iter;

	if (dlist_is_empty(&source->requested))
		return;
	dlist_foreach(iter, &source->requested)
		pages += flake_extent_pages(dlist_container(FlakeExtent, node, iter.cur));

	start = flake_io_clock();
	while (!dlist_is_empty(&source->requested))
	{
		CHECK_FOR_INTERRUPTS();
		if (read_cached(source, dlist_head_element(FlakeExtent, node, &source->requested)))
			dlist_pop_head_node(&source->requested);
		else
			start_uncached(source);
	}
	pgBufferUsage.shared_blks_read += pages;
	flake_count_read(start, pages);
}

static void
await_requests(FlakeSource *base)
{
	PageSource *source = (PageSource *) base;
	instr_time start;

	submit_requests(base);
	if (dlist_is_empty(&source->submitted))
		return;
	start = flake_io_clock();
	while (!dlist_is_empty(&source->submitted))
	{
		FlakeExtent *extent = dlist_head_element(FlakeExtent, node, &source->submitted);

		flake_ring_await(&extent->read, true);
		flake_extent_advance(extent, extent->read.bytes);
		extent->read.bytes = 0;
		read_rest(source, extent);
		dlist_delete(&extent->node);
	}
	flake_count_read(start, 0);
}

/* The page's buffer, pinned, or InvalidBuffer if the page is to be read from the file. */
static Buffer
pin_page(PageSource *source, BlockNumber page)
{
	Relation relation = source->relation;
	Buffer buffer;

	if (RelationUsesLocalBuffers(relation))
		return ReadBuffer(relation, page);
	buffer = flake_page_pin_cached(file_of(source), page);
	pgstat_count_buffer_read(relation);
	if (BufferIsValid(buffer))
		pgstat_count_buffer_hit(relation);
	return buffer;
}

/* Adds a page's bytes to the last extent if they continue it, and else begins one. */
static void
request_from_file(PageSource *source, uint64 position, uint32 bytes, char *destination)
{
	FlakeExtent *extent;

	if (!dlist_is_empty(&source->requested))
	{
		extent = dlist_tail_element(FlakeExtent, node, &source->requested);
		if (extent->end == position &&
			extent->destination + (position - extent->position) == destination &&
			flake_extent_pages(extent) < FLAKE_EXTENT_PAGES &&
			flake_extent_segment(extent) == flake_position_page(position) / RELSEG_SIZE)
		{
			extent->end += bytes;
			return;
		}
	}
	extent = flake_arena_alloc(source->arena, sizeof(FlakeExtent));
	*extent =
		(FlakeExtent){.position = position, .end = position + bytes, .destination = destination};
	dlist_push_tail(&source->requested, &extent->node);
}

static char *
allocate_range(PageSource *source, uint64 offset, uint64 bytes)
{
	Size misalignment = offset % MAXIMUM_ALIGNOF;

	bytes += misalignment;
	if (source->small_bytes + bytes > SMALL_READ_BYTES)
		return flake_slab_alloc(&source->slabs, bytes) + misalignment;
	source->small_bytes += bytes;
	return (char *) flake_arena_alloc(source->arena, bytes) + misalignment;
}

static const char *
request_range(FlakeSource *base, uint64 offset, uint64 bytes)
{
	PageSource *source = (PageSource *) base;
	uint64 first = (uint64) source->location.first_page * FLAKE_PAGE_PAYLOAD + offset;
	char *range;

	flake_source_check_range(source->identity, source->location.bytes, offset, bytes);
	range = allocate_range(source, offset, bytes);

	for (uint64 position = first; position < first + bytes;)
	{
		uint32 length = flake_bytes_in_page(position, first + bytes);
		char *destination = range + (position - first);
		Buffer buffer;

		CHECK_FOR_INTERRUPTS();
		buffer = pin_page(source, flake_position_page(position));
		if (BufferIsValid(buffer))
		{
			LockBuffer(buffer, BUFFER_LOCK_SHARE);
			memcpy(destination,
				   PageGetContents(BufferGetPage(buffer)) + position % FLAKE_PAGE_PAYLOAD, length);
			UnlockReleaseBuffer(buffer);
		}
		else
			request_from_file(source, position, length, destination);
		position += length;
	}
	return range;
}

/* Forgets all requests. The kernel may write to their memory until they are reaped. */
static void
abandon_requests(PageSource *source, bool can_cancel)
{
	dlist_iter iter;

	dlist_foreach(iter, &source->submitted)
		flake_ring_await(&dlist_container(FlakeExtent, node, iter.cur)->read, can_cancel);
	dlist_init(&source->requested);
	dlist_init(&source->submitted);
	flake_slab_release(&source->slabs);
}

static void
turn_to_store(PageSource *source, const FlakeIdentity *identity)
{
	uint64 home_id =
		identity->store_id != flake_store_id(source->relation) ? identity->store_id : 0;

	if (home_id == source->home_id)
		return;
	close_segment(source);
	if (home_id != 0)
		source->home = flake_lock_home(home_id, identity->table_name);
	source->home_id = home_id;
}

static void
open_partition(FlakeSource *base, const FlakeIdentity *identity, FlakeLocation location)
{
	PageSource *source = (PageSource *) base;
	Relation relation = source->relation;

	abandon_requests(source, true);
	turn_to_store(source, identity);
	flake_arena_reset(source->arena);
	source->small_bytes = 0;
	source->identity = identity;
	source->location = location;

	/* The buffer manager's own error for a missing page would not name the partition. */
	if (RelationUsesLocalBuffers(relation))
	{
		BlockNumber pages = smgrnblocks(RelationGetSmgr(relation), MAIN_FORKNUM);

		if (location.first_page + flake_store_pages(location.bytes) > pages)
			report_short_file(source, Max(pages, location.first_page));
	}
}

static void
leave(FlakeSource *base)
{
	abandon_requests((PageSource *) base, true);
}

/* Runs before the context's memory is freed: also after an error, and when the process exits. */
static void
clean_up(void *argument)
{
	abandon_requests(argument, false);
	close_segment(argument);
	flake_slab_trim();
}

FlakeSource *
flake_page_source_create(Relation relation)
{
	MemoryContext context =
		AllocSetContextCreate(CurrentMemoryContext, "flake page reads", ALLOCSET_DEFAULT_SIZES);
	PageSource *source = MemoryContextAllocZero(context, sizeof(PageSource));

	source->base =
		(FlakeSource){open_partition, request_range, submit_requests, await_requests, leave};
	source->relation = relation;
	source->arena = flake_arena_create(context);
	source->file = -1;
	dlist_init(&source->requested);
	dlist_init(&source->submitted);
	source->cleanup = (MemoryContextCallback){.func = clean_up, .arg = source};
	MemoryContextRegisterResetCallback(context, &source->cleanup);
	return &source->base;
}
