/*
 * Work that nobody asked for gives way: it is cancelled within milliseconds when another process
 * waits for a lock that it watches.
 */
#ifndef FLAKE_COURTESY_H
#define FLAKE_COURTESY_H

#include "utils/relcache.h"

typedef enum FlakeWatched
{
	FLAKE_WATCHED_DATABASE,
	FLAKE_WATCHED_TABLE,
	FLAKE_WATCHED_INDEX,
	FLAKE_WATCHED_MOVER,
	FLAKE_WATCHED_WRITE_LOCK,
	FLAKE_WATCHED_TRANSACTION,
	FLAKE_WATCHED_COUNT
} FlakeWatched;

extern void flake_courtesy_begin(void);

/* Stops watching, and releases nothing. Call it also after an error. */
extern void flake_courtesy_end(void);

/* Takes a session lock, which an abort releases, and watches it. False if that would wait. */
extern bool flake_courteous_lock(FlakeWatched what, Oid object_id);
extern void flake_courteous_unlock(FlakeWatched what);

/*
 * The same for a table's write lock. It also watches the running transaction, for which an inserter
 * of a moved row's key waits. Unlock after the commit.
 */
extern bool flake_courteous_write_lock(Oid relation_id);
extern void flake_courteous_write_unlock(void);

/* Ends the work with an error that is not logged. */
extern void flake_give_way(const char *reason) __attribute__((noreturn));

/* Was the last cancellation our own? */
extern bool flake_gave_way(void);

/* Outside of courteous work, these just open and close it for cleaning. */
extern Relation flake_courteous_index_open(Oid index_id);
extern void flake_courteous_index_close(Relation index);

#endif
