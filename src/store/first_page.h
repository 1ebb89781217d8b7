/*
 * A store's first page, for the files of this folder. docs/storage.md has its layout.
 */
#ifndef FLAKE_FIRST_PAGE_H
#define FLAKE_FIRST_PAGE_H

#include "datatype/timestamp.h"
#include "port/pg_crc32c.h"

#include "src/store/page.h"

#define FLAKE_FIRST_PAGE 0

/* Followed by the free list, if there ever was one. */
typedef struct FlakeStoreHeader
{
	uint32 magic;
	uint32 version;
	uint64 id;
	uint64 next_row;
	TimestampTz settled;
	uint64 swept_rows;
	uint32 reserved; /* zero */
	pg_crc32c checksum;
} FlakeStoreHeader;

/* Locks the page in "mode" and checks its header, whose id is 0 if the page was never written. */
extern Buffer flake_first_page_lock(Relation relation, int mode, FlakeStoreHeader *header);

/* Writes the first page of a new store into a buffer that is locked exclusively. */
extern void flake_first_page_init(Relation relation, Buffer buffer, uint64 id);

extern void flake_first_page_update(Relation relation, Buffer buffer, FlakeStoreHeader *header);

/* The id in a page that may be anything, or 0. */
extern uint64 flake_first_page_id(Page page);

extern void flake_first_page_damaged(Relation relation, const char *detail);

#endif
