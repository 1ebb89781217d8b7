/*
 * The interface of an encoding of integers.
 */
#ifndef FLAKE_INT_CODEC_H
#define FLAKE_INT_CODEC_H

#include "src/format/integers.h"

/* The encodings that a stream may have. Each nested stream allows fewer, which bounds recursion. */
#define FLAKE_FLAT_ENCODINGS                                                                       \
	(FLAKE_ENCODING_BIT(FLAKE_ENCODING_CONSTANT) | FLAKE_ENCODING_BIT(FLAKE_ENCODING_PACKED) |     \
	 FLAKE_ENCODING_BIT(FLAKE_ENCODING_PLAIN))
#define FLAKE_DELTA_ENCODINGS (FLAKE_FLAT_ENCODINGS | FLAKE_ENCODING_BIT(FLAKE_ENCODING_PATCHED))
#define FLAKE_RUN_ENCODINGS (FLAKE_DELTA_ENCODINGS | FLAKE_ENCODING_BIT(FLAKE_ENCODING_DELTA))
#define FLAKE_ALL_ENCODINGS                                                                        \
	(FLAKE_RUN_ENCODINGS | FLAKE_ENCODING_BIT(FLAKE_ENCODING_RUN_ENDS) |                           \
	 FLAKE_ENCODING_BIT(FLAKE_ENCODING_RUN_MARKS))

/* For estimates of cost. */
#define FLAKE_UNSUITED PG_INT32_MAX
#define FLAKE_NESTED_STREAM_BITS 48
#define FLAKE_ROW_BITS 11

/* Spreads a sample over "rows" by multiples of the golden ratio, which no periodic data follows. */
static inline int
flake_sample_row(uint32 index, int rows)
{
	return (int) ((uint64) (index * 0x9E3779B9U) * rows >> 32);
}

typedef struct FlakeIntFacts
{
	const int64 *values;
	int count;
	int runs;
	FlakeBounds range;
	uint64 step;	 /* divides the difference of any two values */
	int width;		 /* of the range, in steps */
	int delta_width; /* of the range of the differences between neighbours, in steps */
} FlakeIntFacts;

typedef struct FlakeIntCodec
{
	/* Bits, with a surcharge for slow decoding, or FLAKE_UNSUITED. */
	int (*cost)(const FlakeIntFacts *facts);

	/* Both deal with the bytes after the one that names the encoding. */
	void (*encode)(const FlakeIntFacts *facts, FlakeOutput *buffer);
	void (*decode)(FlakeCursor *cursor, FlakePick pick, int64 *values);
} FlakeIntCodec;

extern const FlakeIntCodec flake_run_ends_codec;
extern const FlakeIntCodec flake_run_marks_codec;
extern const FlakeIntCodec flake_patched_codec;

/* As flake_integers_encode() and flake_integers_decode(), with only the "allowed" encodings. */
extern FlakeBounds flake_int_stream_encode(const int64 *values, int count, uint32 allowed,
										   FlakeOutput *buffer);
extern bool flake_int_stream_decode(FlakeCursor *cursor, FlakePick pick, uint32 allowed,
									int64 *values);

/* What the differences between neighbours would cost in the patched encoding. */
extern int flake_patched_deltas_cost(const FlakeIntFacts *facts);

/* A list of the ascending "rows" of "values" that a stream has got wrong, and its use. */
extern void flake_exceptions_encode(const int64 *values, const int64 *rows, int count,
									FlakeOutput *buffer);
extern void flake_exceptions_apply(FlakeCursor *cursor, FlakePick pick, int64 *values);

#endif
