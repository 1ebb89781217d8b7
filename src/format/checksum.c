/*
 * The checksum of each part of a partition.
 */
#include "postgres.h"

#include "port/pg_crc32c.h"

#include "src/format/checksum.h"

uint32
flake_checksum(const FlakeIdentity *identity, uint32 column_id, uint32 part, const char *bytes,
			   Size length)
{
	uint64 seed[] = {identity->store_id, identity->partition_id, column_id | (uint64) part << 32};
	pg_crc32c crc;

	INIT_CRC32C(crc);
	COMP_CRC32C(crc, seed, sizeof(seed));
	COMP_CRC32C(crc, bytes, length);
	FIN_CRC32C(crc);
	return crc;
}
