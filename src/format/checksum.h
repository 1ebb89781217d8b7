/*
 * The checksum of each part of a partition.
 */
#ifndef FLAKE_CHECKSUM_H
#define FLAKE_CHECKSUM_H

#include "src/format/summary.h"

/* The header has column id 0. Block b is part FLAKE_PART_BLOCKS + b. */
#define FLAKE_PART_HEADER 0
#define FLAKE_PART_HEAD 1
#define FLAKE_PART_BLOCKS 2
#define FLAKE_PART_SEGMENTS (FLAKE_PART_BLOCKS + FLAKE_PARTITION_BLOCKS) /* of a Bloom filter */

/* The CRC-32C of the identity, "column_id" and "part", followed by the bytes. */
extern uint32 flake_checksum(const FlakeIdentity *identity, uint32 column_id, uint32 part,
							 const char *bytes, Size length);

#endif
