/*
 * The process's io_uring. It is set up by the first read that misses the kernel's cache.
 */
#include "postgres.h"

#include "src/store/ring.h"

#ifdef FLAKE_HAVE_LIBURING

#include <liburing.h>
#include <poll.h>

#include "miscadmin.h"
#include "storage/fd.h"
#include "utils/wait_event.h"

#include "src/base/settings.h"

#define RING_ENTRIES 256

/* Bounds the delay of a cancel request that arrives just before the wait begins. */
#define WAIT_MILLISECONDS 100

static enum
{
	RING_UNTRIED,
	RING_READY,
	RING_UNUSABLE
} state = RING_UNTRIED;
static struct io_uring ring;
static FlakeRingRead *queued[RING_ENTRIES];
static int queued_count = 0;
static int submitted_count = 0; /* and not yet reaped */

bool
flake_ring_start(void)
{
	if (!flake_enable_io_uring)
		return false;
	if (state == RING_UNTRIED && AcquireExternalFD())
	{
		state = io_uring_queue_init(RING_ENTRIES, &ring, 0) == 0 ? RING_READY : RING_UNUSABLE;
		if (state != RING_READY)
			ReleaseExternalFD();
	}
	return state == RING_READY;
}

bool
flake_ring_queue(FlakeRingRead *read, int fd, const struct iovec *vectors, int count, off_t offset)
{
	struct io_uring_sqe *entry;

	/* The limit also keeps the queue of completions from overflowing. */
	if (state != RING_READY || queued_count + submitted_count == RING_ENTRIES)
		return false;
	entry = io_uring_get_sqe(&ring);
	if (entry == NULL)
		return false;
	io_uring_prep_readv(entry, fd, vectors, count, offset);
	io_uring_sqe_set_data(entry, read);
	*read = (FlakeRingRead){.in_flight = true};
	queued[queued_count++] = read;
	return true;
}

void
flake_ring_submit(void)
{
	int accepted = 0;

	while (accepted < queued_count)
	{
		int result = io_uring_submit(&ring);

		if (result > 0)
			accepted += result;
		else if (result != -EINTR)
			break;
	}
	submitted_count += accepted;

	/* Entries cannot be taken back, so after a refusal the kernel is never asked for more. */
	for (int index = accepted; index < queued_count; index++)
	{
		queued[index]->in_flight = false;
		state = RING_UNUSABLE;
	}
	queued_count = 0;
}

/* Waits a moment for any read to end, and marks those that have. A signal cuts the wait short. */
static void
reap(void)
{
	struct io_uring_cqe *completion;

	if (io_uring_cq_ready(&ring) == 0)
		(void) poll(&(struct pollfd){.fd = ring.ring_fd, .events = POLLIN}, 1, WAIT_MILLISECONDS);
	while (io_uring_peek_cqe(&ring, &completion) == 0)
	{
		FlakeRingRead *read = io_uring_cqe_get_data(completion);

		*read = (FlakeRingRead){.bytes = Max(completion->res, 0)};
		io_uring_cqe_seen(&ring, completion);
		submitted_count--;
	}
}

void
flake_ring_await(const FlakeRingRead *read, bool can_cancel)
{
	while (read->in_flight)
	{
		if (can_cancel)
			CHECK_FOR_INTERRUPTS();
		pgstat_report_wait_start(WAIT_EVENT_DATA_FILE_READ);
		reap();
		pgstat_report_wait_end();
	}
}

#else

bool
flake_ring_start(void)
{
	return false;
}

bool
flake_ring_queue(FlakeRingRead *read, int fd, const struct iovec *vectors, int count, off_t offset)
{
	return false;
}

void
flake_ring_submit(void)
{
}

void
flake_ring_await(const FlakeRingRead *read, bool can_cancel)
{
}

#endif
