/*
 * Regular expressions with PostgreSQL's results.
 *
 * PostgreSQL compiles the pattern, so syntax, character classes and case are its own. It yields a
 * tree with an NFA at each node, by which a match is divided among the groups. We follow the same
 * rules on that tree. The gain is in the automata: PostgreSQL builds them anew for each string,
 * after widening it to four bytes a character.
 */
#include "postgres.h"

#include "port/pg_bitutils.h"
#include "regex/regguts.h"

#include "src/scan/kernel/automaton.h"
#include "src/scan/kernel/regex.h"
#include "src/scan/kernel/text.h"

/* Making a state takes time in proportion to both of these. */
#define MOST_NFA_STATES 2000
#define MOST_COLORS 256

/* Each node's automaton takes some kilobytes. */
#define MOST_NODES 200

typedef struct Part
{
	const struct subre *node;
	FlakeAutomaton *automaton;
	bool prefers_shorter;
	int group;			/* or 0 */
	struct Part *child; /* NULL unless a wanted group is below */
	struct Part *sibling;
} Part;

struct FlakeRegex
{
	regex_t compiled;
	MemoryContextCallback on_free;
	FlakePalette *palette;
	FlakeAutomaton *search;
	Part *root;
	uint32 groups;
	bool is_anchored; /* it can match only at the start */
	bool is_supported;

	/* Of the current match. */
	FlakeString subject;
	FlakeString *places;
};

/* Before PostgreSQL 16 it is not in a memory context. */
static void
free_compiled(void *compiled)
{
	pg_regfree(compiled);
}

static int
wanted_group(const FlakeRegex *regex, const struct subre *node)
{
	return node->capno < FLAKE_REGEX_GROUPS && (regex->groups >> node->capno & 1) ? node->capno : 0;
}

static bool
has_group_below(const FlakeRegex *regex, const struct subre *node)
{
	for (const struct subre *child = node->child; child != NULL; child = child->sibling)
	{
		if (wanted_group(regex, child) != 0 || has_group_below(regex, child))
			return true;
	}
	return false;
}

static Part *
make_part(FlakeRegex *regex, const struct subre *node)
{
	Part *part = palloc0(sizeof(Part));
	Part **link = &part->child;

	part->node = node;
	part->automaton = flake_automaton_create(&node->cnfa, regex->palette);
	part->prefers_shorter = (node->flags & SHORTER) != 0;
	part->group = wanted_group(regex, node);
	if (!has_group_below(regex, node))
		return part;
	regex->is_supported &= strchr(".|(", node->op) != NULL || (node->op == '*' && node->max == 1);
	for (const struct subre *child = node->child; child != NULL; child = child->sibling)
	{
		*link = make_part(regex, child);
		link = &(*link)->sibling;
	}
	return part;
}

static bool
starts_only_at_start(const struct cnfa *nfa)
{
	for (const struct carc *arc = nfa->states[nfa->pre]; arc->co != COLORLESS; arc++)
	{
		if (arc->co != nfa->bos[0] && arc->co != nfa->bos[1])
			return false;
	}
	return true;
}

FlakeRegex *
flake_regex_compile(FlakeString pattern, int flags, uint32 groups, Oid collation)
{
	FlakeRegex *regex = palloc0(sizeof(FlakeRegex));
	pg_wchar *wide = palloc((pattern.length + 1) * sizeof(pg_wchar));
	int length = pg_mb2wchar_with_len(pattern.data, wide, (int) pattern.length);
	struct guts *guts;

	if (pg_regcomp(&regex->compiled, wide, length, flags, collation) != REG_OKAY)
		return NULL;
	regex->on_free = (MemoryContextCallback){.func = free_compiled, .arg = &regex->compiled};
	MemoryContextRegisterResetCallback(CurrentMemoryContext, &regex->on_free);

	guts = (struct guts *) regex->compiled.re_guts;
	if ((guts->info & (REG_UBACKREF | REG_ULOOKAROUND)) != 0 || guts->ntree > MOST_NODES ||
		guts->search.nstates > MOST_NFA_STATES || guts->cmap.max >= MOST_COLORS)
		return NULL;
	regex->groups = groups;
	regex->is_supported = true;
	regex->is_anchored = starts_only_at_start(&guts->tree->cnfa);
	regex->palette = flake_palette_create(&guts->cmap);
	regex->search = flake_automaton_create(&guts->search, regex->palette);
	regex->root = make_part(regex, guts->tree);
	return regex->is_supported ? regex : NULL;
}

