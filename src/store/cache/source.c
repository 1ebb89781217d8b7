/*
 * Reads byte ranges of a partition that is an object.
 *
 * A range is widened to whole sectors and cut into parts, one for each of the cache's files. A part
 * that the cache has is read as pages are: without waiting, or else through io_uring. Any other,
 * and one that turns out damaged, is put together from the cache and from downloads.
 */
#include "postgres.h"

#include <fcntl.h>

#include "miscadmin.h"
#include "pgstat.h"
#include "utils/memutils.h"

#include "src/format/damage.h"
#include "src/store/cache/directory.h"
#include "src/store/cache/download.h"
#include "src/store/cache/lookout.h"
#include "src/store/ring.h"
#include "src/store/slab.h"
#include "src/store/source.h"

/* Reading this much of a partition is too little to pay for a slab. */
#define SMALL_READ_BYTES (128 * 1024)

#define OPEN_PIECES 8

/* A reader relies so often on others and on the cache, and then on its own requests alone. */
#define TRUSTING_ROUNDS 2

typedef struct Part
{
	dlist_node node;
	FlakeSectors sectors;
	char *bytes;
	bool *missing; /* a mark for each of its sectors, once it is known to lack any */
	bool has_missed;
	struct iovec vector;
	FlakeRingRead read;
} Part;

typedef struct ObjectSource
{
	FlakeSource base;
	dlist_node node;
	MemoryContext context;
	MemoryContextCallback cleanup;

	FlakeIdentity identity;
	FlakeLocation location;
	FlakeArena *arena; /* parts and small ranges */
	FlakeSlab *slabs;
	uint64 small_bytes;
	FlakeCachePiece pieces[OPEN_PIECES]; /* by their numbers' remainders; no location if unused */

	dlist_head requested;
	dlist_head reading; /* from the disk */
	dlist_head lacking;

	/* Made at the first miss. */
	FlakeDownloader *downloader;
	bool *wanted;
} ObjectSource;

static dlist_head sources = DLIST_STATIC_INIT(sources);

static Part *
part_at(dlist_node *node)
{
	return dlist_container(Part, node, node);
}

static void
move_part(Part *part, dlist_head *list)
{
	dlist_delete(&part->node);
	dlist_push_tail(list, &part->node);
}

static void
close_piece(FlakeCachePiece *piece)
{
	if (piece->location != NULL)
		flake_cache_piece_close(piece);
	piece->location = NULL;
}

static void
close_pieces(ObjectSource *source)
{
	for (int slot = 0; slot < OPEN_PIECES; slot++)
		close_piece(&source->pieces[slot]);
}

static FlakeCachePiece *
piece_of(ObjectSource *source, const Part *part)
{
	uint32 number = part->sectors.first / FLAKE_PIECE_SECTORS;
	FlakeCachePiece *piece = &source->pieces[number % OPEN_PIECES];

	if (piece->location == NULL || piece->number != number)
	{
		close_piece(piece);
		flake_cache_piece_open(piece, &source->location, number);
	}
	return piece;
}

static bool
has_part(const FlakeCachePiece *piece, const Part *part)
{
	for (uint32 sector = part->sectors.first; sector < part->sectors.end; sector++)
		if (!flake_cache_piece_has(piece, sector))
			return false;
	return true;
}

static void
note_lacking(ObjectSource *source, Part *part)
{
	uint32 count = part->sectors.end - part->sectors.first;

	part->missing = memset(flake_arena_array(source->arena, bool, count), true, count);
	move_part(part, &source->lacking);
}

/* Its read has brought so many bytes. */
static void
end_read(ObjectSource *source, Part *part, Size bytes)
{
	if (bytes == part->vector.iov_len &&
		flake_cache_piece_verify(piece_of(source, part), part->sectors, part->bytes))
	{
		dlist_delete(&part->node);
		flake_disk_cache_count(FLAKE_CACHE_HITS, 1);
	}
	else
		note_lacking(source, part);
}

/* Each read is submitted by itself, since opening the next file may close this one. */
static void
start_read(ObjectSource *source, Part *part)
{
	off_t offset = flake_cache_piece_offset(part->sectors.first);
	int fd = flake_cache_piece_descriptor(piece_of(source, part));
	bool uses_ring;

#ifdef RWF_NOWAIT
	if (preadv2(fd, &part->vector, 1, offset, RWF_NOWAIT) == (ssize_t) part->vector.iov_len)
	{
		end_read(source, part, part->vector.iov_len);
		return;
	}
#endif
	uses_ring = flake_ring_start();
	fd = flake_cache_piece_descriptor(piece_of(source, part));
	move_part(part, &source->reading);
	if (uses_ring && flake_ring_queue(&part->read, fd, &part->vector, 1, offset))
		flake_ring_submit();
#ifdef USE_POSIX_FADVISE
	else
		(void) posix_fadvise(fd, offset, (off_t) part->vector.iov_len, POSIX_FADV_WILLNEED);
#endif
}

