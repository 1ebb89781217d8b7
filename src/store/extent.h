/*
 * An extent: payload bytes that one vectored read takes from a store's file, without the page
 * headers between them. A "position" counts payload bytes from the start of the store.
 */
#ifndef FLAKE_EXTENT_H
#define FLAKE_EXTENT_H

#include "lib/ilist.h"

#include "src/store/page.h"
#include "src/store/ring.h"

/* An extent takes two vectors a page, and Linux allows 1,024. */
#define FLAKE_EXTENT_PAGES 128
#define FLAKE_EXTENT_VECTORS (2 * FLAKE_EXTENT_PAGES)

/* What remains to be read of adjacent pages in one segment file. */
typedef struct FlakeExtent
{
	dlist_node node;
	uint64 position;
	uint64 end;
	char *destination;
	struct iovec *vectors; /* for the ring */
	FlakeRingRead read;
} FlakeExtent;

static inline BlockNumber
flake_position_page(uint64 position)
{
	return (BlockNumber) (position / FLAKE_PAGE_PAYLOAD);
}

/* The bytes from "position" up to "end" or the end of its page. */
static inline uint32
flake_bytes_in_page(uint64 position, uint64 end)
{
	return (uint32) Min(end - position, FLAKE_PAGE_PAYLOAD - position % FLAKE_PAGE_PAYLOAD);
}

extern BlockNumber flake_extent_segment(const FlakeExtent *extent);
extern uint32 flake_extent_pages(const FlakeExtent *extent);

/* Its range in the segment file, page headers included. */
extern off_t flake_extent_file_offset(const FlakeExtent *extent);
extern off_t flake_extent_file_bytes(const FlakeExtent *extent);

/* Fills in the vectors that read it, at most two a page, and returns their number. */
extern int flake_extent_vectors(const FlakeExtent *extent, struct iovec *vectors);

/* Takes off what a read of "file_bytes" has brought, which may end inside a page header. */
extern void flake_extent_advance(FlakeExtent *extent, uint64 file_bytes);

#endif
