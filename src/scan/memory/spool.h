/*
 * Rows on a tape. Small appends are joined, so that they come back in batches of a good size.
 */
#ifndef FLAKE_SPOOL_H
#define FLAKE_SPOOL_H

#include "src/scan/memory/tape.h"

typedef struct FlakeSpool FlakeSpool;
typedef struct FlakeSpoolReader FlakeSpoolReader;

/* As flake_tape_create(). With a limit of 0 it holds about 64 kB. There may be no columns. */
extern FlakeSpool *flake_spool_create(FlakeAccount *account, const FlakeType *types,
									  int column_count, Size memory_limit);

/* Copies the rows at "positions". */
extern void flake_spool_append(FlakeSpool *spool, const FlakeVector *columns,
							   const FlakePosition *positions, int count);

/* Writes out what waits to be joined, and frees the buffer for it. */
extern void flake_spool_flush(FlakeSpool *spool);

extern uint64 flake_spool_rows(const FlakeSpool *spool);
extern Size flake_spool_memory(const FlakeSpool *spool);

/* Flushes, and starts at the first row. There can be several readers at once. */
extern FlakeSpoolReader *flake_spool_read(FlakeSpool *spool);

/* The number of rows, at most flake_batch_rows, or 0 at the end. They last until the next call. */
extern int flake_spool_next(FlakeSpoolReader *reader, const FlakeVector **columns);

extern void flake_spool_end_reading(FlakeSpoolReader *reader);

/* With its readers and its file. */
extern void flake_spool_free(FlakeSpool *spool);

#endif
