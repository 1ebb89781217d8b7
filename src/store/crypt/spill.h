/*
 * Temporary files. They are sealed under a key that is lost when the server stops. Any value may
 * stem from an encrypted table, so that goes for all of them once a root key's command is set.
 */
#ifndef FLAKE_SPILL_H
#define FLAKE_SPILL_H

#include "storage/buffile.h"

#include "src/store/overflow/temp_file.h"

/* What sealing adds. */
#define FLAKE_SPILL_BYTES 40

/* Sealed bytes open only at the place that they were sealed for. */
typedef struct FlakeSpillPlace
{
	uint64 file; /* from flake_spill_id() */
	uint64 message;
	uint64 offset;
} FlakeSpillPlace;

/* Names a new temporary file, for all processes. 0 means that it is to be plain. */
extern uint64 flake_spill_id(void);

/* From now on, this process seals them whatever the settings. */
extern void flake_seal_all_spills(void);

/* "length" is that of the plain bytes. Opening altered ones raises an error. */
extern void flake_seal_spill(FlakeSpillPlace place, const void *plain, Size length, void *sealed);
extern void flake_open_spill(FlakeSpillPlace place, const void *sealed, Size length, void *plain);

/*
 * A message of any length, at the file's position; plain if "id" is 0. It can be read only whole.
 * Reading returns false if the file is too short.
 */
extern void flake_write_spill(BufFile *file, uint64 id, uint64 message, const void *bytes,
							  Size length);
extern bool flake_read_spill(BufFile *file, uint64 id, uint64 message, void *bytes, Size length);

/* The same in a file of one process, which can overflow to a stage. Reading moves the offset on. */
extern void flake_append_spill(FlakeTempFile *file, uint64 id, uint64 message, const void *bytes,
							   Size length);
extern void flake_read_spill_at(FlakeTempFile *file, uint64 *offset, uint64 id, uint64 message,
								void *bytes, Size length);

#endif
