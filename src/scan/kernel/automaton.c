/*
 * A lazy DFA over one of PostgreSQL's NFAs.
 *
 * Such an NFA reads the character before a match and the one after it, or a pseudo-color at either
 * end of the string. So a state that accepts means that a match ended before the last character.
 *
 * The inner loop follows one link for each ASCII byte. A link is marked where more must be done: it
 * is unknown, or its state accepts, is dead, or loops on itself. A loop that few bytes leave, as
 * for .* or [^/]+, is crossed 16 bytes at a time.
 */
#include "postgres.h"

#include "nodes/bitmapset.h"
#include "nodes/pg_list.h"
#include "regex/regguts.h"

#include "src/scan/kernel/automaton.h"
#include "src/scan/kernel/text.h"

#define ASCII_CHARACTERS 128
#define MOST_EXITS 4

/* Of about 2 kB each. */
#define MOST_STATES 2000

#define MARK ((uintptr_t) 1)
#define UNKNOWN_LINK MARK

typedef enum Loop
{
	LOOP_NONE,
	LOOP_ENDLESS,
	LOOP_FEW_EXITS,
	LOOP_MANY_EXITS
} Loop;

typedef struct State
{
	uintptr_t link; /* to itself */
	bool accepts;
	bool is_dead;
	bool is_idle; /* no match that began earlier is under way */
	Loop loop;
	int8 high_bytes_exit; /* all ones or zero */
	FlakeTextLanes exits[MOST_EXITS];
	uintptr_t links[PG_UINT8_MAX + 1];

	struct State **by_color;
	Bitmapset *members;
} State;

struct FlakeAutomaton
{
	const struct cnfa *nfa;
	FlakePalette *palette;
	List *states;
	State *initial; /* before the character that precedes a match */
	State *dead;
};

FlakePalette *
flake_palette_create(struct colormap *map)
{
	FlakePalette *palette = palloc(sizeof(FlakePalette));

	*palette = (FlakePalette){.map = map,
							  .count = (int) map->max + 1,
							  .beyond_ascii = palloc0(map->max + 1),
							  .utf8 = flake_is_utf8(),
							  .context = CurrentMemoryContext,
							  .states_left = MOST_STATES};
	for (chr character = ASCII_CHARACTERS; character <= MAX_SIMPLE_CHR; character++)
		palette->beyond_ascii[map->locolormap[character]] = true;
	for (int index = 0; index < map->hiarrayrows * map->hiarraycols; index++)
		palette->beyond_ascii[map->hicolormap[index]] = true;
	return palette;
}

static Bitmapset *
follow_arcs(const FlakeAutomaton *automaton, const Bitmapset *members, color shade)
{
	bool is_character = (automaton->palette->map->cd[shade].flags & PSEUDO) == 0;
	Bitmapset *reached = NULL;
	int member = -1;

	CHECK_FOR_INTERRUPTS();
	while ((member = bms_next_member(members, member)) >= 0)
	{
		for (const struct carc *arc = automaton->nfa->states[member]; arc->co != COLORLESS; arc++)
		{
			if (arc->co == shade || (arc->co == RAINBOW && is_character))
				reached = bms_add_member(reached, arc->to);
		}
	}
	return reached;
}

static void
find_loop(const FlakeAutomaton *automaton, State *state)
{
	const FlakePalette *palette = automaton->palette;
	int exits = 0;

	for (int shade = 0; shade < palette->count; shade++)
	{
		Bitmapset *reached = follow_arcs(automaton, state->members, (color) shade);

		if (bms_equal(reached, state->members))
			state->by_color[shade] = state;
		else if (palette->beyond_ascii[shade])
			state->high_bytes_exit = -1;
		bms_free(reached);
	}

	/* Text holds no zero byte, which is what unused exits look for. */
	for (int byte = 1; byte < ASCII_CHARACTERS; byte++)
	{
		if (state->by_color[palette->map->locolormap[byte]] != state && exits++ < MOST_EXITS)
			state->exits[exits - 1] += (int8) byte;
	}
	if (exits <= MOST_EXITS)
		state->loop = exits > 0 || state->high_bytes_exit ? LOOP_FEW_EXITS : LOOP_ENDLESS;
	else if (exits < ASCII_CHARACTERS - 1)
		state->loop = LOOP_MANY_EXITS;
}

static State *
add_state(FlakeAutomaton *automaton, Bitmapset *members)
{
	const struct cnfa *nfa = automaton->nfa;
	char *memory = palloc0(sizeof(State) + sizeof(FlakeTextLanes));
	State *state = (State *) TYPEALIGN(sizeof(FlakeTextLanes), memory);
	int member = -1;

	state->members = members;
	state->by_color = palloc0(automaton->palette->count * sizeof(State *));
	state->accepts = bms_is_member(nfa->post, members);
	state->is_dead = bms_num_members(members) == (int) state->accepts;
	state->is_idle = true;
	while ((member = bms_next_member(members, member)) >= 0)
		state->is_idle &= (nfa->stflags[member] & CNFA_NOPROGRESS) != 0;
	for (int byte = 0; byte <= PG_UINT8_MAX; byte++)
		state->links[byte] = UNKNOWN_LINK;
	find_loop(automaton, state);
	state->link =
		(uintptr_t) state | (state->accepts || state->is_dead || state->loop != LOOP_NONE);
	automaton->states = lappend(automaton->states, state);
	return state;
}

