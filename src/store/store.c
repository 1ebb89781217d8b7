/*
 * A store's id and row numbers, and writing partitions. docs/storage.md argues why crashes are
 * harmless.
 */
#include "postgres.h"

#include "access/nbtxlog.h"
#include "access/xlog.h"
#include "access/xloginsert.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "utils/memutils.h"
#include "utils/rel.h"

#include "src/base/random.h"
#include "src/store/claims.h"
#include "src/store/first_page.h"
#include "src/store/space.h"
#include "src/store/store.h"

/* A TID holds 256 row numbers a block, and the greatest block number is not valid. */
#define ROW_NUMBER_LIMIT ((uint64) MaxBlockNumber * 256)

/* A copied file skips this part of the numbers that it has left: four billion at first. */
#define SKIPPED_SHARE 256

/* In rd_amcache. A relation can get another file before its cache entry is invalidated. */
typedef struct CachedId
{
	RelFileLocator file;
	uint64 id;
} CachedId;

static FlakeStoreHeader
read_header(Relation relation)
{
	FlakeStoreHeader header;

	UnlockReleaseBuffer(flake_first_page_lock(relation, BUFFER_LOCK_SHARE, &header));
	return header;
}

static bool
has_partition_pages(Relation relation, BlockNumber pages)
{
	bool found = false;

	for (BlockNumber block = FLAKE_FIRST_PAGE + 1; block < pages && !found; block++)
	{
		Buffer buffer;

		CHECK_FOR_INTERRUPTS();
		buffer = ReadBuffer(relation, block);
		LockBuffer(buffer, BUFFER_LOCK_SHARE);
		found = !PageIsNew(BufferGetPage(buffer));
		UnlockReleaseBuffer(buffer);
	}
	return found;
}

static uint64
read_id(Relation relation)
{
	BlockNumber pages;
	uint64 id;

	/* A standby has no file for an unlogged table. */
	if (!RelationIsPermanent(relation) && RecoveryInProgress())
		return 0;
	pages = flake_space_length(relation);
	if (pages == 0)
		return 0;
	id = read_header(relation).id;
	if (id != 0 || !has_partition_pages(relation, pages))
		return id;

	/*
	 * A crash can leave the first page zeroed, but then all pages are. So a writer has just begun,
	 * or the page was wiped, and the table must not pass for an empty one.
	 */
	id = read_header(relation).id;
	if (id == 0)
		flake_first_page_damaged(relation, "It is zeroed, but later pages hold data.");
	return id;
}

/* A file keeps its id unless it is emptied in place, and then no other process can have read it. */
uint64
flake_store_id(Relation relation)
{
	CachedId *cached = relation->rd_amcache;
	uint64 id;

	if (likely(cached != NULL && RelFileLocatorEquals(cached->file, relation->rd_locator)))
		return cached->id;
	id = read_id(relation);
	flake_store_forget_id(relation);
	if (id != 0)
	{
		cached = MemoryContextAlloc(CacheMemoryContext, sizeof(CachedId));
		*cached = (CachedId){relation->rd_locator, id};
		relation->rd_amcache = cached;
	}
	return id;
}

void
flake_store_forget_id(Relation relation)
{
	if (relation->rd_amcache != NULL)
		pfree(relation->rd_amcache);
	relation->rd_amcache = NULL;
}

uint64
flake_store_id_of_file(SMgrRelation file)
{
	PGIOAlignedBlock page;
	Buffer buffer;
	uint64 id;

	if (!smgrexists(file, MAIN_FORKNUM) || smgrnblocks(file, MAIN_FORKNUM) == 0)
		return 0;
	buffer = flake_page_pin_cached(file, FLAKE_FIRST_PAGE);
	if (!BufferIsValid(buffer))
	{
		smgrread(file, MAIN_FORKNUM, FLAKE_FIRST_PAGE, page.data);
		return flake_first_page_id(page.data);
	}
	LockBuffer(buffer, BUFFER_LOCK_SHARE);
	id = flake_first_page_id(BufferGetPage(buffer));
	UnlockReleaseBuffer(buffer);
	return id;
}

