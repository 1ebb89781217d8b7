/*
 * A cheap guess at a collation's order, for a sort that real comparisons then verify and repair.
 */
#ifndef FLAKE_ALPHABET_H
#define FLAKE_ALPHABET_H

#include "src/base/vector.h"

/* Only so much of a string goes into the guess. */
#define FLAKE_GUESSED_BYTES 256

/*
 * For each string, bytes that mostly sort as it does. NULL if there are too few strings for that to
 * pay.
 */
extern FlakeString *flake_guess_sort_keys(const FlakeString *strings, uint32 count, Oid collation,
										  FlakeArena *arena);

#endif
