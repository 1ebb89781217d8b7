/*
 * Runs one of the NFAs that PostgreSQL compiles a regular expression to, as a DFA over bytes whose
 * states are made when they are first reached and then kept for all rows.
 */
#ifndef FLAKE_AUTOMATON_H
#define FLAKE_AUTOMATON_H

#include "src/base/vector.h"

struct cnfa;
struct colormap;

typedef struct FlakeAutomaton FlakeAutomaton;

/* What the automata of one expression share. A color is a set of characters that it treats alike.
 */
typedef struct FlakePalette
{
	struct colormap *map;
	int count;
	bool *beyond_ascii; /* for each color */
	bool utf8;

	MemoryContext context;
	int states_left;
	bool exhausted; /* a state could not be made, so no result since then counts */
} FlakePalette;

/* In the current memory context. */
extern FlakePalette *flake_palette_create(struct colormap *map);

/* The NFA has no lookaround constraints. */
extern FlakeAutomaton *flake_automaton_create(const struct cnfa *nfa, FlakePalette *palette);

/*
 * These return the end of a match that starts at "from" and ends by "stop", or NULL. Constraints
 * such as $ see all of "subject".
 */
extern const char *flake_longest_match(FlakeAutomaton *automaton, FlakeString subject,
									   const char *from, const char *stop);
extern const char *flake_shortest_match(FlakeAutomaton *automaton, FlakeString subject,
										const char *from, const char *least, const char *stop);

/* For a search NFA: is there a match from "from" on? Moves that up, but not past the first one. */
extern bool flake_search_match(FlakeAutomaton *automaton, FlakeString subject, const char **from);

#endif
