/*
 * Cutting strings into the symbols of a table, each time taking the longest that fits.
 */
#ifndef FLAKE_MATCHER_H
#define FLAKE_MATCHER_H

#include "src/format/symbols.h"

/* The codes of strings: those of string i are codes[offsets[i]] up to codes[offsets[i + 1]]. */
typedef struct FlakeParse
{
	uint16 *codes;
	uint32 *offsets;
} FlakeParse;

extern FlakeMatcher *flake_matcher_create(FlakeArena *arena);

/* The table's first 256 symbols must be the single bytes, in order. */
extern void flake_matcher_load(FlakeMatcher *matcher, const FlakeSymbols *symbols);

/* The result is valid until the matcher's next call. */
extern FlakeParse flake_matcher_parse(FlakeMatcher *matcher, FlakeTexts texts);

#endif