bool
flake_regex_has_groups(const FlakeRegex *regex)
{
	return regex->compiled.re_nsub > 0;
}

void
flake_regex_resume(const FlakeRegex *regex)
{
	pg_set_regex_collation(regex->compiled.re_collation);
}

bool
flake_regex_gave_up(const FlakeRegex *regex)
{
	return regex->palette->exhausted;
}

bool
flake_regex_matches(FlakeRegex *regex, FlakeString subject)
{
	const char *from = subject.data;

	return flake_search_match(regex->search, subject, &from);
}

static inline const char *
preferred_end(const FlakeRegex *regex, const Part *part, const char *start, const char *least,
			  const char *stop)
{
	if (part->prefers_shorter)
		return flake_shortest_match(part->automaton, regex->subject, start, least, stop);
	return flake_longest_match(part->automaton, regex->subject, start, stop);
}

static inline bool
spans(const FlakeRegex *regex, const Part *part, const char *start, const char *end)
{
	return flake_longest_match(part->automaton, regex->subject, start, end) == end;
}

/* The end that "left" likes best among those from which its sibling reaches "end". */
static const char *
find_middle(const FlakeRegex *regex, const Part *left, const char *start, const char *end)
{
	const char *least = start;
	const char *stop = end;
	const char *middle;

	while ((middle = preferred_end(regex, left, start, least, stop)) != NULL &&
		   !spans(regex, left->sibling, middle, end))
	{
		CHECK_FOR_INTERRUPTS();
		if (middle == (left->prefers_shorter ? end : start))
			return NULL;
		if (left->prefers_shorter)
			least = flake_next_character(middle, end, regex->palette->utf8);
		else
			stop = flake_previous_character(middle, start, regex->palette->utf8);
	}
	return middle;
}

/* Places the groups of a part that is known to match from "start" to "end". */
static void
place_groups(FlakeRegex *regex, const Part *part, const char *start, const char *end)
{
	const Part *child = part->child;

	if (part->group != 0)
		regex->places[part->group] = flake_string_between(start, end);
	if (child == NULL)
		return;
	if (part->node->op == '.')
	{
		const char *middle = find_middle(regex, child, start, end);

		regex->palette->exhausted |= middle == NULL;
		if (middle == NULL)
			return;
		place_groups(regex, child, start, middle);
		child = child->sibling;
		start = middle;
	}
	else if (part->node->op == '|')
	{
		while (child->sibling != NULL && !spans(regex, child, start, end))
			child = child->sibling;
	}
	else if (part->node->op == '*' && start == end && part->node->min == 0 &&
			 (child->prefers_shorter || !spans(regex, child, start, end)))
		return;
	place_groups(regex, child, start, end);
}

bool
flake_regex_find(FlakeRegex *regex, FlakeString subject, const char *from,
				 FlakeString groups[FLAKE_REGEX_GROUPS])
{
	const char *stop = flake_string_end(subject);
	const char *end;

	if (!regex->is_anchored && !flake_search_match(regex->search, subject, &from))
		return false;
	regex->subject = subject;
	while ((end = preferred_end(regex, regex->root, from, from, stop)) == NULL)
	{
		CHECK_FOR_INTERRUPTS();
		if (regex->is_anchored || from == stop)
			return false;
		from = flake_next_character(from, stop, regex->palette->utf8);
	}
	for (uint32 wanted = regex->groups; wanted != 0; wanted &= wanted - 1)
		groups[pg_rightmost_one_pos32(wanted)] = (FlakeString){NULL, 0};
	groups[0] = flake_string_between(from, end);
	regex->places = groups;
	place_groups(regex, regex->root, from, end);
	return true;
}