/* Takes what is in memory or in the cache by now. Returns whether the part is whole. */
static bool
fill_part(ObjectSource *source, Part *part)
{
	uint32 first = part->sectors.first;

	flake_downloads_copy(&source->location, part->sectors, part->missing, part->bytes);
	for (FlakeSectors run = {first, first}; run.first < part->sectors.end; run.first = ++run.end)
	{
		while (run.end < part->sectors.end && part->missing[run.end - first] &&
			   flake_cache_piece_has(piece_of(source, part), run.end))
			run.end++;
		if (run.end > run.first &&
			flake_cache_piece_read(piece_of(source, part), run,
								   part->bytes + flake_sector_offset(run.first, first)))
			memset(part->missing + (run.first - first), false, run.end - run.first);
	}
	return memchr(part->missing, true, part->sectors.end - first) == NULL;
}

/* Returns whether any part still lacks something. */
static bool
fill_parts(ObjectSource *source)
{
	dlist_mutable_iter each;

	close_pieces(source);
	dlist_foreach_modify(each, &source->lacking)
	{
		Part *part = part_at(each.cur);

		CHECK_FOR_INTERRUPTS();
		if (!fill_part(source, part))
		{
			flake_disk_cache_count(FLAKE_CACHE_MISSES, !part->has_missed);
			part->has_missed = true;
			continue;
		}
		flake_disk_cache_count(flake_disk_cache_limit() > 0 ? FLAKE_CACHE_HITS : FLAKE_CACHE_MISSES,
							   !part->has_missed);
		dlist_delete(&part->node);
	}
	return !dlist_is_empty(&source->lacking);
}

/* A fresh mark for each sector that is missing. */
static bool *
mark_wanted(ObjectSource *source)
{
	uint32 count = flake_sector_count(&source->location);
	dlist_iter each;

	if (source->wanted == NULL)
		source->wanted = flake_arena_array(source->arena, bool, count);
	memset(source->wanted, false, count);
	dlist_foreach(each, &source->lacking)
	{
		const Part *part = part_at(each.cur);

		for (uint32 sector = part->sectors.first; sector < part->sectors.end; sector++)
			source->wanted[sector] |= part->missing[sector - part->sectors.first];
	}
	return source->wanted;
}

/* Lookouts go first: they request whole chunks, of which a reader often asks for just the head. */
static void
order_lacking(ObjectSource *source, FlakeUrgency urgency)
{
	const FlakeLocation *location = &source->location;

	if (source->downloader == NULL)
	{
		MemoryContext caller = MemoryContextSwitchTo(source->context);

		source->downloader = flake_downloader_create();
		MemoryContextSwitchTo(caller);
	}
	flake_downloads_subtract_coming(location, mark_wanted(source));
	flake_lookouts_alert(location,
						 memchr(source->wanted, true, flake_sector_count(location)) != NULL);
	flake_downloader_start(source->downloader, location, mark_wanted(source),
						   &(FlakeOrder){urgency, .keeps = true});
}

static void
start_reads(ObjectSource *source)
{
	while (!dlist_is_empty(&source->requested))
	{
		Part *part = dlist_head_element(Part, node, &source->requested);

		CHECK_FOR_INTERRUPTS();
		if (has_part(piece_of(source, part), part))
			start_read(source, part);
		else
			note_lacking(source, part);
	}
}

static void
submit(FlakeSource *base)
{
	ObjectSource *source = (ObjectSource *) base;

	if (dlist_is_empty(&source->requested))
		return;
	start_reads(source);
	if (dlist_is_empty(&source->lacking) || !fill_parts(source))
		return;
	order_lacking(source, FLAKE_NEEDS);
	flake_downloads_poll();
}

