/*
 * A log of rows, each with a tag that says who touched it. Rows arrive in any order, one at a time
 * or 64 at once, and are looked up in constant time. No row is logged twice.
 */
#ifndef FLAKE_ROWLOG_H
#define FLAKE_ROWLOG_H

#include "src/format/rowset.h"

typedef struct FlakeLogEntry
{
	uint64 first; /* as in a FlakeRowWord */
	uint64 bits;
	uint64 tag;
	int64 previous; /* the last earlier entry for this word, or -1 */
} FlakeLogEntry;

/* All zero is the empty log. */
typedef struct FlakeRowLog
{
	FlakeLogEntry *entries;
	int64 count;
	int64 capacity;
	struct heads_hash *heads;
} FlakeRowLog;

extern void flake_rowlog_add(FlakeRowLog *log, MemoryContext context, uint64 first, uint64 bits,
							 uint64 tag);

/* Sets "tag" if the row is in the log. */
extern bool flake_rowlog_find(const FlakeRowLog *log, uint64 row, uint64 *tag);

/* Removes the last entries while their tag is at least "tag". Cannot fail. */
extern void flake_rowlog_cut(FlakeRowLog *log, uint64 tag);

/* Keeps only entries whose tag is at least "tag", and returns the greatest of the others, or 0. */
extern uint64 flake_rowlog_prune(FlakeRowLog *log, MemoryContext context, uint64 tag);

/* The rows of some entries, in the current memory context. Reorders them. */
extern FlakeRowSet flake_log_entries_rows(FlakeLogEntry *entries, int64 count);

#endif
