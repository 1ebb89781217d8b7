/*
 * A queue in shared memory from each process of a query to each other. Process 0 is the leader.
 *
 * Messages come in rounds, and a sender ends each round with a mark, so a queue that is detached
 * before its mark means a lost process and never passes for the end of the data.
 */
#ifndef FLAKE_MESH_H
#define FLAKE_MESH_H

#include "access/parallel.h"

#include "src/base/vector.h"

typedef struct FlakeMesh FlakeMesh;

typedef enum FlakeDelivery
{
	FLAKE_DELIVERED,
	FLAKE_WOULD_WAIT,
	FLAKE_ROUND_ENDED, /* every other process has sent its mark */
	FLAKE_PEER_LOST
} FlakeDelivery;

/* "busy" says that much will be sent. */
extern Size flake_mesh_size(int planned, bool busy);
extern void flake_mesh_initialize(void *space, int planned, bool busy);

/* The leader passes its context, to notice workers that fail to start. */
extern FlakeMesh *flake_mesh_attach(void *space, int self, int processes, dsm_segment *segment,
									ParallelContext *context);
extern void flake_mesh_detach(FlakeMesh *mesh);

/* After FLAKE_WOULD_WAIT the same call must be repeated. An empty message is the mark. */
extern FlakeDelivery flake_mesh_send(FlakeMesh *mesh, int recipient, FlakeString message);

/* A message from any process. It lasts until the next call. */
extern FlakeDelivery flake_mesh_receive(FlakeMesh *mesh, FlakeString *message);
extern void flake_mesh_next_round(FlakeMesh *mesh);

/* Sleeps until a queue may have changed. */
extern void flake_mesh_wait(void);

#endif
