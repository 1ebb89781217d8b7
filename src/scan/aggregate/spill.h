/*
 * Groups that did not fit in memory, in temporary files by partition of their hash.
 */
#ifndef FLAKE_SPILL_H
#define FLAKE_SPILL_H

#include "storage/buffile.h"

#include "src/base/vector.h"

#define FLAKE_HASH_PARTITION_BITS 6
#define FLAKE_HASH_PARTITIONS (1 << FLAKE_HASH_PARTITION_BITS)

typedef struct FlakeSpill
{
	/* A partition that is still too large is split again by the next bits, at the next level. */
	int level;
	BufFile *files[FLAKE_HASH_PARTITIONS]; /* being written, or NULL */
	bool has_files;

	List *waiting; /* finished files, the last of which is read first */
	BufFile *reading;
	MemoryContext context;
} FlakeSpill;

static inline int
flake_hash_partition(uint64 hash, int level)
{
	return (int) (hash >> (level * FLAKE_HASH_PARTITION_BITS)) & (FLAKE_HASH_PARTITIONS - 1);
}

extern void flake_spill_write(FlakeSpill *spill, int partition, FlakeString message);

/* Takes a partition out of those being written, to be read. False if it has no file. */
extern bool flake_spill_take(FlakeSpill *spill, int partition);

/* Finishes the files being written, and starts reading a waiting one. False if there is none. */
extern bool flake_spill_take_next(FlakeSpill *spill);

/* The next message of the file being read. False at its end, where the file is deleted. */
extern bool flake_spill_read(FlakeSpill *spill, FlakeArena *arena, FlakeString *message);

/* Deletes all files. */
extern void flake_spill_reset(FlakeSpill *spill);

#endif
