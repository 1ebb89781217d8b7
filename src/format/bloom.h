/*
 * A column's Bloom filter, which tells in which blocks of a partition a value may be.
 *
 * Each block has a filter of its own, and they are interleaved: a slot holds one bit for each
 * block. All slots of a value lie in one segment, so a lookup is one small read.
 */
#ifndef FLAKE_BLOOM_H
#define FLAKE_BLOOM_H

#include "src/format/sketch.h"

/* A column with a longer value has no filter. */
#define FLAKE_BLOOM_VALUE_BYTES 64

/* Looking up more values would leave few blocks out. */
#define FLAKE_MOST_LOOKUPS 128

/* An integer's hash is flake_sketch_hash_int(). Blanks are left out for the sake of char(n). */
static inline uint64
flake_bloom_hash_bytes(FlakeString string)
{
	return flake_sketch_hash_bytes(flake_string_unpadded(string));
}

static inline uint32
flake_bloom_segment(uint64 hash, uint32 segments)
{
	return (uint32) ((hash >> 32) * segments >> 32);
}

/* With its checksum. */
extern Size flake_bloom_segment_bytes(uint32 rows);

/* Appends the filter for a hash of each row. "nulls" may be NULL. */
extern void flake_bloom_write(const FlakeIdentity *identity, uint32 column_id, uint32 segments,
							  const uint64 *hashes, const bool *nulls, uint32 rows,
							  FlakeOutput *buffer);

/* Raises ERRCODE_DATA_CORRUPTED unless the segment with this number has the right checksum. */
extern void flake_bloom_check(const FlakeIdentity *identity, uint32 column_id, uint32 rows,
							  uint32 number, const char *segment);

/* The blocks that may have a value, a bit each. "segment" is the hash's, and has padding. */
extern uint64 flake_bloom_blocks(const char *segment, uint32 rows, uint64 hash);

#endif
