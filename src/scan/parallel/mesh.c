/*
 * Queues between the processes of a query.
 */
#include "postgres.h"

#include "storage/proc.h"

#include "src/scan/parallel/mesh.h"

/* Shared memory is dear and can be scarce, so the queues are small and reused. */
#define ALL_QUEUES_BYTES ((Size) 4 * 1024 * 1024)
#define LARGEST_QUEUE_BYTES ((Size) 512 * 1024)
#define SMALLEST_QUEUE_BYTES ((Size) 8 * 1024)

typedef struct SharedMesh
{
	int planned;
	Size queue_bytes;
	char queues[FLEXIBLE_ARRAY_MEMBER];
} SharedMesh;

static Size
queue_count(int planned)
{
	return (Size) planned * (planned - 1);
}

static Size
queue_bytes(int planned, bool busy)
{
	Size share = MAXALIGN_DOWN(ALL_QUEUES_BYTES / queue_count(planned));

	return Max(Min(busy ? share : 0, LARGEST_QUEUE_BYTES), SMALLEST_QUEUE_BYTES);
}

Size
flake_mesh_size(int planned, bool busy)
{
	return offsetof(SharedMesh, queues) + queue_count(planned) * queue_bytes(planned, busy);
}

void
flake_mesh_initialize(void *space, int planned, bool busy)
{
	SharedMesh *shared = space;

	shared->planned = planned;
	shared->queue_bytes = queue_bytes(planned, busy);
	for (Size index = 0; index < queue_count(planned); index++)
		shm_mq_create(shared->queues + index * shared->queue_bytes, shared->queue_bytes);
}

/* A process's place among the others. */
static int
peer_index(int self, int other)
{
	return other - (other > self);
}

static shm_mq *
queue_between(SharedMesh *shared, int sender, int recipient)
{
	Size index = (Size) sender * (shared->planned - 1) + peer_index(sender, recipient);

	return (shm_mq *) (shared->queues + index * shared->queue_bytes);
}

FlakePeer *
flake_mesh_attach(void *space, int self, int processes, dsm_segment *segment,
				  ParallelContext *context)
{
	FlakePeer *peers = palloc0(sizeof(FlakePeer) * processes);

	for (int other = 0; other < processes; other++)
	{
		BackgroundWorkerHandle *worker;

		if (other == self)
			continue;
		worker = context ? context->worker[other - 1].bgwhandle : NULL;
		shm_mq_set_sender(queue_between(space, self, other), MyProc);
		shm_mq_set_receiver(queue_between(space, other, self), MyProc);
		peers[other].to = shm_mq_attach(queue_between(space, self, other), segment, worker);
		peers[other].from = shm_mq_attach(queue_between(space, other, self), segment, worker);
	}
	return peers;
}

void
flake_mesh_detach(FlakePeer *peers, int processes)
{
	for (FlakePeer *peer = peers; peer < peers + processes; peer++)
	{
		if (peer->to == NULL)
			continue;
		shm_mq_detach(peer->to);
		shm_mq_detach(peer->from);
		*peer = (FlakePeer){0};
	}
}