static void
wait_for_parts(FlakeSource *base)
{
	ObjectSource *source = (ObjectSource *) base;

	start_reads(source);
	while (!dlist_is_empty(&source->reading))
	{
		Part *part = dlist_head_element(Part, node, &source->reading);

		flake_ring_await(&part->read, true);
		end_read(source, part, part->read.bytes);
	}
	if (dlist_is_empty(&source->lacking))
		return;
	for (int round = 0; fill_parts(source); round++)
	{
		bool trusts = round < TRUSTING_ROUNDS;

		order_lacking(source, trusts ? FLAKE_NEEDS : FLAKE_INSISTS);
		mark_wanted(source);
		while (flake_downloads_await(&source->identity, &source->location, source->wanted, trusts))
			flake_lookouts_alert(&source->location, false);
	}
	if (source->downloader != NULL)
		flake_downloader_pass(source->downloader, PG_INT32_MAX);
}

static char *
allocate(ObjectSource *source, uint64 bytes)
{
	if (source->small_bytes + bytes > SMALL_READ_BYTES)
		return flake_slab_alloc(&source->slabs, bytes);
	source->small_bytes += bytes;
	return flake_arena_alloc(source->arena, bytes);
}

static const char *
request(FlakeSource *base, uint64 offset, uint64 bytes)
{
	ObjectSource *source = (ObjectSource *) base;
	FlakeSectors all = flake_sectors_of(offset, bytes);
	char *range;

	flake_source_check_range(&source->identity, source->location.bytes, offset, bytes);
	range = allocate(source, flake_sectors_bytes(&source->location, all));
	for (FlakeSectors sectors = {.end = all.first}; sectors.end < all.end;)
	{
		Part *part = flake_arena_zeroed(source->arena, sizeof(Part));

		part->sectors = sectors = flake_sectors_in_piece(sectors.end, all.end);
		part->bytes = range + flake_sector_offset(sectors.first, all.first);
		part->vector = (struct iovec){part->bytes, flake_sectors_bytes(&source->location, sectors)};
		dlist_push_tail(&source->requested, &part->node);
	}
	return range + offset % FLAKE_SECTOR_BYTES;
}

/* The kernel may write to the parts' memory until their reads are reaped. */
static void
abandon_parts(ObjectSource *source, bool can_cancel)
{
	dlist_iter each;

	dlist_foreach(each, &source->reading)
		flake_ring_await(&part_at(each.cur)->read, can_cancel);
	dlist_init(&source->requested);
	dlist_init(&source->reading);
	dlist_init(&source->lacking);
	flake_slab_release(&source->slabs);
	close_pieces(source);
}

static void
leave(FlakeSource *base)
{
	ObjectSource *source = (ObjectSource *) base;

	abandon_parts(source, true);
	if (source->downloader != NULL)
		flake_downloader_reset(source->downloader);
	flake_arena_reset(source->arena);
	source->small_bytes = 0;
	source->wanted = NULL;
}

static void
open_object(FlakeSource *base, const FlakeIdentity *identity, FlakeLocation location)
{
	ObjectSource *source = (ObjectSource *) base;

	leave(base);
	source->identity = *identity;
	source->location = location;
}

/* The bytes were wrong when they came from the bucket. The cache must not outlast a repair. */
static void
discard_damaged(const FlakeIdentity *identity)
{
	dlist_iter each;

	dlist_foreach(each, &sources)
	{
		ObjectSource *source = dlist_container(ObjectSource, node, each.cur);

		if (source->identity.store_id != identity->store_id ||
			source->identity.partition_id != identity->partition_id)
			continue;
		close_pieces(source);
		flake_downloads_discard(source->location);
		flake_pieces_discard(&source->location);
	}
}

/* Runs before the context's memory is freed, and after the downloader has gone. */
static void
clean_up(void *argument)
{
	ObjectSource *source = argument;

	dlist_delete(&source->node);
	abandon_parts(source, false);
	flake_slab_trim();
}

FlakeSource *
flake_object_source_create(Relation relation)
{
	MemoryContext context =
		AllocSetContextCreate(CurrentMemoryContext, "flake object source", ALLOCSET_DEFAULT_SIZES);
	ObjectSource *source = MemoryContextAllocZero(context, sizeof(ObjectSource));

	flake_disk_cache_trim();
	source->base = (FlakeSource){open_object, request, submit, wait_for_parts, leave};
	source->context = context;
	source->arena = flake_arena_create(context);
	dlist_init(&source->requested);
	dlist_init(&source->reading);
	dlist_init(&source->lacking);
	source->cleanup = (MemoryContextCallback){.func = clean_up, .arg = source};
	MemoryContextRegisterResetCallback(context, &source->cleanup);
	dlist_push_head(&sources, &source->node);
	flake_damage_hook = discard_damaged;
	return &source->base;
}
