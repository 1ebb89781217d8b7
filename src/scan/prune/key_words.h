/*
 * Keys as words, which are all that a filter looks at. Equal keys have equal words. An integer, and
 * a numeric without a fraction, is its own word, so zones bound the words of such columns.
 */
#ifndef FLAKE_KEY_WORDS_H
#define FLAKE_KEY_WORDS_H

#include "src/scan/prune/site.h"

/* A FLAKE_INT vector that is NULL where any key is. "vectors" has one for each of "keys". */
extern FlakeVector flake_sieve_words(const FlakeSiteKeys *keys, const FlakeVector *vectors,
									 int count, FlakeArena *arena);

#endif