FlakeAutomaton *
flake_automaton_create(const struct cnfa *nfa, FlakePalette *palette)
{
	FlakeAutomaton *automaton = palloc(sizeof(FlakeAutomaton));

	*automaton = (FlakeAutomaton){.nfa = nfa, .palette = palette};
	automaton->dead = add_state(automaton, NULL);
	automaton->initial = add_state(automaton, bms_make_singleton(nfa->pre));
	return automaton;
}

static State *
state_for(FlakeAutomaton *automaton, Bitmapset *members)
{
	ListCell *cell;

	foreach(cell, automaton->states)
	{
		if (bms_equal(((State *) lfirst(cell))->members, members))
		{
			bms_free(members);
			return lfirst(cell);
		}
	}
	if (automaton->palette->states_left-- > 0)
		return add_state(automaton, members);
	automaton->palette->exhausted = true;
	return automaton->dead;
}

static pg_noinline State *
learn_color(FlakeAutomaton *automaton, State *state, color shade)
{
	MemoryContext caller = MemoryContextSwitchTo(automaton->palette->context);

	state->by_color[shade] = state_for(automaton, follow_arcs(automaton, state->members, shade));
	MemoryContextSwitchTo(caller);
	return state->by_color[shade];
}

static inline State *
read_color(FlakeAutomaton *automaton, State *state, color shade)
{
	return state->by_color[shade] ? state->by_color[shade] : learn_color(automaton, state, shade);
}

static pg_noinline State *
read_unlinked(FlakeAutomaton *automaton, State *state, const char **next, const char *end)
{
	const uint8 *bytes = (const uint8 *) *next;
	bool is_ascii = *bytes < ASCII_CHARACTERS;
	chr character = !is_ascii && automaton->palette->utf8 ? utf8_to_unicode(bytes) : *bytes;
	State *target = read_color(automaton, state, GETCOLOR(automaton->palette->map, character));

	if (is_ascii)
		state->links[*bytes] = target->link;
	*next = flake_next_character(*next, end, automaton->palette->utf8);
	return target;
}

static FLAKE_INLINE State *
linked_state(uintptr_t link)
{
	return (State *) link; /* NOLINT(performance-no-int-to-ptr) */
}

/* Moves "next" past the character. */
static FLAKE_INLINE State *
read_character(FlakeAutomaton *automaton, State *state, const char **next, const char *end)
{
	uintptr_t link = state->links[(uint8) * *next];
	const char *after = *next;

	if (likely(link != UNKNOWN_LINK))
	{
		++*next;
		return linked_state(link & ~MARK);
	}
	state = read_unlinked(automaton, state, &after, end);
	*next = after;
	return state;
}

/* The first character, or "stop", that may leave the state. */
static FLAKE_INLINE const char *
cross_loop(const State *state, const char *next, const char *stop)
{
	if (state->loop == LOOP_MANY_EXITS)
	{
		while (next < stop && state->links[(uint8) *next] == state->link)
			next++;
		return next;
	}
	for (; state->loop == LOOP_FEW_EXITS && next < stop; next += FLAKE_CHUNK_BYTES)
	{
		FlakeTextLanes chunk = flake_load_chunk(next);
		FlakeTextLanes exits = chunk & state->high_bytes_exit;
		uint32 places;

		for (int index = 0; index < MOST_EXITS; index++)
			exits |= chunk == state->exits[index];
		if ((places = flake_chunk_mask(exits)) != 0)
			return Min(next + __builtin_ctz(places), stop);
	}
	return stop;
}

static FLAKE_INLINE State *
start_state(FlakeAutomaton *automaton, FlakeString subject, const char *from)
{
	const char *previous;

	if (from == subject.data)
		return read_color(automaton, automaton->initial, automaton->nfa->bos[1]);
	previous = flake_previous_character(from, subject.data, automaton->palette->utf8);
	return read_character(automaton, automaton->initial, &previous, from);
}

/* With "least", the first match that ends there or later, and otherwise the last. */
static FLAKE_INLINE const char *
run(FlakeAutomaton *automaton, FlakeString subject, const char *next, bool is_shortest,
	const char *least, const char *stop, const char **idle_at)
{
	State *state = start_state(automaton, subject, next);
	const char *found = NULL;

	while (!state->is_dead)
	{
		const char *before = next;
		uintptr_t link;

		if (state->loop != LOOP_NONE)
			next = cross_loop(state, next, is_shortest && state->accepts ? Max(least, next) : stop);
		if (!is_shortest && state->accepts && next > before)
			found = flake_previous_character(next, before, automaton->palette->utf8);
		if (idle_at != NULL && state->is_idle)
			*idle_at = next;
		for (; next < stop && ((link = state->links[(uint8) *next]) & MARK) == 0; next++)
			state = linked_state(link);

		before = next;
		state = next == flake_string_end(subject)
					? read_color(automaton, state, automaton->nfa->eos[1])
					: read_character(automaton, state, &next, flake_string_end(subject));
		if (state->accepts && (!is_shortest || before >= least))
			found = before;
		if (before >= stop || (is_shortest && found != NULL))
			break;
	}
	return found;
}

const char *
flake_longest_match(FlakeAutomaton *automaton, FlakeString subject, const char *from,
					const char *stop)
{
	return run(automaton, subject, from, false, from, stop, NULL);
}

const char *
flake_shortest_match(FlakeAutomaton *automaton, FlakeString subject, const char *from,
					 const char *least, const char *stop)
{
	return run(automaton, subject, from, true, least, stop, NULL);
}

bool
flake_search_match(FlakeAutomaton *automaton, FlakeString subject, const char **from)
{
	return run(automaton, subject, *from, true, *from, flake_string_end(subject), from) != NULL;
}
