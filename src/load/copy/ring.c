/*
 * Pieces are numbered as they are posted, and their text is placed one after the other, around and
 * around. Room is freed in the same order. The oldest piece's run is always claimed or the next to
 * be, so a full ring never stays full.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "storage/latch.h"
#include "storage/spin.h"

#include "src/load/copy/ring.h"

#define RING_SLOTS 256

typedef struct Slot
{
	FlakePiece piece; /* without its text */
	uint64 position;  /* of the text, modulo the ring's size */
	bool is_finished;
} Slot;

typedef struct Member
{
	Latch *latch; /* NULL until it has joined */
	uint64 run;	  /* or FLAKE_NO_RUN */
	uint64 piece; /* the one that it has or takes next */
} Member;

struct FlakeCopyRing
{
	Size text_offset;
	Size text_bytes;
	int processes;
	uint64 next_position; /* only the leader uses it */

	slock_t mutex;
	uint64 freed; /* numbers of pieces */
	uint64 unclaimed;
	uint64 posted;
	uint64 last_claimed_run; /* or FLAKE_NO_RUN */
	uint64 records;
	int failed_process; /* or -1 */
	bool is_closed;
	bool wants_error;
	Slot slots[RING_SLOTS];
	Member members[FLEXIBLE_ARRAY_MEMBER];
};

static Size
text_offset(int processes)
{
	return CACHELINEALIGN(offsetof(FlakeCopyRing, members) + processes * sizeof(Member));
}

Size
flake_copy_ring_size(Size text_bytes, int processes)
{
	return text_offset(processes) + text_bytes + FLAKE_PADDING;
}

FlakeCopyRing *
flake_copy_ring_create(void *place, Size text_bytes, int processes)
{
	FlakeCopyRing *ring = memset(place, 0, text_offset(processes));

	ring->text_offset = text_offset(processes);
	ring->text_bytes = text_bytes;
	ring->processes = processes;
	ring->last_claimed_run = FLAKE_NO_RUN;
	ring->failed_process = -1;
	SpinLockInit(&ring->mutex);
	for (int process = 0; process < processes; process++)
		ring->members[process].run = FLAKE_NO_RUN;
	flake_copy_ring_join(ring, 0);
	return ring;
}

void
flake_copy_ring_join(FlakeCopyRing *ring, int process)
{
	SpinLockAcquire(&ring->mutex);
	ring->members[process].latch = MyLatch;
	SpinLockRelease(&ring->mutex);
}

static void
unlock_and_wake_workers(FlakeCopyRing *ring)
{
	SpinLockRelease(&ring->mutex);
	for (int process = 1; process < ring->processes; process++)
		if (ring->members[process].latch != NULL)
			SetLatch(ring->members[process].latch);
}

static void
unlock_and_wake_leader(FlakeCopyRing *ring)
{
	SpinLockRelease(&ring->mutex);
	SetLatch(ring->members[0].latch);
}

static Slot *
slot_of(FlakeCopyRing *ring, uint64 piece)
{
	return &ring->slots[piece % RING_SLOTS];
}

static char *
text_at(FlakeCopyRing *ring, uint64 position)
{
	return (char *) ring + ring->text_offset + position % ring->text_bytes;
}

/* Keeps "unclaimed" at the first piece of a run that nobody has, or at "posted". */
static void
skip_claimed(FlakeCopyRing *ring)
{
	while (ring->unclaimed < ring->posted &&
		   slot_of(ring, ring->unclaimed)->piece.run == ring->last_claimed_run)
		ring->unclaimed++;
}

static bool
has_room_until(FlakeCopyRing *ring, uint64 end)
{
	bool has_room;

	SpinLockAcquire(&ring->mutex);
	has_room = ring->freed == ring->posted ||
			   (ring->posted - ring->freed < RING_SLOTS &&
				end - slot_of(ring, ring->freed)->position <= ring->text_bytes);
	SpinLockRelease(&ring->mutex);
	return has_room;
}

bool
flake_copy_ring_post(FlakeCopyRing *ring, const FlakePiece *piece)
{
	Size bytes = (Size) piece->length + piece->lookahead;
	uint64 position = ring->next_position;
	Size before_end = ring->text_bytes - position % ring->text_bytes;

	Assert(bytes <= ring->text_bytes);
	if (bytes > before_end)
		position += before_end;
	if (!has_room_until(ring, position + bytes))
		return false;
	memcpy(text_at(ring, position), piece->text, bytes);
	ring->next_position = position + bytes;

	SpinLockAcquire(&ring->mutex);
	*slot_of(ring, ring->posted++) = (Slot){.piece = *piece, .position = position};
	skip_claimed(ring);
	unlock_and_wake_workers(ring);
	return true;
}

