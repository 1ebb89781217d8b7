/*
 * LIKE and ILIKE with a constant pattern. The variant is true for NOT.
 *
 * The % signs cut a pattern into segments, each of a fixed number of characters. The first must
 * match at the start of the string and the last at its end. For each of the others the leftmost
 * match is as good as any, so nothing is ever tried twice.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "src/scan/kernel/text.h"

/* A longer pattern is declined, because it is compiled for each batch. */
#define MAX_PATTERN_BYTES 4096

/* Literal bytes, and then a number of underscores. Either may be absent. */
typedef struct Piece
{
	FlakeString literal;
	uint32 wildcards;
} Piece;

/* %_ means the same as _%, so a segment after the first never starts with an underscore. */
typedef struct Segment
{
	Piece *first;
	Piece *last;
} Segment;

typedef struct Pattern
{
	Segment *head;
	Segment *tail; /* the same as "head" if there is no % */
	bool utf8;
} Pattern;

static Piece *
start_piece(Piece *piece, const char *bytes)
{
	*piece = (Piece){.literal = {bytes, 0}};
	return piece;
}

/* Was the last thing in the pattern so far a % sign? */
static bool
follows_percent(const Pattern *pattern)
{
	return pattern->tail != pattern->head && pattern->tail->first->literal.length == 0;
}

/* False for a pattern that ends in its escape character, which is an error for some strings. */
static bool
compile(FlakeString source, FlakeArena *arena, Pattern *pattern)
{
	char *bytes = flake_arena_alloc(arena, source.length);
	Piece *piece = start_piece(flake_arena_array(arena, Piece, source.length + 1), bytes);

	pattern->utf8 = flake_is_utf8();
	pattern->head = pattern->tail = flake_arena_array(arena, Segment, source.length + 1);
	*pattern->head = (Segment){piece, piece};
	for (const char *next = source.data; next < flake_string_end(source); next++)
	{
		if (*next == '_')
			(follows_percent(pattern) ? piece - 1 : piece)->wildcards++;
		else if (*next != '%')
		{
			if (*next == '\\' && ++next == flake_string_end(source))
				return false;
			if (piece->wildcards > 0)
				piece = pattern->tail->last = start_piece(piece + 1, bytes);
			*bytes++ = *next;
			piece->literal.length++;
		}
		else if (!follows_percent(pattern))
		{
			piece = start_piece(piece + 1, bytes);
			*++pattern->tail = (Segment){piece, piece};
		}
	}
	return true;
}

/* The end of the segment's match that starts at "next", or NULL. */
static FLAKE_INLINE const char *
match_forwards(const Pattern *pattern, const Segment *segment, const char *next, const char *end)
{
	for (const Piece *piece = segment->first; piece <= segment->last; piece++)
	{
		if (end - next < piece->literal.length ||
			!flake_bytes_equal(next, piece->literal.data, piece->literal.length))
			return NULL;
		next += piece->literal.length;
		for (uint32 wildcard = 0; wildcard < piece->wildcards; wildcard++)
		{
			if (next == end)
				return NULL;
			next = flake_next_character(next, end, pattern->utf8);
		}
	}
	return next;
}

/* The start of the last segment's match that stops at "end", or NULL. */
static FLAKE_INLINE const char *
match_backwards(const Pattern *pattern, const char *start, const char *end)
{
	for (const Piece *after = pattern->tail->last + 1; after > pattern->tail->first; after--)
	{
		FlakeString literal = after[-1].literal;

		for (uint32 wildcard = 0; wildcard < after[-1].wildcards; wildcard++)
		{
			if (end == start)
				return NULL;
			end = flake_previous_character(end, start, pattern->utf8);
		}
		if (end - start < literal.length ||
			!flake_bytes_equal(end - literal.length, literal.data, literal.length))
			return NULL;
		end -= literal.length;
	}
	return end;
}

/* The end of the segment's leftmost match, or NULL. */
static FLAKE_INLINE const char *
match_anywhere(const Pattern *pattern, const Segment *segment, const char *next, const char *end)
{
	for (; (next = flake_find_bytes(next, end, segment->first->literal)) != NULL; next++)
	{
		const char *after = match_forwards(pattern, segment, next, end);

		if (after != NULL)
			return after;
		CHECK_FOR_INTERRUPTS();
	}
	return NULL;
}

static FLAKE_INLINE bool
matches(const Pattern *pattern, FlakeString string)
{
	const char *end = flake_string_end(string);
	const char *next = match_forwards(pattern, pattern->head, string.data, end);

	if (next == NULL || pattern->head == pattern->tail)
		return next == end;
	end = match_backwards(pattern, next, end);
	if (end == NULL)
		return false;
	for (const Segment *segment = pattern->head + 1; next && segment < pattern->tail; segment++)
		next = match_anywhere(pattern, segment, next, end);
	return next != NULL;
}

static bool
is_literal(const Segment *segment)
{
	return segment->first->wildcards == 0;
}

static bool
is_empty(const Segment *segment)
{
	return is_literal(segment) && segment->first->literal.length == 0;
}

/* For 'abc%' and '%abc'. With a short literal it has no branch on the data. */
static FLAKE_INLINE void
match_one_end(FlakeString literal, bool at_start, const FlakeString *strings, int count,
			  int64 *restrict result)
{
	for (int row = 0; row < count; row++)
	{
		bool fits = strings[row].length >= literal.length;
		uint32 offset = at_start ? 0 : Max(strings[row].length, literal.length) - literal.length;

		if (literal.length > FLAKE_CHUNK_BYTES && !fits)
			result[row] = false;
		else
			result[row] =
				fits & flake_bytes_equal(strings[row].data + offset, literal.data, literal.length);
	}
}

