/*
 * Writing and reading Bloom filters. docs/format.md gives their layout.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "src/format/bloom.h"
#include "src/format/checksum.h"

#define SLOT_BITS 9
#define SLOTS (1 << SLOT_BITS)
#define SLOTS_PER_VALUE 7

static inline uint32
slot_bytes(uint32 rows)
{
	return (flake_blocks_of(rows) + 7) / 8;
}

static inline Size
slot_of(uint64 hash, int index)
{
	return hash * FLAKE_HASH_FIRST >> (64 - SLOT_BITS * (index + 1)) & (SLOTS - 1);
}

Size
flake_bloom_segment_bytes(uint32 rows)
{
	return (Size) SLOTS * slot_bytes(rows) + sizeof(uint32);
}

static uint32
segment_checksum(const FlakeIdentity *identity, uint32 column_id, uint32 rows, uint32 number,
				 const char *segment)
{
	return flake_checksum(identity, column_id, FLAKE_PART_SEGMENTS + number, segment,
						  (Size) SLOTS * slot_bytes(rows));
}

void
flake_bloom_write(const FlakeIdentity *identity, uint32 column_id, uint32 segments,
				  const uint64 *hashes, const bool *nulls, uint32 rows, FlakeOutput *buffer)
{
	Size width = slot_bytes(rows);
	Size size = flake_bloom_segment_bytes(rows);
	uint8 *filter = memset(flake_put_space(buffer, size * segments), 0, size * segments);

	CHECK_FOR_INTERRUPTS();
	for (uint32 row = 0; row < rows; row++)
	{
		uint32 block = row / FLAKE_BATCH_ROWS;
		uint64 hash;
		uint8 *bytes;

		if (nulls != NULL && nulls[row])
			continue;
		hash = hashes[row];
		bytes = filter + size * flake_bloom_segment(hash, segments) + block / 8;
#pragma GCC unroll 7
		for (int index = 0; index < SLOTS_PER_VALUE; index++)
			bytes[slot_of(hash, index) * width] |= 1 << block % 8;
	}
	for (uint32 number = 0; number < segments; number++)
	{
		char *segment = (char *) filter + size * number;
		uint32 checksum = segment_checksum(identity, column_id, rows, number, segment);

		memcpy(segment + size - sizeof(checksum), &checksum, sizeof(checksum));
	}
}

void
flake_bloom_check(const FlakeIdentity *identity, uint32 column_id, uint32 rows, uint32 number,
				  const char *segment)
{
	if (flake_load32(segment + flake_bloom_segment_bytes(rows) - sizeof(uint32)) !=
		segment_checksum(identity, column_id, rows, number, segment))
		flake_damaged(identity,
					  psprintf("a wrong checksum in the Bloom filter of column %u", column_id));
}

uint64
flake_bloom_blocks(const char *segment, uint32 rows, uint64 hash)
{
	uint64 blocks = PG_UINT64_MAX >> (FLAKE_PARTITION_BLOCKS - flake_blocks_of(rows));

	for (int index = 0; index < SLOTS_PER_VALUE; index++)
		blocks &= flake_load64(segment + slot_of(hash, index) * slot_bytes(rows));
	return blocks;
}
