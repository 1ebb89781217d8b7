/*
 * What a collation lets the engine do with the bytes of a string.
 */
#ifndef FLAKE_COLLATION_H
#define FLAKE_COLLATION_H

#include "src/base/vector.h"

/* Are strings equal only when their bytes are? */
extern bool flake_collation_equals_bytewise(Oid collation);

/* Do strings sort by their bytes? */
extern bool flake_collation_sorts_bytewise(Oid collation);

/*
 * Names an order across servers and upgrades: a hash of the provider, the locale, its rules and
 * the version that the library reports now. 0 where no such name exists.
 */
extern uint64 flake_collation_fingerprint(Oid collation);

/* As varstr_cmp(). The strings need no padding. */
extern int flake_collation_compare(FlakeString left, FlakeString right, Oid collation);

/*
 * Gives single characters weights that rise with their base letters, regardless of case and accent,
 * and 0 to those that the collation ignores at first. Returns the highest.
 */
extern uint16 flake_collation_weigh(const FlakeString *characters, uint16 count, Oid collation,
									uint16 *weights);

#endif