/* The longest literal between the first and the last %. Every match contains it. */
static FlakeString
longest_inner_literal(const Pattern *pattern)
{
	FlakeString longest = flake_empty_string;

	for (const Piece *piece = pattern->head->last + 1; piece < pattern->tail->first; piece++)
	{
		if (piece->literal.length > longest.length)
			longest = piece->literal;
	}
	return longest;
}

/*
 * Counts the rows that follow each other in memory, and finds where they end. What lies between
 * two of them is the padding of the first, so all of it can be read. The first row is not empty,
 * and other empty ones may point anywhere.
 */
static FLAKE_INLINE int
measure_run(const FlakeString *strings, int count, const char **run_end)
{
	const char *end = flake_string_end(strings[0]);
	int row = 1;

	for (; row < count; row++)
	{
		if (strings[row].length == 0)
			continue;
		if (unlikely((uintptr_t) strings[row].data - (uintptr_t) end > FLAKE_PADDING))
			break;
		end = flake_string_end(strings[row]);
	}
	*run_end = end;
	return row;
}

/* Searches all the bytes of a run at once, and looks only at the rows where the needle is found. */
static FLAKE_INLINE void
match_run(const Pattern *pattern, FlakeString needle, const FlakeString *strings, const char *end,
		  int64 *result)
{
	bool needle_decides = pattern->tail == pattern->head + 2 && is_literal(pattern->head + 1);
	const char *next = strings[0].data;

	while ((next = flake_find_bytes(next, end, needle)) != NULL)
	{
		for (; strings->length == 0 || flake_string_end(*strings) <= next; strings++)
			result++;
		if (next < strings->data)
		{
			next = strings->data;
			continue;
		}
		*result = needle_decides ? next + needle.length <= flake_string_end(*strings)
								 : matches(pattern, *strings);
		next = flake_string_end(*strings);
	}
}

/* For a pattern that starts and ends with % and has a literal between. */
static FLAKE_INLINE void
match_by_search(const Pattern *pattern, const FlakeString *strings, int count, int64 *result)
{
	FlakeString needle = longest_inner_literal(pattern);

	memset(result, 0, count * sizeof(int64));
	for (int row = 0, rows; row < count; row += rows)
	{
		const char *end;

		rows = 1;
		if (strings[row].length == 0)
			continue;
		rows = measure_run(strings + row, count - row, &end);
		match_run(pattern, needle, strings + row, end, result + row);
	}
}

static FLAKE_INLINE bool
like_body(FlakeKernelCall *call, const FlakeString *strings, FlakeString source)
{
	int count = call->count;
	int64 *result = flake_result_ints(call);
	Pattern pattern;
	int64 inner_segments;

	if (!compile(source, call->arena, &pattern))
		return false;
	inner_segments = pattern.tail - pattern.head - 1;
	if (inner_segments == 0 && is_literal(pattern.head) && is_empty(pattern.tail))
		match_one_end(pattern.head->first->literal, true, strings, count, result);
	else if (inner_segments == 0 && is_empty(pattern.head) && is_literal(pattern.tail))
		match_one_end(pattern.tail->first->literal, false, strings, count, result);
	else if (inner_segments > 0 && is_empty(pattern.head) && is_empty(pattern.tail))
		match_by_search(&pattern, strings, count, result);
	else
	{
		for (int row = 0; row < count; row++)
			result[row] = matches(&pattern, strings[row]);
	}
	if (call->variant)
	{
		for (int row = 0; row < count; row++)
			result[row] ^= 1;
	}
	return true;
}

FLAKE_DISPATCH(bool, match_pattern,
			   (FlakeKernelCall * call, const FlakeString *strings, FlakeString source),
			   (call, strings, source), like_body(call, strings, source))

static bool
has_usable_pattern(const FlakeKernelCall *call)
{
	return call->args[1].constant && call->args[1].strings[0].length <= MAX_PATTERN_BYTES;
}

static bool
like(FlakeKernelCall *call)
{
	return has_usable_pattern(call) &&
		   match_pattern(call, call->args[0].strings, call->args[1].strings[0]);
}

/* In UTF-8, PostgreSQL too applies lower() to both sides. */
static bool
like_any_case(FlakeKernelCall *call)
{
	const FlakeString *source;
	const FlakeString *strings;

	if (!has_usable_pattern(call))
		return false;
	source = flake_lower_strings(call, call->args[1].strings, call->args[1].nulls, 1);
	strings = flake_lower_strings(call, call->args[0].strings, call->result.nulls, call->count);
	return strings != NULL && match_pattern(call, strings, *source);
}

static bool
can_ignore_case(Oid collation)
{
	return flake_is_utf8() && flake_can_search(collation) && flake_has_ascii_case(collation);
}

static const FlakeKernelEntry like_entries[] = {
	{F_TEXTLIKE, like, false},
	{F_TEXTNLIKE, like, true},
	{F_BPCHARLIKE, like, false},
	{F_BPCHARNLIKE, like, true},
};

static const FlakeKernelEntry ilike_entries[] = {
	{F_TEXTICLIKE, like_any_case, false},
	{F_TEXTICNLIKE, like_any_case, true},
	{F_BPCHARICLIKE, like_any_case, false},
	{F_BPCHARICNLIKE, like_any_case, true},
};

const FlakeKernelFamily flake_like_kernels = {like_entries, lengthof(like_entries),
											  flake_can_search};
const FlakeKernelFamily flake_ilike_kernels = {ilike_entries, lengthof(ilike_entries),
											   can_ignore_case};
