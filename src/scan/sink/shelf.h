/*
 * Where the leader leaves runs of rows for whichever process is free. Each place on the shelf is a
 * temporary file that is used again and again, so it stays in the page cache. A run can take tens
 * of megabytes, which shared memory may not have, and a queue would make both sides wait.
 */
#ifndef FLAKE_SHELF_H
#define FLAKE_SHELF_H

#include "storage/dsm.h"

#include "src/base/vector.h"

typedef struct FlakeShelf FlakeShelf;

/* A run ends once it has this many. */
#define FLAKE_MOST_RUN_BYTES ((Size) 32 * 1024 * 1024)

/* How many runs temp_file_limit leaves room for. */
extern int flake_shelf_most_places(void);

/* In the current memory context. The leader must close it last. */
extern FlakeShelf *flake_shelf_create(int places);
extern dsm_handle flake_shelf_handle(const FlakeShelf *shelf);
extern FlakeShelf *flake_shelf_attach(dsm_handle handle);
extern void flake_shelf_close(FlakeShelf *shelf);

/* The runs that nobody has taken. */
extern int flake_shelf_backlog(const FlakeShelf *shelf);

/* The leader: starts a run if a place is free, adds messages to it, and offers it. */
extern bool flake_shelf_begin(FlakeShelf *shelf, int64 run);
extern void flake_shelf_write(FlakeShelf *shelf, FlakeString message);
extern Size flake_shelf_written(const FlakeShelf *shelf);
extern void flake_shelf_offer(FlakeShelf *shelf);

/* Takes the earliest run on offer and returns its number, or -1. */
extern int64 flake_shelf_take(FlakeShelf *shelf);

/* The next message of the run that was taken, in "arena". False if there is none. */
extern bool flake_shelf_read(FlakeShelf *shelf, FlakeArena *arena, FlakeString *message);

/* No more runs will be offered. Any process may say so, to tell the leader. */
extern void flake_shelf_end(FlakeShelf *shelf);
extern bool flake_shelf_has_ended(const FlakeShelf *shelf);

#endif
