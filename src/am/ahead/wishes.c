/*
 * Only a chunk's head tells where its blocks are, and waiting for it would cost a round trip. So
 * blocks are taken to be of one size, give or take one. A wrong guess costs just that round trip.
 */
#include "postgres.h"

#include "port/pg_bitutils.h"

#include "src/am/ahead/wishes.h"
#include "src/am/reader.h"
#include "src/am/table.h"
#include "src/format/bloom.h"
#include "src/store/cache/piece.h"
#include "src/store/crypt/partition.h"

/* Fetching this many more bytes costs about as much as another request. */
#define CHEAP_BYTES (256 * 1024)

FlakeWishes
flake_wishes(const FlakePartition *partition)
{
	return (FlakeWishes){partition, palloc0(flake_sector_count(&partition->ref.location))};
}

static void
wish_range(FlakeWishes *wishes, uint64 offset, uint64 bytes)
{
	const FlakeLocation *location = &wishes->partition->ref.location;
	uint64 end = offset + bytes;
	FlakeSectors sectors;

	if (location->seal.key_id != 0)
	{
		offset = offset / FLAKE_SEGMENT_BYTES * FLAKE_SEALED_SEGMENT_BYTES;
		end = (end + FLAKE_SEGMENT_BYTES - 1) / FLAKE_SEGMENT_BYTES * FLAKE_SEALED_SEGMENT_BYTES;
	}
	end = Min(end, location->bytes);
	if (offset >= end)
		return;
	sectors = flake_sectors_of(offset, end - offset);
	memset(wishes->sectors + sectors.first, true, sectors.end - sectors.first);
}

void
flake_wish_header(FlakeWishes *wishes)
{
	wish_range(wishes, 0, wishes->partition->ref.header_bytes);
}

static void
wish_blocks(FlakeWishes *wishes, const FlakeChunkInfo *info, uint64 blocks)
{
	int count = flake_blocks_of(wishes->partition->ref.rows);
	uint64 bytes = info->bytes - info->head_bytes;
	uint64 near =
		(blocks | blocks << 1 | blocks >> 1) & flake_all_blocks(wishes->partition->ref.rows);

	if (bytes / count * (count - pg_popcount64(near)) <= Max(CHEAP_BYTES, info->bytes / 4))
		near = flake_all_blocks(wishes->partition->ref.rows);
	for (; near != 0; near &= near - 1)
	{
		uint64 block = pg_rightmost_one_pos64(near);
		uint64 start = bytes * block / count;

		wish_range(wishes, info->offset + info->head_bytes + start,
				   bytes * (block + 1) / count - start);
	}
}

/* The header comes along, for the workers and index scans of later queries. */
void
flake_wish_chunk(FlakeWishes *wishes, int chunk, uint64 blocks)
{
	FlakeChunkInfo info;

	if (chunk < 0)
		return;
	flake_summary_chunk(wishes->partition->summary, chunk, &info);
	flake_wish_header(wishes);
	wish_range(wishes, info.offset, info.head_bytes);
	if (blocks != 0)
		wish_blocks(wishes, &info, blocks);
}

/* The format bounds the depth of a tree. Converted strings are no part of the documents. */
void
flake_wish_node(FlakeWishes *wishes, const FlakePathTree *tree, const FlakePathNode *node,
				uint64 blocks)
{
	for (FlakePart part = 0; part < FLAKE_PARTS; part++)
		if (part != FLAKE_PART_CONVERTED)
			flake_wish_chunk(wishes, node->chunks[part], blocks);
	for (int child = 0; child < node->child_count; child++)
		flake_wish_node(wishes, tree, &tree->nodes[node->first_child + child], blocks);
}

void
flake_wish_attribute(FlakeWishes *wishes, AttrNumber attribute, uint64 blocks)
{
	const FlakeSummary *summary = wishes->partition->summary;
	int chunk = flake_summary_find(summary, flake_column_id(attribute));
	const FlakePathTree *tree = flake_summary_tree(summary, chunk);

	flake_wish_chunk(wishes, chunk, blocks);
	if (tree != NULL && blocks != 0)
		flake_wish_node(wishes, tree, tree->nodes, blocks);
}

void
flake_wish_bloom(FlakeWishes *wishes, int chunk, const uint64 *hashes, int count)
{
	Size bytes = flake_bloom_segment_bytes(wishes->partition->ref.rows);
	FlakeChunkInfo info = {0};

	if (chunk >= 0)
		flake_summary_chunk(wishes->partition->summary, chunk, &info);
	for (int index = 0; info.bloom_segments > 0 && index < count; index++)
		wish_range(wishes,
				   info.bloom_offset +
					   bytes * flake_bloom_segment(hashes[index], info.bloom_segments),
				   bytes);
}
