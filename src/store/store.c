/*
 * A store's first page, and writing partitions. docs/storage.md argues why crashes are harmless.
 */
#include "postgres.h"

#include "access/xlog.h"
#include "miscadmin.h"
#include "port/pg_crc32c.h"
#include "storage/lmgr.h"
#include "utils/memutils.h"
#include "utils/rel.h"

#include "src/store/page.h"
#include "src/store/store.h"

#define FIRST_PAGE 0
#define STORE_MAGIC 0x534B4C46 /* "FLKS" */
#define STORE_VERSION 1

/* A TID holds 256 row numbers a block, and the greatest block number is not valid. */
#define ROW_NUMBER_LIMIT ((uint64) MaxBlockNumber * 256)

/* The payload of the first page. The rest of that page is free for tracking space. */
typedef struct StoreHeader
{
	uint32 magic;
	uint32 version;
	uint64 id;
	uint64 next_row;
	uint32 reserved; /* zero */
	pg_crc32c checksum;
} StoreHeader;

static pg_crc32c
header_checksum(const StoreHeader *header)
{
	pg_crc32c checksum;

	INIT_CRC32C(checksum);
	COMP_CRC32C(checksum, header, offsetof(StoreHeader, checksum));
	FIN_CRC32C(checksum);
	return checksum;
}

static StoreHeader
page_header(Page page)
{
	return *(const StoreHeader *) PageGetContents(page);
}

static bool
header_is_intact(const StoreHeader *header)
{
	return header->magic == STORE_MAGIC && header->checksum == header_checksum(header);
}

static void
report_damaged_first_page(Relation relation, const char *detail)
{
	ereport(ERROR,
			(errcode(ERRCODE_DATA_CORRUPTED),
			 errmsg("first page of table \"%s\" is corrupted", RelationGetRelationName(relation)),
			 errdetail_internal("%s", detail),
			 errhint("Check the storage, and restore the table from a backup.")));
}

/* The header in a locked buffer. Its id is 0 if the page was never written. */
static StoreHeader
checked_header(Relation relation, Buffer buffer)
{
	Page page = BufferGetPage(buffer);
	StoreHeader header = page_header(page);

	if (PageIsNew(page) && header.magic == 0 && header.id == 0)
		return header;
	if (!header_is_intact(&header))
		report_damaged_first_page(relation, "Its magic number or checksum is wrong.");
	if (header.version != STORE_VERSION)
		ereport(ERROR,
				(errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				 errmsg("table \"%s\" has unsupported storage version %u",
						RelationGetRelationName(relation), header.version),
				 errdetail("This release of flake reads storage version %d.", STORE_VERSION),
				 errhint("Install the release of flake that wrote the table, or a later one.")));
	return header;
}

static void
write_header(Relation relation, Buffer buffer, StoreHeader *header)
{
	header->checksum = header_checksum(header);
	flake_page_write(relation, buffer, header, sizeof(StoreHeader));
}

static Buffer
lock_page(Relation relation, BlockNumber block, int mode)
{
	Buffer buffer = ReadBuffer(relation, block);

	LockBuffer(buffer, mode);
	return buffer;
}

static uint64
read_id(Relation relation)
{
	Buffer buffer = lock_page(relation, FIRST_PAGE, BUFFER_LOCK_SHARE);
	uint64 id = checked_header(relation, buffer).id;

	UnlockReleaseBuffer(buffer);
	return id;
}

static BlockNumber
page_count(Relation relation)
{
	return smgrnblocks(RelationGetSmgr(relation), MAIN_FORKNUM);
}

static bool
has_partition_pages(Relation relation, BlockNumber pages)
{
	bool found = false;

	for (BlockNumber block = FIRST_PAGE + 1; block < pages && !found; block++)
	{
		Buffer buffer;

		CHECK_FOR_INTERRUPTS();
		buffer = lock_page(relation, block, BUFFER_LOCK_SHARE);
		found = !PageIsNew(BufferGetPage(buffer));
		UnlockReleaseBuffer(buffer);
	}
	return found;
}

