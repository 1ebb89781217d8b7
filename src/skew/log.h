/*
 * What one process did in a team: when it was idle, how its edges changed state, and which slices
 * it gave and took. A log holds no pointer, so a worker can keep its own in shared memory.
 */
#ifndef FLAKE_SKEW_LOG_H
#define FLAKE_SKEW_LOG_H

#include "src/skew/state.h"

typedef enum FlakeSkewEntryKind
{
	FLAKE_SKEW_IDLE,
	FLAKE_SKEW_TRANSITION,
	FLAKE_SKEW_GAVE,
	FLAKE_SKEW_TOOK
} FlakeSkewEntryKind;

/* Times are those of flake_now(). */
typedef struct FlakeSkewEntry
{
	uint64 time;
	uint64 amount; /* nanoseconds of idleness, or rows */
	int16 edge;	   /* from 0 in its team; not for idleness */
	int16 giver;   /* of a slice that was taken */
	uint8 kind;
	uint8 from; /* these three describe a transition */
	uint8 to;
	uint8 event;
} FlakeSkewEntry;

#define FLAKE_SKEW_LOG_ENTRIES 256

typedef struct FlakeSkewLog
{
	uint64 started; /* 0 if the process never did */
	uint64 ended;
	uint64 idle_nanoseconds; /* all of them, also those without an entry */
	uint64 entries_left_out;
	bool lacks_transitions; /* some of those were */
	int count;
	FlakeSkewEntry entries[FLAKE_SKEW_LOG_ENTRIES]; /* in the order of their times */
} FlakeSkewLog;

extern void flake_skew_log_start(FlakeSkewLog *log);
extern void flake_skew_log_end(FlakeSkewLog *log);

/* The process has been idle from "since" until now. */
extern void flake_skew_log_idle(FlakeSkewLog *log, uint64 since);

extern void flake_skew_log_gave(FlakeSkewLog *log, int edge, uint64 rows);
extern void flake_skew_log_took(FlakeSkewLog *log, int edge, uint64 rows, int giver);

/* Steps the machine and logs its transition. Returns whether there was one. */
extern bool flake_skew_log_step(FlakeSkewLog *log, int edge, FlakeEdgeMachine *machine,
								FlakeEdgeEvent event);

#endif
