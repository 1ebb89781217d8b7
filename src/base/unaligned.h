/*
 * Loads from any address.
 */
#ifndef FLAKE_UNALIGNED_H
#define FLAKE_UNALIGNED_H

static inline uint64
flake_load64(const char *bytes)
{
	uint64 value;

	memcpy(&value, bytes, sizeof(value));
	return value;
}

static inline uint32
flake_load32(const char *bytes)
{
	uint32 value;

	memcpy(&value, bytes, sizeof(value));
	return value;
}

static inline uint16
flake_load16(const char *bytes)
{
	uint16 value;

	memcpy(&value, bytes, sizeof(value));
	return value;
}

/* The first "length" bytes, at most 8, and zeros above them. Reads 8. */
static inline uint64
flake_load_short(const char *bytes, uint32 length)
{
	return flake_load64(bytes) & ~(PG_UINT64_MAX << 4 * length << 4 * length);
}

#endif