uint64
flake_store_ensure(Relation relation)
{
	uint64 id = flake_store_id(relation);
	FlakeStoreHeader header;
	Buffer buffer;

	if (id != 0)
		return id;
	id = flake_random_id();

	LockRelationForExtension(relation, ExclusiveLock);
	if (flake_space_length(relation) == 0)
		flake_page_extend(relation, 1);
	UnlockRelationForExtension(relation, ExclusiveLock);

	/* Of concurrent first writers, the one that locks the page first names the store. */
	buffer = flake_first_page_lock(relation, BUFFER_LOCK_EXCLUSIVE, &header);
	if (header.id == 0)
		flake_first_page_init(relation, buffer, id);
	UnlockReleaseBuffer(buffer);
	return header.id != 0 ? header.id : id;
}

uint64
flake_store_reserve_rows(Relation relation, uint32 count)
{
	FlakeStoreHeader header;
	FlakeRange rows;
	Buffer buffer;

	flake_store_ensure(relation);
	buffer = flake_first_page_lock(relation, BUFFER_LOCK_EXCLUSIVE, &header);
	rows = (FlakeRange){header.next_row, header.next_row + count};
	if (rows.end > ROW_NUMBER_LIMIT)
		ereport(ERROR, (errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
						errmsg("table \"%s\" has run out of row numbers",
							   RelationGetRelationName(relation)),
						errhint("Run VACUUM FULL, which numbers its rows anew.")));

	/* In this order, an error cannot leave us a claim on numbers that another will get. */
	header.next_row = rows.end;
	flake_first_page_update(relation, buffer, &header);
	flake_claim(header.id, FLAKE_CLAIM_ROWS, rows);
	UnlockReleaseBuffer(buffer);
	return rows.first;
}

void
flake_store_return_rows(Relation relation, FlakeRange unused)
{
	FlakeStoreHeader header;
	Buffer buffer;

	if (unused.first == unused.end)
		return;
	buffer = flake_first_page_lock(relation, BUFFER_LOCK_EXCLUSIVE, &header);
	if (header.next_row == unused.end)
	{
		flake_unclaim_rows(header.id, unused);
		header.next_row = unused.first;
		flake_first_page_update(relation, buffer, &header);
	}
	UnlockReleaseBuffer(buffer);
}

void
flake_store_skip_rows(Relation relation)
{
	FlakeStoreHeader header;
	Buffer buffer = flake_first_page_lock(relation, BUFFER_LOCK_EXCLUSIVE, &header);

	header.next_row += (ROW_NUMBER_LIMIT - header.next_row) / SKIPPED_SHARE;
	flake_first_page_update(relation, buffer, &header);
	UnlockReleaseBuffer(buffer);
}

int64
flake_store_open_rows(Relation relation, FlakeRange **ranges)
{
	FlakeStoreHeader header = {0};
	FlakeRange *claimed = NULL;
	int64 count = 0;

	if (flake_store_id(relation) != 0)
	{
		Buffer buffer = flake_first_page_lock(relation, BUFFER_LOCK_SHARE, &header);

		count = flake_claimed_ranges(header.id, FLAKE_CLAIM_ROWS, &claimed);
		UnlockReleaseBuffer(buffer);
	}
	*ranges = palloc((count + 1) * sizeof(FlakeRange));
	if (count > 0)
	{
		memcpy(*ranges, claimed, count * sizeof(FlakeRange));
		pfree(claimed);
	}
	(*ranges)[count] = (FlakeRange){header.next_row, PG_UINT64_MAX};
	return flake_ranges_normalize(*ranges, count + 1);
}

uint64
flake_store_reserved_rows(Relation relation)
{
	return read_header(relation).next_row;
}

