/*
 * Bit packing: unsigned numbers of one width, one after the other, least significant bit first.
 */
#ifndef FLAKE_BITPACK_H
#define FLAKE_BITPACK_H

#include "src/format/stream.h"

/* At any bit offset, a number of this width lies within 8 bytes, and a narrow one within 4. */
#define FLAKE_MAX_PACKED_WIDTH 56
#define FLAKE_MAX_NARROW_WIDTH 24

/* Each value is base + number * step, modulo 2^64. */
typedef struct FlakePacked
{
	const char *bits;
	int width;
	uint64 base;
	uint64 step;
} FlakePacked;

/* Writes numbers to space that is followed by 8 writable bytes. */
typedef struct FlakeBitWriter
{
	char *next;
	uint64 pending;
	uint32 pending_bits;
} FlakeBitWriter;

static inline int
flake_bit_width(uint64 value)
{
	return value == 0 ? 0 : 64 - __builtin_clzll(value);
}

static inline Size
flake_packed_bytes(Size count, int width)
{
	return (count * width + 7) / 8;
}

static inline FlakeBitWriter
flake_put_bits(FlakeOutput *buffer, Size count, int width)
{
	return (FlakeBitWriter){.next = flake_put_space(buffer, flake_packed_bytes(count, width))};
}

static inline void
flake_write_bits(FlakeBitWriter *writer, uint64 number, int width)
{
	uint64 pending = writer->pending | number << writer->pending_bits;
	uint32 bits = writer->pending_bits + width;

	memcpy(writer->next, &pending, sizeof(pending));
	writer->next += bits / 8;
	writer->pending = pending >> (bits & ~7);
	writer->pending_bits = bits & 7;
}

static inline uint64
flake_read_bits(const char *bits, int width, Size index)
{
	Size first = index * width;

	return (flake_load64(bits + first / 8) >> (first % 8)) & ((UINT64CONST(1) << width) - 1);
}

extern void flake_unpack(FlakePacked packed, FlakePick pick, int64 *values);

/* For a step of 1 and a narrow width. Values above "limit" are replaced by it. */
extern void flake_unpack_codes(FlakePacked packed, FlakePick pick, uint32 limit, uint32 *codes);

/* For a width of 1. */
extern void flake_unpack_flags(const char *bits, FlakePick pick, bool *flags);

/* Copies the picked ones of "all", whose positions are not NULL. */
extern void flake_pick_values(const int64 *all, FlakePick pick, int64 *values);

#endif
