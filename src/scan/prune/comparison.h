/*
 * One comparison of a column with constants, tested against zones.
 */
#ifndef FLAKE_COMPARISON_H
#define FLAKE_COMPARISON_H

#include "nodes/primnodes.h"

#include "src/format/zone.h"

/* What a condition may yield for the rows of a zone: a set of these. A superset is always safe. */
#define FLAKE_MAY_BE_TRUE 1
#define FLAKE_MAY_BE_FALSE 2
#define FLAKE_MAY_BE_NULL 4
#define FLAKE_MAY_BE_ANYTHING 7

static inline int
flake_negate_outcomes(int outcomes)
{
	return (outcomes & FLAKE_MAY_BE_NULL) | (outcomes & FLAKE_MAY_BE_TRUE) << 1 |
		   (outcomes & FLAKE_MAY_BE_FALSE) >> 1;
}

typedef struct FlakeComparison FlakeComparison;

/* NULL unless zones can answer it. Sets the column and the expression that it is compared with. */
extern FlakeComparison *flake_comparison_create(Expr *condition, AttrNumber *column,
												Expr **operand);

/* Supplies the operand's value. Allocates in the current memory context. */
extern void flake_comparison_bind(FlakeComparison *comparison, Datum value, bool is_null);

/* May leak into the current memory context. */
extern int flake_comparison_test(FlakeComparison *comparison, const FlakeZone *zone);

/* Is it true only for values that equal the operand, or a member of it? */
extern bool flake_comparison_is_lookup(const FlakeComparison *comparison);

/* Of a lookup that is bound: the values' hashes for Bloom filters, or NULL if they are too many. */
extern const uint64 *flake_comparison_hashes(const FlakeComparison *comparison, int *count);

/* Has it one value for the whole scan? */
extern bool flake_is_scan_constant(Expr *expr);

#endif
