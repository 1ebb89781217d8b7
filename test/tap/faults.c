/*
 * Preloaded into a test server to make its system calls fail. The environment chooses how:
 *
 * FAULT_QUOTA     a file that holds a size; files in tablespaces get ENOSPC beyond that size
 * FAULT_MEMORY    a file; while it exists, dynamic shared memory cannot grow
 * FAULT_HEAP      a file; while it exists, no large block of private memory can be allocated
 * FAULT_FORK      a file; while it exists, no process can be started
 * FAULT_FORBID    "setup" or "enter": seccomp refuses that io_uring call, as containers do
 * FAULT_READS     "uncached": reads that must not wait get EAGAIN
 *                 "short": so do most, and vectored reads are interrupted or cut short
 */
#define _GNU_SOURCE

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#define REAL(function) ((__typeof__(&(function))) dlsym(RTLD_NEXT, #function))
#define LARGE_BLOCK_BYTES (256 * 1024)

static bool
is_set_to(const char *variable, const char *value)
{
	const char *actual = getenv(variable);

	return actual != NULL && strcmp(actual, value) == 0;
}

__attribute__((constructor)) static void
forbid_io_uring(void)
{
	unsigned call = is_set_to("FAULT_FORBID", "enter") ? SYS_io_uring_enter : SYS_io_uring_setup;
	struct sock_filter filter[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, call, 0, 1),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
	};
	struct sock_fprog program = {sizeof(filter) / sizeof(filter[0]), filter};

	if (getenv("FAULT_FORBID") != NULL &&
		(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) != 0 ||
		 prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) != 0))
		abort();
}

static bool
has_in_path(int fd, const char *part)
{
	char link[64];
	char path[PATH_MAX] = "";

	snprintf(link, sizeof(link), "/proc/self/fd/%d", fd);
	return readlink(link, path, sizeof(path) - 1) > 0 && strstr(path, part) != NULL;
}

/* Sets errno if a file may not reach this size. */
static bool
is_full(int fd, off_t size)
{
	int saved_errno = errno;
	const char *path = getenv("FAULT_QUOTA");
	FILE *file = path != NULL ? fopen(path, "r") : NULL;
	long quota;
	bool full =
		file != NULL && fscanf(file, "%ld", &quota) == 1 && size > quota && has_in_path(fd, "/PG_");

	if (file != NULL)
		fclose(file);
	errno = full ? ENOSPC : saved_errno;
	return full;
}

static bool
is_switched_on(const char *variable)
{
	const char *path = getenv(variable);

	return path != NULL && access(path, F_OK) == 0;
}

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): libc's are reserved */

void *
malloc(size_t size)
{
	static void *(*real_malloc)(size_t);

	if (real_malloc == NULL)
		real_malloc = REAL(malloc);
	if (size < LARGE_BLOCK_BYTES || !is_switched_on("FAULT_HEAP"))
		return real_malloc(size);
	errno = ENOMEM;
	return NULL;
}

pid_t
fork(void)
{
	if (!is_switched_on("FAULT_FORK"))
		return REAL(fork)();
	errno = EAGAIN;
	return -1;
}

ssize_t
pwrite(int fd, const void *bytes, size_t count, off_t offset)
{
	return is_full(fd, offset + count) ? -1 : REAL(pwrite)(fd, bytes, count, offset);
}

ssize_t
pwritev(int fd, const struct iovec *vectors, int count, off_t offset)
{
	off_t end = offset;

	for (int index = 0; index < count; index++)
		end += vectors[index].iov_len;
	return is_full(fd, end) ? -1 : REAL(pwritev)(fd, vectors, count, offset);
}

int
posix_fallocate(int fd, off_t offset, off_t count)
{
	if (is_switched_on("FAULT_MEMORY") && has_in_path(fd, "/PostgreSQL."))
		return ENOSPC;
	return is_full(fd, offset + count) ? ENOSPC : REAL(posix_fallocate)(fd, offset, count);
}

/* Stops anywhere in one of the first vectors, so also inside a page header. */
static ssize_t
read_short(int fd, const struct iovec *vectors, int count, off_t offset)
{
	struct iovec first[4];

	count = 1 + rand() % (count < 4 ? count : 4);
	memcpy(first, vectors, count * sizeof(struct iovec));
	first[count - 1].iov_len -= rand() % first[count - 1].iov_len;
	return REAL(preadv)(fd, first, count, offset);
}

ssize_t
preadv(int fd, const struct iovec *vectors, int count, off_t offset)
{
	if (!is_set_to("FAULT_READS", "short"))
		return REAL(preadv)(fd, vectors, count, offset);
	if (rand() % 4 != 0)
		return read_short(fd, vectors, count, offset);
	errno = EINTR;
	return -1;
}

ssize_t
preadv2(int fd, const struct iovec *vectors, int count, off_t offset, int flags)
{
	if (getenv("FAULT_READS") == NULL)
		return REAL(preadv2)(fd, vectors, count, offset, flags);
	if (is_set_to("FAULT_READS", "short") && rand() % 4 == 0)
		return read_short(fd, vectors, count, offset);
	errno = EAGAIN;
	return -1;
}

/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */
