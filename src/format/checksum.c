/*
 * The checksum of each part of a partition.
 *
 * Every scan checks every byte that it reads, and one chain of CRC instructions is slower than the
 * decoders. So long inputs also use the carry-less multiplier, which works at the same time. Each
 * stride starts with some words whose CRC, taken from zero, is added to the bytes after them; that
 * leaves the whole's CRC as it was. Those bytes go into four accumulators, which a multiplication
 * moves forward by one stride.
 */
#include "postgres.h"

#include "port/pg_crc32c.h"

#include "src/base/cpu.h"
#include "src/format/checksum.h"
#include "src/format/stream.h"

#ifdef FLAKE_HAVE_AVX2
#include <immintrin.h>

#define CRC_WORDS 5
#define ACCUMULATORS 4
#define STRIDE (CRC_WORDS * 8 + ACCUMULATORS * 16)

/* x^(8 * STRIDE + 31) and x^(8 * STRIDE - 33) modulo the CRC's polynomial, bit-reversed. */
#define ADVANCE_LOW 0x47DB8317
#define ADVANCE_HIGH 0xC49F4F67

static __attribute__((target("avx2,pclmul"))) pg_crc32c
add_strides(pg_crc32c crc, const char *bytes, Size strides)
{
	const __m128i advance = _mm_set_epi64x(ADVANCE_HIGH, ADVANCE_LOW);
	__m128i sums[ACCUMULATORS] = {0};
	uint64 state = crc;

	for (; strides > 0; strides--, state = 0)
	{
		for (int word = 0; word < CRC_WORDS; word++, bytes += 8)
			state = _mm_crc32_u64(state, flake_load64(bytes));
		for (int sum = 0; sum < ACCUMULATORS; sum++, bytes += 16)
			sums[sum] = _mm_clmulepi64_si128(sums[sum], advance, 0x00) ^
						_mm_clmulepi64_si128(sums[sum], advance, 0x11) ^
						_mm_loadu_si128((const __m128i *) bytes);
		sums[0] ^= _mm_cvtsi64_si128((int64) state);
	}
	for (int sum = 0; sum < ACCUMULATORS; sum++)
		state = _mm_crc32_u64(_mm_crc32_u64(state, sums[sum][0]), sums[sum][1]);
	return (pg_crc32c) state;
}
#endif

uint32
flake_checksum(const FlakeIdentity *identity, uint32 column_id, uint32 part, const char *bytes,
			   Size length)
{
	uint64 seed[] = {identity->store_id, identity->partition_id, column_id | (uint64) part << 32};
	Size done = 0;
	pg_crc32c crc;

	INIT_CRC32C(crc);
	COMP_CRC32C(crc, seed, sizeof(seed));
#ifdef FLAKE_HAVE_AVX2
	if (flake_use_avx2 && length >= 2 * STRIDE && __builtin_cpu_supports("pclmul"))
	{
		crc = add_strides(crc, bytes, length / STRIDE);
		done = length / STRIDE * STRIDE;
	}
#endif
	COMP_CRC32C(crc, bytes + done, length - done);
	FIN_CRC32C(crc);
	return crc;
}
