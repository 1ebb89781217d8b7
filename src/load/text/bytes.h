/*
 * The bytes of a file in their order, with gzip or zstd undone.
 */
#ifndef FLAKE_TEXT_BYTES_H
#define FLAKE_TEXT_BYTES_H

#include "src/load/file/file.h"
#include "src/load/file/options.h"

typedef struct FlakeBytes FlakeBytes;

/* What a library holds is released with the current memory context. */
extern FlakeBytes *flake_bytes_open(FlakeFile *file, FlakeFileOptions options);

extern bool flake_bytes_are_compressed(const FlakeBytes *bytes);

/* Returns fewer than "length" only at the end. */
extern Size flake_bytes_read(FlakeBytes *bytes, char *buffer, Size length);

/* Only for a file that is not compressed. */
extern void flake_bytes_set_range(FlakeBytes *bytes, uint64 start, uint64 end);

#endif
