/*
 * Where an extent lies in the file, and the vectors that read it.
 */
#include "postgres.h"

#include "src/store/extent.h"

/* Where the page headers go. */
static char discarded[FLAKE_PAGE_HEADER];

/* The offset in the relation, as if its segments were one file. */
static uint64
position_offset(uint64 position)
{
	return position + (position / FLAKE_PAGE_PAYLOAD + 1) * FLAKE_PAGE_HEADER;
}

BlockNumber
flake_extent_segment(const FlakeExtent *extent)
{
	return flake_position_page(extent->position) / RELSEG_SIZE;
}

off_t
flake_extent_file_offset(const FlakeExtent *extent)
{
	return (off_t) (position_offset(extent->position) % ((uint64) RELSEG_SIZE * BLCKSZ));
}

off_t
flake_extent_file_bytes(const FlakeExtent *extent)
{
	return (off_t) (position_offset(extent->end - 1) + 1 - position_offset(extent->position));
}

uint32
flake_extent_pages(const FlakeExtent *extent)
{
	return flake_position_page(extent->end - 1) - flake_position_page(extent->position) + 1;
}

int
flake_extent_vectors(const FlakeExtent *extent, struct iovec *vectors)
{
	char *destination = extent->destination;
	int count = 0;

	for (uint64 position = extent->position; position < extent->end;)
	{
		uint32 bytes = flake_bytes_in_page(position, extent->end);

		if (count > 0)
			vectors[count++] = (struct iovec){discarded, sizeof(discarded)};
		vectors[count++] = (struct iovec){destination, bytes};
		destination += bytes;
		position += bytes;
	}
	return count;
}

void
flake_extent_advance(FlakeExtent *extent, uint64 file_bytes)
{
	uint64 offset = position_offset(extent->position) + file_bytes;
	uint64 position = offset / BLCKSZ * FLAKE_PAGE_PAYLOAD +
					  Max(offset % BLCKSZ, FLAKE_PAGE_HEADER) - FLAKE_PAGE_HEADER;

	extent->destination += position - extent->position;
	extent->position = position;
}
