/*
 * zstd in frames of a fixed size, so that reading one value inflates little else.
 */
#ifndef FLAKE_FRAMES_H
#define FLAKE_FRAMES_H

#include "src/format/stream.h"

#define FLAKE_FRAME_BYTES 65536

/* Reads the frames of one stream, in ascending order. */
typedef struct FlakeFrameReader
{
	FlakeCursor *cursor;
	uint32 total; /* bytes in all frames, inflated */
	uint32 done;  /* those of them that were inflated or skipped */
} FlakeFrameReader;

extern void flake_frames_encode(FlakeString bytes, FlakeOutput *buffer);

/* The size of one frame of at most FLAKE_FRAME_BYTES bytes. */
extern Size flake_frame_size(FlakeString bytes, FlakeArena *arena);

/* Skips the frames that end at or before "offset". */
extern void flake_frames_skip(FlakeFrameReader *reader, uint32 offset);

/* Inflates the next frames to "to", until "offset" is done. */
extern void flake_frames_inflate(FlakeFrameReader *reader, uint32 offset, char *to);

#endif
