/*
 * Streams of 1 to FLAKE_BATCH_ROWS integers: the values of a block, and also the codes, lengths and
 * run ends inside other encodings.
 */
#ifndef FLAKE_INTEGERS_H
#define FLAKE_INTEGERS_H

#include "src/base/vector.h"
#include "src/format/bitpack.h"

extern FlakeBounds flake_integers_range(const int64 *values, int count);

/* The greatest number that divides the range and each value's distance from its start, or 1. */
extern uint64 flake_integers_step(const int64 *values, int count, FlakeBounds range);

/* Writes the values in the encoding that suits them, and returns their range. */
extern FlakeBounds flake_integers_encode(const int64 *values, int count, FlakeOutput *buffer);

/* Both decoders return whether the stream is constant. */
extern bool flake_integers_decode(FlakeCursor *cursor, FlakePick pick, int64 *values);

/* Takes a stream only if it is bit-packed, which needs no decoding to be read at any row. */
extern bool flake_take_packed_if(FlakeCursor *cursor, int rows, FlakePacked *packed);

/* Whatever the bytes are, the codes are below "entries". */
extern bool flake_codes_decode(FlakeCursor *cursor, FlakePick pick, uint32 entries, uint32 *codes);

/* The sizes of "count" adjacent items, given as their count + 1 offsets. */
extern void flake_offsets_encode(const uint32 *offsets, int count, FlakeOutput *buffer);

/*
 * Sets the offsets, from 0, up to the end of the last picked item. Returns the size of all items,
 * which no offset exceeds.
 */
extern uint32 flake_offsets_decode(FlakeCursor *cursor, FlakePick pick, uint32 *offsets);

#endif
