/*
 * A queue in shared memory from each process of a team to each other. Process 0 is the leader.
 */
#ifndef FLAKE_MESH_H
#define FLAKE_MESH_H

#include "access/parallel.h"

typedef struct FlakePeer
{
	shm_mq_handle *to;
	shm_mq_handle *from;
} FlakePeer;

/* "busy" says that much will be sent. */
extern Size flake_mesh_size(int planned, bool busy);
extern void flake_mesh_initialize(void *space, int planned, bool busy);

/*
 * The queues by process; those for "self" are NULL. The leader passes its context, to notice
 * workers that fail to start.
 */
extern FlakePeer *flake_mesh_attach(void *space, int self, int processes, dsm_segment *segment,
									ParallelContext *context);
extern void flake_mesh_detach(FlakePeer *peers, int processes);

#endif