void
flake_copy_ring_close(FlakeCopyRing *ring)
{
	SpinLockAcquire(&ring->mutex);
	ring->is_closed = true;
	unlock_and_wake_workers(ring);
}

FlakeRingStatus
flake_copy_ring_status(FlakeCopyRing *ring)
{
	FlakeRingStatus status = {.first_open = FLAKE_NO_RUN, .first_failed = FLAKE_NO_RUN};

	SpinLockAcquire(&ring->mutex);
	status.records = ring->records;
	status.has_begun = ring->last_claimed_run != FLAKE_NO_RUN;
	status.failed_process = ring->failed_process;
	if (ring->failed_process >= 0)
		status.first_failed = ring->members[ring->failed_process].run;
	if (ring->unclaimed < ring->posted)
		status.first_open = slot_of(ring, ring->unclaimed)->piece.run;
	for (int process = 0; process < ring->processes; process++)
		status.first_open = Min(status.first_open, ring->members[process].run);
	SpinLockRelease(&ring->mutex);
	return status;
}

static FlakeTurn
give_piece(FlakeCopyRing *ring, uint64 number, FlakePiece *piece)
{
	const Slot *slot = slot_of(ring, number);

	if (number == ring->posted)
		return ring->is_closed ? FLAKE_TURN_END : FLAKE_TURN_WAIT;
	*piece = slot->piece;
	piece->text = text_at(ring, slot->position);
	return FLAKE_TURN_PIECE;
}

FlakeTurn
flake_copy_ring_claim(FlakeCopyRing *ring, int process, FlakePiece *piece)
{
	Member *member = &ring->members[process];
	FlakeTurn turn;

	SpinLockAcquire(&ring->mutex);
	turn = ring->failed_process >= 0 ? FLAKE_TURN_END : give_piece(ring, ring->unclaimed, piece);
	if (turn != FLAKE_TURN_PIECE)
	{
		SpinLockRelease(&ring->mutex);
		return turn;
	}
	member->piece = ring->unclaimed;
	member->run = ring->last_claimed_run = piece->run;
	skip_claimed(ring);
	unlock_and_wake_leader(ring);
	return turn;
}

FlakeTurn
flake_copy_ring_continue(FlakeCopyRing *ring, int process, FlakePiece *piece)
{
	const Member *member = &ring->members[process];
	FlakeTurn turn;

	/* A piece that has been freed was another process's. */
	SpinLockAcquire(&ring->mutex);
	turn = member->piece < ring->freed ? FLAKE_TURN_END : give_piece(ring, member->piece, piece);
	SpinLockRelease(&ring->mutex);
	return turn == FLAKE_TURN_PIECE && piece->run != member->run ? FLAKE_TURN_END : turn;
}

void
flake_copy_ring_finish_piece(FlakeCopyRing *ring, int process)
{
	Slot *slot;

	SpinLockAcquire(&ring->mutex);
	slot = slot_of(ring, ring->members[process].piece++);
	slot->is_finished = true;
	ring->records += slot->piece.records;
	while (ring->freed < ring->posted && slot_of(ring, ring->freed)->is_finished)
		ring->freed++;
	unlock_and_wake_leader(ring);
}

void
flake_copy_ring_finish_run(FlakeCopyRing *ring, int process)
{
	SpinLockAcquire(&ring->mutex);
	ring->members[process].run = FLAKE_NO_RUN;
	unlock_and_wake_leader(ring);
}

void
flake_copy_ring_fail(FlakeCopyRing *ring, int process)
{
	SpinLockAcquire(&ring->mutex);
	if (ring->failed_process < 0 ||
		ring->members[process].run < ring->members[ring->failed_process].run)
		ring->failed_process = process;
	unlock_and_wake_leader(ring);
}

void
flake_copy_ring_ask_for_error(FlakeCopyRing *ring)
{
	SpinLockAcquire(&ring->mutex);
	ring->wants_error = true;
	unlock_and_wake_workers(ring);
}

bool
flake_copy_ring_wants_error(FlakeCopyRing *ring, int process)
{
	bool is_wanted;

	SpinLockAcquire(&ring->mutex);
	is_wanted = ring->wants_error && ring->failed_process == process;
	SpinLockRelease(&ring->mutex);
	return is_wanted;
}