TimestampTz
flake_store_settled(Relation relation)
{
	return flake_store_id(relation) != 0 ? read_header(relation).settled : 0;
}

/* Replay of this record does nothing else. */
void
flake_store_log_conflict(Relation relation, uint64 xid)
{
	xl_btree_reuse_page record;

	if (!RelationNeedsWAL(relation) || !XLogStandbyInfoActive())
		return;
	memset(&record, 0, sizeof(record));
	flake_reuse_record_locator(record) = relation->rd_locator;
	flake_reuse_record_horizon(record) = FullTransactionIdFromU64(xid);
	XLogBeginInsert();
	XLogRegisterData((char *) &record, SizeOfBtreeReusePage);
	XLogInsert(RM_BTREE_ID, XLOG_BTREE_REUSE_PAGE);
}

void
flake_store_settle(Relation relation, TimestampTz stamp, uint64 xid)
{
	FlakeStoreHeader header;
	Buffer buffer;

	flake_store_log_conflict(relation, xid);
	buffer = flake_first_page_lock(relation, BUFFER_LOCK_EXCLUSIVE, &header);
	Assert(stamp > header.settled);
	header.settled = stamp;
	flake_first_page_update(relation, buffer, &header);
	UnlockReleaseBuffer(buffer);
}

uint64
flake_store_swept_rows(Relation relation)
{
	return read_header(relation).swept_rows;
}

void
flake_store_set_swept_rows(Relation relation, uint64 count)
{
	FlakeStoreHeader header;
	Buffer buffer = flake_first_page_lock(relation, BUFFER_LOCK_EXCLUSIVE, &header);

	header.swept_rows = count;
	flake_first_page_update(relation, buffer, &header);
	UnlockReleaseBuffer(buffer);
}

BlockNumber
flake_store_pages(uint64 bytes)
{
	return (BlockNumber) ((bytes + FLAKE_PAGE_PAYLOAD - 1) / FLAKE_PAGE_PAYLOAD);
}

/* One ring for the process: a partition is smaller than a ring, so its own would never wrap. */
static BufferAccessStrategy
write_ring(void)
{
	static BufferAccessStrategy ring = NULL;

	if (ring == NULL)
	{
		MemoryContext caller = MemoryContextSwitchTo(TopMemoryContext);

		ring = GetAccessStrategy(BAS_BULKWRITE);
		MemoryContextSwitchTo(caller);
	}
	return ring;
}

static void
write_new_page(Relation relation, BlockNumber block, const char *payload, uint32 bytes)
{
	Buffer buffer;

	CHECK_FOR_INTERRUPTS();
	buffer = ReadBufferExtended(relation, MAIN_FORKNUM, block, RBM_ZERO_AND_LOCK, write_ring());
	flake_page_write(relation, buffer, payload, bytes);
	UnlockReleaseBuffer(buffer);
}

FlakeLocation
flake_store_write(Relation relation, const FlakeImage *image)
{
	FlakeLocation location = {.bytes = image->bytes};
	char payload[FLAKE_PAGE_PAYLOAD];
	uint32 filled = 0;
	BlockNumber block;

	flake_store_ensure(relation);
	block = location.first_page = flake_space_allocate(relation, flake_store_pages(image->bytes));

	for (int index = 0; index < image->piece_count; index++)
	{
		FlakeString rest = image->pieces[index];

		while (rest.length > 0)
		{
			uint32 bytes = Min(rest.length, FLAKE_PAGE_PAYLOAD - filled);

			memcpy(payload + filled, rest.data, bytes);
			rest.data += bytes;
			rest.length -= bytes;
			filled += bytes;
			if (filled < FLAKE_PAGE_PAYLOAD)
				break;
			write_new_page(relation, block++, payload, filled);
			filled = 0;
		}
	}
	if (filled > 0)
		write_new_page(relation, block++, payload, filled);
	Assert(block == location.first_page + flake_store_pages(image->bytes));
	return location;
}
