/*
 * The pages of a store: finding them in buffers, adding them to the file, and writing them.
 */
#include "postgres.h"

#include "access/generic_xlog.h"
#include "access/xloginsert.h"
#include "miscadmin.h"
#include "storage/buf_internals.h"
#include "utils/rel.h"

#include "src/base/compat.h"
#include "src/store/page.h"

/* The pages that are added to a file between two checks for interrupts. */
#define EXTENSION_STEP 1024

/* Logging this much of a page is cheaper than copying all of it to find a difference. */
#define SMALL_IMAGE_BYTES 256

static Buffer
find_shared_buffer(SMgrRelation file, BlockNumber block)
{
	BufferTag tag;
	uint32 hash;
	LWLock *lock;
	int index;

	InitBufferTag(&tag, &flake_smgr_locator(file), MAIN_FORKNUM, block);
	hash = BufTableHashCode(&tag);
	lock = BufMappingPartitionLock(hash);
	LWLockAcquire(lock, LW_SHARED);
	index = BufTableLookup(&tag, hash);
	LWLockRelease(lock);
	return index < 0 ? InvalidBuffer : index + 1;
}

/*
 * Pinning fails if the buffer was evicted since the lookup, which wrote it out first, or if it is
 * still being read in. The file is current in both cases.
 */
Buffer
flake_page_pin_cached(SMgrRelation file, BlockNumber block)
{
	Buffer buffer = SmgrIsTemp(file) ? PrefetchLocalBuffer(file, MAIN_FORKNUM, block).recent_buffer
									 : find_shared_buffer(file, block);

	if (BufferIsValid(buffer) &&
		ReadRecentBuffer(flake_smgr_locator(file), MAIN_FORKNUM, block, buffer))
		return buffer;
	return InvalidBuffer;
}

/* Really allocates the pages, so that a full disk fails the writer and not a later checkpoint. */
BlockNumber
flake_page_extend(Relation relation, uint64 count)
{
	BlockNumber first = smgrnblocks(RelationGetSmgr(relation), MAIN_FORKNUM);

	if (first + count > MaxBlockNumber)
		ereport(ERROR, (errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
						errmsg("cannot extend table \"%s\" beyond %u pages",
							   RelationGetRelationName(relation), MaxBlockNumber),
						errhint("Partition the table.")));
	for (uint64 done = 0; done < count; done += EXTENSION_STEP)
	{
		CHECK_FOR_INTERRUPTS();
		smgrzeroextend(RelationGetSmgr(relation), MAIN_FORKNUM, (BlockNumber) (first + done),
					   (int) Min(count - done, EXTENSION_STEP), false);
	}
	return first;
}

static void
log_image(Relation relation, Buffer buffer)
{
	MarkBufferDirty(buffer);
	if (RelationNeedsWAL(relation))
		log_newpage_buffer(buffer, true);
}

void
flake_page_write(Relation relation, Buffer buffer, const void *payload, uint32 bytes)
{
	Page page = BufferGetPage(buffer);

	Assert(bytes <= FLAKE_PAGE_PAYLOAD);
	START_CRIT_SECTION();
	PageInit(page, BLCKSZ, 0);
	memcpy(PageGetContents(page), payload, bytes);
	((PageHeader) page)->pd_lower = (LocationIndex) (FLAKE_PAGE_HEADER + bytes);
	log_image(relation, buffer);
	END_CRIT_SECTION();
}

static void
put_bytes(Page page, uint32 offset, const void *bytes, uint32 length)
{
	PageHeader header = (PageHeader) page;

	Assert(offset + length <= FLAKE_PAGE_PAYLOAD);
	memcpy(PageGetContents(page) + offset, bytes, length);
	header->pd_lower = (LocationIndex) Max(header->pd_lower, FLAKE_PAGE_HEADER + offset + length);
}

void
flake_page_patch(Relation relation, Buffer buffer, uint32 offset, const void *bytes, uint32 length)
{
	GenericXLogState *change;

	if (((PageHeader) BufferGetPage(buffer))->pd_lower <= SMALL_IMAGE_BYTES)
	{
		START_CRIT_SECTION();
		put_bytes(BufferGetPage(buffer), offset, bytes, length);
		log_image(relation, buffer);
		END_CRIT_SECTION();
		return;
	}
	change = GenericXLogStart(relation);
	put_bytes(GenericXLogRegisterBuffer(change, buffer, 0), offset, bytes, length);
	GenericXLogFinish(change);
}

pg_crc32c
flake_crc32c(const void *bytes, Size length)
{
	pg_crc32c checksum;

	INIT_CRC32C(checksum);
	COMP_CRC32C(checksum, bytes, length);
	FIN_CRC32C(checksum);
	return checksum;
}
