/*
 * Streams of 1 to FLAKE_BATCH_ROWS doubles, passed as their bits so that every NaN is kept.
 */
#ifndef FLAKE_FLOATS_H
#define FLAKE_FLOATS_H

#include "src/format/stream.h"

/* "is_float4" says that the values were widened from float4. */
extern void flake_floats_encode(const int64 *bits, int count, bool is_float4, FlakeOutput *buffer);

/* Returns whether the stream is constant. */
extern bool flake_floats_decode(FlakeCursor *cursor, FlakePick pick, int64 *bits);

#endif