uint64
flake_store_id(Relation relation)
{
	BlockNumber pages;
	uint64 id;

	/* A standby has no file for an unlogged table. */
	if (!RelationIsPermanent(relation) && RecoveryInProgress())
		return 0;
	pages = page_count(relation);
	if (pages == 0)
		return 0;
	id = read_id(relation);
	if (id != 0 || !has_partition_pages(relation, pages))
		return id;

	/*
	 * A crash can leave the first page zeroed, but then all pages are. So a writer has just begun,
	 * or the page was wiped, and the table must not pass for an empty one.
	 */
	id = read_id(relation);
	if (id == 0)
		report_damaged_first_page(relation, "It is zeroed, but later pages hold data.");
	return id;
}

uint64
flake_store_id_of_file(SMgrRelation file)
{
	StoreHeader header;
	Buffer buffer;

	if (!smgrexists(file, MAIN_FORKNUM) || smgrnblocks(file, MAIN_FORKNUM) == 0)
		return 0;
	buffer = flake_page_pin_cached(file, FIRST_PAGE);
	if (BufferIsValid(buffer))
	{
		LockBuffer(buffer, BUFFER_LOCK_SHARE);
		header = page_header(BufferGetPage(buffer));
		UnlockReleaseBuffer(buffer);
	}
	else
	{
		PGIOAlignedBlock page;

		smgrread(file, MAIN_FORKNUM, FIRST_PAGE, page.data);
		header = page_header(page.data);
	}
	return header_is_intact(&header) ? header.id : 0;
}

static uint64
random_id(void)
{
	uint64 id = 0;

	while (id == 0)
	{
		if (!pg_strong_random(&id, sizeof(id)))
			ereport(ERROR, (errcode(ERRCODE_INTERNAL_ERROR),
							errmsg("could not generate a random store id")));
		id &= PG_INT64_MAX;
	}
	return id;
}

uint64
flake_store_ensure(Relation relation)
{
	uint64 id = flake_store_id(relation);
	StoreHeader header;
	Buffer buffer;

	if (id != 0)
		return id;
	id = random_id();

	LockRelationForExtension(relation, ExclusiveLock);
	if (page_count(relation) == 0)
		flake_page_extend(relation, 1);
	UnlockRelationForExtension(relation, ExclusiveLock);

	/* Of concurrent first writers, the one that locks the page first names the store. */
	buffer = lock_page(relation, FIRST_PAGE, BUFFER_LOCK_EXCLUSIVE);
	header = checked_header(relation, buffer);
	if (header.id == 0)
	{
		header = (StoreHeader){.magic = STORE_MAGIC, .version = STORE_VERSION, .id = id};
		write_header(relation, buffer, &header);
	}
	UnlockReleaseBuffer(buffer);
	return header.id;
}

uint64
flake_store_reserve_rows(Relation relation, uint32 count)
{
	StoreHeader header;
	Buffer buffer;
	uint64 first;

	flake_store_ensure(relation);
	buffer = lock_page(relation, FIRST_PAGE, BUFFER_LOCK_EXCLUSIVE);
	header = checked_header(relation, buffer);
	first = header.next_row;
	if (first + count > ROW_NUMBER_LIMIT)
		ereport(ERROR, (errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
						errmsg("table \"%s\" has run out of row numbers",
							   RelationGetRelationName(relation)),
						errhint("Copy its rows into a new table.")));
	header.next_row += count;
	write_header(relation, buffer, &header);
	UnlockReleaseBuffer(buffer);
	return first;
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
	LockRelationForExtension(relation, ExclusiveLock);
	block = location.first_page = flake_page_extend(relation, flake_store_pages(image->bytes));
	UnlockRelationForExtension(relation, ExclusiveLock);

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
