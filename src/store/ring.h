/*
 * The process's io_uring. A read that it declines, fails or cuts short is the caller's to finish
 * with plain system calls, so nothing here raises an error of its own.
 */
#ifndef FLAKE_RING_H
#define FLAKE_RING_H

#include <sys/uio.h>

/* It must stay, like its vectors and their memory, while it is in flight. */
typedef struct FlakeRingRead
{
	bool in_flight;
	uint32 bytes; /* how many arrived */
} FlakeRingRead;

/* Is io_uring built in, enabled and allowed? Sets the ring up, which may close virtual files. */
extern bool flake_ring_start(void);

/* False if the ring is full. "fd" must stay open until flake_ring_submit(). */
extern bool flake_ring_queue(FlakeRingRead *read, int fd, const struct iovec *vectors, int count,
							 off_t offset);

extern void flake_ring_submit(void);

/* Returns once the read is no longer in flight. */
extern void flake_ring_await(const FlakeRingRead *read, bool can_cancel);

#endif
