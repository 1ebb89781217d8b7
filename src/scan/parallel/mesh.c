/*
 * Queues between the processes of a query.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "pgstat.h"
#include "storage/latch.h"
#include "storage/proc.h"

#include "src/scan/parallel/mesh.h"

/* Shared memory is dear and can be scarce, so the queues are small and reused. */
#define ALL_QUEUES_BYTES ((Size) 4 * 1024 * 1024)
#define LARGEST_QUEUE_BYTES ((Size) 256 * 1024)
#define SMALLEST_QUEUE_BYTES ((Size) 8 * 1024)

typedef struct SharedMesh
{
	int planned;
	Size queue_bytes;
	char queues[FLEXIBLE_ARRAY_MEMBER];
} SharedMesh;

typedef struct Peer
{
	shm_mq_handle *to;
	shm_mq_handle *from;
	bool has_ended;
} Peer;

struct FlakeMesh
{
	int peer_count;
	int self;
	int next_peer;
	Peer peers[FLEXIBLE_ARRAY_MEMBER];
};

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

FlakeMesh *
flake_mesh_attach(void *space, int self, int processes, dsm_segment *segment,
				  ParallelContext *context)
{
	FlakeMesh *mesh = palloc0(offsetof(FlakeMesh, peers) + sizeof(Peer) * processes);

	mesh->self = self;
	mesh->peer_count = processes - 1;
	for (int other = 0; other < processes; other++)
	{
		Peer *peer = &mesh->peers[peer_index(self, other)];
		BackgroundWorkerHandle *worker;

		if (other == self)
			continue;
		worker = context ? context->worker[other - 1].bgwhandle : NULL;
		shm_mq_set_sender(queue_between(space, self, other), MyProc);
		shm_mq_set_receiver(queue_between(space, other, self), MyProc);
		peer->to = shm_mq_attach(queue_between(space, self, other), segment, worker);
		peer->from = shm_mq_attach(queue_between(space, other, self), segment, worker);
	}
	return mesh;
}

void
flake_mesh_detach(FlakeMesh *mesh)
{
	for (Peer *peer = mesh->peers; peer < mesh->peers + mesh->peer_count; peer++)
	{
		shm_mq_detach(peer->to);
		shm_mq_detach(peer->from);
	}
	mesh->peer_count = 0;
}

static FlakeDelivery
delivery(shm_mq_result result)
{
	if (result == SHM_MQ_SUCCESS)
		return FLAKE_DELIVERED;
	return result == SHM_MQ_WOULD_BLOCK ? FLAKE_WOULD_WAIT : FLAKE_PEER_LOST;
}

FlakeDelivery
flake_mesh_send(FlakeMesh *mesh, int recipient, FlakeString message)
{
	return delivery(shm_mq_send(mesh->peers[peer_index(mesh->self, recipient)].to, message.length,
								message.data, true, true));
}

FlakeDelivery
flake_mesh_receive(FlakeMesh *mesh, FlakeString *message)
{
	bool all_ended = true;

	for (int tries = 0; tries < mesh->peer_count; tries++)
	{
		Peer *peer = &mesh->peers[mesh->next_peer];
		FlakeDelivery result;
		Size length;
		void *data;

		mesh->next_peer = (mesh->next_peer + 1) % mesh->peer_count;
		if (peer->has_ended)
			continue;
		result = delivery(shm_mq_receive(peer->from, &length, &data, true));
		if (result == FLAKE_PEER_LOST)
			return result;
		if (result == FLAKE_DELIVERED && length > 0)
		{
			*message = (FlakeString){data, (uint32) length};
			return result;
		}
		peer->has_ended = result == FLAKE_DELIVERED;
		all_ended &= peer->has_ended;
	}
	return all_ended ? FLAKE_ROUND_ENDED : FLAKE_WOULD_WAIT;
}

void
flake_mesh_next_round(FlakeMesh *mesh)
{
	for (int index = 0; index < mesh->peer_count; index++)
		mesh->peers[index].has_ended = false;
}

void
flake_mesh_wait(void)
{
	(void) WaitLatch(MyLatch, WL_LATCH_SET | WL_EXIT_ON_PM_DEATH, 0, PG_WAIT_EXTENSION);
	ResetLatch(MyLatch);
	CHECK_FOR_INTERRUPTS();
}
