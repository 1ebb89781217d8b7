/*
 * The leader's hold on the workers of a COPY, and on the ring that it shares with them.
 */
#ifndef FLAKE_CREW_H
#define FLAKE_CREW_H

#include "access/parallel.h"
#include "utils/resowner.h"

#include "src/load/copy/process.h"

typedef struct FlakeCrew
{
	FlakeCopyRing *ring;
	ResourceOwner ring_owner;
	int workers; /* launched */

	/* None of these is set when the ring is in private memory. */
	dsm_segment *ring_segment;
	ParallelContext *parallel;
	FlakeCopyShared *shared;
	shm_mq_handle **queues;
} FlakeCrew;

typedef enum FlakeMail
{
	FLAKE_MAIL_PARCEL,
	FLAKE_MAIL_NONE,
	FLAKE_MAIL_WORKER_LOST
} FlakeMail;

/* Enters parallel mode. Without free workers or shared memory, the crew is the leader alone. */
extern FlakeCrew flake_crew_launch(CopyFromState state, const CopyStmt *statement, int workers,
								   Size ring_bytes);

/* Never waits. The parcel is valid until the next call for that worker. */
extern FlakeMail flake_crew_receive(FlakeCrew *crew, int worker, void **parcel, Size *length);

/* Raises the error that a lost worker has sent, or else one of its own. */
extern void flake_crew_report_loss(void);

/* Waits for the workers, adds the logs to the statement's trace, and leaves parallel mode. */
extern void flake_crew_finish(FlakeCrew *crew, const FlakeSkewLog *leader_log,
							  const char *table_name);

#endif
