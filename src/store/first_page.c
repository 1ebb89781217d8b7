/*
 * Checking and writing the header in a store's first page.
 */
#include "postgres.h"

#include "utils/rel.h"

#include "src/store/first_page.h"

#define STORE_MAGIC 0x534B4C46 /* "FLKS" */
#define STORE_VERSION 1

static pg_crc32c
header_checksum(const FlakeStoreHeader *header)
{
	return flake_crc32c(header, offsetof(FlakeStoreHeader, checksum));
}

uint64
flake_first_page_id(Page page)
{
	const FlakeStoreHeader *header = (const FlakeStoreHeader *) PageGetContents(page);

	return header->magic == STORE_MAGIC && header->checksum == header_checksum(header) ? header->id
																					   : 0;
}

void
flake_first_page_damaged(Relation relation, const char *detail)
{
	ereport(ERROR,
			(errcode(ERRCODE_DATA_CORRUPTED),
			 errmsg("first page of table \"%s\" is corrupted", RelationGetRelationName(relation)),
			 errdetail_internal("%s", detail),
			 errhint("Check the storage, and restore the table from a backup.")));
}

Buffer
flake_first_page_lock(Relation relation, int mode, FlakeStoreHeader *header)
{
	Buffer buffer = ReadBuffer(relation, FLAKE_FIRST_PAGE);
	Page page = BufferGetPage(buffer);

	LockBuffer(buffer, mode);
	*header = *(const FlakeStoreHeader *) PageGetContents(page);
	if (PageIsNew(page) && header->magic == 0 && header->id == 0)
		return buffer;
	if (flake_first_page_id(page) == 0)
		flake_first_page_damaged(relation, "Its magic number or checksum is wrong.");
	if (header->version != STORE_VERSION)
		ereport(ERROR,
				(errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				 errmsg("table \"%s\" has unsupported storage version %u",
						RelationGetRelationName(relation), header->version),
				 errdetail("This release of flake reads storage version %d.", STORE_VERSION),
				 errhint("Install the release of flake that wrote the table, or a later one.")));
	return buffer;
}

void
flake_first_page_init(Relation relation, Buffer buffer, uint64 id)
{
	FlakeStoreHeader header = {.magic = STORE_MAGIC, .version = STORE_VERSION, .id = id};

	header.checksum = header_checksum(&header);
	flake_page_write(relation, buffer, &header, sizeof(header));
}

void
flake_first_page_update(Relation relation, Buffer buffer, FlakeStoreHeader *header)
{
	header->checksum = header_checksum(header);
	flake_page_patch(relation, buffer, 0, header, sizeof(FlakeStoreHeader));
}
