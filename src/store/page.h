/*
 * The pages of a store. Each is a standard page whose payload follows the header and ends at
 * pd_lower. docs/storage.md has the layout.
 */
#ifndef FLAKE_PAGE_H
#define FLAKE_PAGE_H

#include "port/pg_crc32c.h"
#include "storage/bufmgr.h"
#include "storage/smgr.h"

#define FLAKE_PAGE_HEADER ((uint32) MAXALIGN(SizeOfPageHeaderData))
#define FLAKE_PAGE_PAYLOAD (BLCKSZ - FLAKE_PAGE_HEADER)

/*
 * Pins a page if a buffer holds it, and reads nothing. After InvalidBuffer the file has every
 * change that was made to the page before the call.
 */
extern Buffer flake_page_pin_cached(SMgrRelation file, BlockNumber block);

/* Appends zeroed pages to the file and returns the first. The caller holds the extension lock. */
extern BlockNumber flake_page_extend(Relation relation, uint64 count);

/* Gives a buffer, which the caller has locked exclusively, a new payload and logs its image. */
extern void flake_page_write(Relation relation, Buffer buffer, const void *payload, uint32 bytes);

/* Changes part of such a buffer's payload, which may grow by it, and logs only the difference. */
extern void flake_page_patch(Relation relation, Buffer buffer, uint32 offset, const void *bytes,
							 uint32 length);

extern pg_crc32c flake_crc32c(const void *bytes, Size length);

#endif
