/*
 * What the comparison kernels of all types share.
 */
#ifndef FLAKE_COMPARE_H
#define FLAKE_COMPARE_H

#include "src/scan/kernel/family.h"

/* The variant of a comparison is the set of outcomes that make it true. */
#define FLAKE_LESS 1
#define FLAKE_EQUAL 2
#define FLAKE_GREATER 4

/* clang-format off */

/* The entries of the functions named prefix##EQ##suffix and so on. */
#define FLAKE_EQUALITIES(prefix, suffix, kernel, select)                                           \
	{prefix##EQ##suffix, kernel, FLAKE_EQUAL, select},                                             \
	{prefix##NE##suffix, kernel, FLAKE_LESS | FLAKE_GREATER, select}

#define FLAKE_ORDERINGS(prefix, suffix, kernel, select)                                            \
	{prefix##LT##suffix, kernel, FLAKE_LESS, select},                                              \
	{prefix##LE##suffix, kernel, FLAKE_LESS | FLAKE_EQUAL, select},                                \
	{prefix##GT##suffix, kernel, FLAKE_GREATER, select},                                           \
	{prefix##GE##suffix, kernel, FLAKE_GREATER | FLAKE_EQUAL, select}

#define FLAKE_COMPARISONS(prefix, suffix, kernel, select)                                          \
	{prefix##EQ##suffix, kernel, FLAKE_EQUAL, select},                                             \
	{prefix##NE##suffix, kernel, FLAKE_LESS | FLAKE_GREATER, select},                              \
	{prefix##LT##suffix, kernel, FLAKE_LESS, select},                                              \
	{prefix##LE##suffix, kernel, FLAKE_LESS | FLAKE_EQUAL, select},                                \
	{prefix##GT##suffix, kernel, FLAKE_GREATER, select},                                           \
	{prefix##GE##suffix, kernel, FLAKE_GREATER | FLAKE_EQUAL, select}

/* clang-format on */

/* 1 or 0. It has no branch, and its tests of "outcomes" move out of the caller's loop. */
static FLAKE_INLINE int64
flake_outcome_in(int outcomes, bool less, bool greater)
{
	int64 if_equal = (outcomes & FLAKE_EQUAL) != 0;
	int64 flip_if_less = if_equal ^ ((outcomes & FLAKE_LESS) != 0);
	int64 flip_if_greater = if_equal ^ ((outcomes & FLAKE_GREATER) != 0);

	return if_equal ^ (-(int64) less & flip_if_less) ^ (-(int64) greater & flip_if_greater);
}

/* A comparison with a constant is true where this vector is not NULL and within the bounds. */
typedef struct FlakeBoundedLanes
{
	FlakeVector vector;
	int64 low;
	int64 high;
} FlakeBoundedLanes;

/* Is it a comparison of integer lanes that is true in one range of them? */
extern bool flake_kernel_has_bounds(const FlakeKernelEntry *entry);

/* For a prepared call of such a kernel. False unless exactly one argument is constant. */
extern bool flake_comparison_bounds(const FlakeKernelEntry *entry, const FlakeKernelCall *call,
									FlakeBoundedLanes *bounded);

/* Fills the result by comparing two vectors that stand in for the arguments. */
extern void flake_compare_integers(FlakeKernelCall *call, const FlakeVector *left,
								   const FlakeVector *right);

#endif
