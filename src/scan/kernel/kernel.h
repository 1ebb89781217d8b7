/*
 * Kernels: PostgreSQL's built-in functions over whole vectors.
 *
 * A kernel gives exactly the function's result or it declines the batch, which then goes through
 * the function itself row by row. So a kernel never raises an error about data, and overflow, a
 * zero divisor or an infinite date need no code beyond noticing them.
 */
#ifndef FLAKE_KERNEL_H
#define FLAKE_KERNEL_H

#include "src/base/vector.h"

#define FLAKE_KERNEL_MAX_ARGS 4

typedef struct FlakeKernelCall
{
	/* Set once. */
	int variant;		   /* tells apart the functions that share a kernel */
	Oid collation;		   /* the call's input collation */
	void *state;		   /* the kernel's own, at first NULL */
	MemoryContext context; /* for "state" */

	/*
	 * Set for each batch. No argument has a dictionary, and every numeric is FLAKE_DECIMAL. A
	 * constant argument may have another value in the next batch.
	 */
	int count;								 /* at least 1 */
	FlakeVector args[FLAKE_KERNEL_MAX_ARGS]; /* those that the function lacks are zeroed */
	FlakeArena *arena;

	/*
	 * Arrives with its kind, and with "nulls" set where any argument is NULL. The kernel adds the
	 * lanes, which may point into the arguments, and a decimal's scales. A numeric result that
	 * is too long for FLAKE_DECIMAL may come back as FLAKE_BYTES. It may make more rows NULL.
	 */
	FlakeVector result;
} FlakeKernelCall;

/* False declines the batch. */
typedef bool (*FlakeKernel)(FlakeKernelCall *call);

/*
 * A predicate's shortcut: writes the positions of the rows for which it is true and returns their
 * number, or -1 to decline. "positions" has room for count + 16. result.nulls is set as above.
 */
typedef int (*FlakeSelectKernel)(FlakeKernelCall *call, FlakePosition *positions);

/* NOLINTNEXTLINE(clang-analyzer-optin.performance.Padding): tables omit the last members */
typedef struct FlakeKernelEntry
{
	Oid function; /* strict, and not volatile */
	FlakeKernel kernel;
	int variant;
	FlakeSelectKernel select; /* or NULL */
} FlakeKernelEntry;

/* NULL if the function has no kernel under this collation and the database's encoding. */
extern const FlakeKernelEntry *flake_kernel_find(Oid function, Oid collation);

/* A slower one, for when that is missing or declines, whose numerics may be FLAKE_BYTES. Or NULL.
 */
extern const FlakeKernelEntry *flake_wide_kernel_find(Oid function);

/* The positions of the rows of a boolean vector that are true; room is needed for count + 16. */
extern int flake_select_true(const FlakeVector *vector, int count, FlakePosition *positions);

/* The positions of the flags that equal "wanted"; room is needed for count + 16. */
extern int flake_select_flags(const bool *flags, bool wanted, int count, FlakePosition *positions);

/* The same for the set bits of a bitmap, of which those after "count" are not set. */
extern int flake_select_bits(const uint8 *bits, int count, FlakePosition *positions);

/* The positions of the non-NULL integers from "low" to "high"; room is needed for count + 16. */
extern int flake_select_range(const FlakeVector *vector, int count, int64 low, int64 high,
							  FlakePosition *positions);

#endif
