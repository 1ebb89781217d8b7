/*
 * The processes that run the stages below one Gather. The leader is in parallel mode throughout.
 */
#ifndef FLAKE_TEAM_H
#define FLAKE_TEAM_H

#include <setjmp.h>

#include "executor/instrument.h"
#include "port/atomics.h"

#include "src/scan/operator/stage.h"
#include "src/scan/parallel/mesh.h"

/* In the table of contents. */
#define FLAKE_KEY_SHARED 1
#define FLAKE_KEY_PLAN 2
#define FLAKE_KEY_QUERY_TEXT 3
#define FLAKE_KEY_MESH 4
#define FLAKE_KEY_COUNTERS 5
#define FLAKE_KEY_SCANS 6

/* Written by a worker before it exits, like its counters. */
typedef struct FlakeWorkerUsage
{
	BufferUsage buffers;
	WalUsage wal;
} FlakeWorkerUsage;

typedef struct FlakeShared
{
	Size memory; /* for all processes together */
	bool timed;
	pg_atomic_uint32 processes; /* 0 until the leader knows how many workers it got */
	FlakeWorkerUsage usage[FLEXIBLE_ARRAY_MEMBER];
} FlakeShared;

struct FlakeTeam
{
	int self;
	int processes;
	FlakePeer *peers;
	List *stages; /* by their numbers; the first is the Gather */
	MemoryContext context;

	/* For channel.c. */
	List **channels; /* by stage */
	int *channels_made;
	FlakeAccount filed; /* messages that came before they were wanted */

	ParallelContext *parallel; /* the leader's */
	Size memory_given;		   /* what the leader's budget has lent to workers */
	sigjmp_buf *quit;		   /* a worker's way out once a process is lost */
};

/* The stages that a team would run: the Gather and those below, down to each Leader. */
extern List *flake_team_stages(FlakeStage *gather);

/* Makes the process a member, in the current memory context. */
extern FlakeTeam *flake_team_join(List *stages, int self, int processes, FlakePeer *peers);

/* The stages are prepared. NULL if there is no worker to be had. */
extern FlakeTeam *flake_team_launch(List *stages, int workers);

/* Stops the workers if they are not done, and adds their counters to the stages'. */
extern void flake_team_finish(FlakeTeam *team);

/* The leader raises the lost worker's error. A worker ends quietly, so as not to hide that. */
extern _Noreturn void flake_team_give_up(FlakeTeam *team);

/* Deletes the files of messages that were never read. */
extern void flake_close_channels(FlakeTeam *team);

#endif
