/*
 * Undoing zstd, gzip and deflate a step at a time, for bytes whose full length is not known.
 */
#ifndef FLAKE_TEXT_DECOMPRESSOR_H
#define FLAKE_TEXT_DECOMPRESSOR_H

#include <zstd.h>

#include "src/load/file/options.h"

typedef enum FlakePacking
{
	FLAKE_PACKED_ZSTD,
	FLAKE_PACKED_GZIP,
	FLAKE_PACKED_DEFLATE /* without a header */
} FlakePacking;

typedef struct FlakeDecompressor FlakeDecompressor;

typedef struct FlakeDecompressed
{
	bool is_within_frame;	  /* the next step goes on with it, and else starts another */
	const char *damage;		  /* in the library's words, or NULL */
	bool needs_larger_window; /* that is the damage */
} FlakeDecompressed;

/* Has this build the library? */
extern bool flake_can_decompress(FlakePacking packing);

/* What the library holds is released with the current memory context. "subject" is for errors. */
extern FlakeDecompressor *flake_decompressor_create(FlakePacking packing, const char *subject);

/* Moves both positions on, until either buffer or the frame ends. */
extern FlakeDecompressed flake_decompress(FlakeDecompressor *self, ZSTD_inBuffer *input,
										  ZSTD_outBuffer *output);

/* The limit on how far a file may expand. */
extern uint64 flake_max_compression_ratio(FlakeFileOptions options);
extern void flake_check_ratio(const char *codec, uint64 packed, uint64 unpacked, uint64 max_ratio);

#endif
