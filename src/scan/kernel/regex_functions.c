/*
 * The operators and functions of regular expressions, with a constant pattern and flags.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "regex/regex.h"
#include "utils/memutils.h"

#include "src/base/array.h"
#include "src/scan/kernel/regex.h"
#include "src/scan/kernel/text.h"

#define MOST_PATTERN_BYTES 4096
#define MOST_PIECES (1024 * 1024)

/* Bits of a variant. */
#define NEGATED 1
#define ANY_CASE 2
#define FIRST_GROUP 4

typedef struct Options
{
	int flags;
	bool global;
	uint32 groups;
} Options;

/* A call's state: the last pattern. */
typedef struct Compiled
{
	MemoryContext context;
	FlakeString pattern;
	Options options;
	FlakeRegex *regex; /* NULL if it is left to PostgreSQL */
} Compiled;

/* Some literal bytes of a replacement, and then a group or -1. */
typedef struct Substitute
{
	FlakeString literal;
	int group;
} Substitute;

typedef struct Replacer
{
	FlakeRegex *regex;
	bool global;
	bool utf8;
	Substitute *substitutes;
	int substitute_count;

	FlakeString *pieces; /* of the current row's result */
	int64 piece_count;
	int64 piece_capacity;
	uint64 bytes; /* in the results so far */
} Replacer;

/* Takes the common flags from an argument, if the function has it. False for any other. */
static bool
read_flags(const FlakeVector *argument, Options *options)
{
	FlakeString letters = argument->lanes ? argument->strings[0] : flake_empty_string;

	for (const char *letter = letters.data; letter < flake_string_end(letters); letter++)
	{
		if (*letter == 'g')
			options->global = true;
		else if (*letter == 'i')
			options->flags |= REG_ICASE;
		else if (*letter == 'n' || *letter == 'm')
			options->flags |= REG_NEWLINE;
		else
			return false;
	}
	return argument->lanes == NULL || argument->constant;
}

static void
compile_pattern(FlakeKernelCall *call, Compiled *compiled, FlakeString pattern, Options options)
{
	MemoryContext caller = MemoryContextSwitchTo(compiled->context);
	FlakeRegex *regex;

	/* It stays invalid if compiling is cancelled. */
	compiled->options.flags = 0;
	MemoryContextReset(compiled->context);
	regex = flake_regex_compile(pattern, options.flags, options.groups, call->collation);
	*compiled = (Compiled){compiled->context,
						   flake_string_copy(pattern, flake_arena_create(compiled->context)),
						   options, regex};
	MemoryContextSwitchTo(caller);
}

/* NULL declines. */
static FlakeRegex *
regex_for(FlakeKernelCall *call, Options options)
{
	FlakeString pattern = call->args[1].strings[0];
	Compiled *compiled = call->state;

	if (!call->args[1].constant || pattern.length > MOST_PATTERN_BYTES)
		return NULL;
	if (compiled == NULL)
	{
		call->state = compiled = MemoryContextAllocZero(call->context, sizeof(Compiled));
		compiled->context =
			AllocSetContextCreate(call->context, "flake regex", ALLOCSET_DEFAULT_SIZES);
	}
	if (compiled->options.flags != options.flags || compiled->options.groups != options.groups ||
		!flake_string_equal(compiled->pattern, pattern))
		compile_pattern(call, compiled, pattern, options);
	if (compiled->regex == NULL || flake_regex_gave_up(compiled->regex))
		return NULL;
	flake_regex_resume(compiled->regex);
	return compiled->regex;
}

static bool
match(FlakeKernelCall *call)
{
	Options options = {REG_ADVANCED | REG_NOSUB | (call->variant & ANY_CASE ? REG_ICASE : 0)};
	FlakeRegex *regex;
	int64 *result;

	if (!read_flags(&call->args[2], &options) || options.global ||
		(regex = regex_for(call, options)) == NULL)
		return false;
	result = flake_result_ints(call);
	for (int row = 0; row < call->count; row++)
	{
		CHECK_FOR_INTERRUPTS();
		result[row] =
			flake_regex_matches(regex, call->args[0].strings[row]) ^ (call->variant & NEGATED);
	}
	return !flake_regex_gave_up(regex);
}

static bool
extract(FlakeKernelCall *call)
{
	bool wants_group = call->variant == FIRST_GROUP;
	FlakeRegex *regex =
		regex_for(call, (Options){.flags = REG_ADVANCED, .groups = wants_group << 1});
	FlakeString *result = flake_result_strings(call);
	bool *nulls = flake_arena_array(call->arena, bool, call->count);
	int group;

	if (regex == NULL)
		return false;
	group = wants_group && flake_regex_has_groups(regex);
	for (int row = 0; row < call->count; row++)
	{
		FlakeString subject = call->args[0].strings[row];
		FlakeString groups[FLAKE_REGEX_GROUPS];

		CHECK_FOR_INTERRUPTS();
		nulls[row] = flake_vector_is_null(&call->result, row) ||
					 !flake_regex_find(regex, subject, subject.data, groups) ||
					 groups[group].data == NULL;
		result[row] = nulls[row] ? flake_empty_string : groups[group];
	}
	call->result.nulls = memchr(nulls, true, call->count) ? nulls : NULL;
	return !flake_regex_gave_up(regex);
}

/* Returns a bit for each group that it names. A backslash that escapes nothing stands for itself.
 */
static uint32
parse_replacement(Replacer *replacer, FlakeString source, FlakeArena *arena)
{
	const char *end = flake_string_end(source);
	const char *start = source.data;
	Substitute *next = flake_arena_array(arena, Substitute, source.length / 2 + 1);
	uint32 groups = 0;

	replacer->substitutes = next;
	for (const char *byte = start; byte + 1 < end; byte++)
	{
		int group = byte[1] == '&' ? 0 : byte[1] >= '1' && byte[1] <= '9' ? byte[1] - '0' : -1;

		if (*byte != '\\' || (group < 0 && byte[1] != '\\'))
			continue;
		*next++ = (Substitute){flake_string_between(start, byte + (group < 0)), group};
		groups |= group > 0 ? 1U << group : 0;
		start = ++byte + 1;
	}
	*next++ = (Substitute){flake_string_between(start, end), -1};
	replacer->substitute_count = (int) (next - replacer->substitutes);
	return groups;
}

static inline void
add_piece(Replacer *replacer, FlakeString piece)
{
	if (piece.length == 0)
		return;
	replacer->pieces =
		flake_array_grow(CurrentMemoryContext, replacer->pieces, replacer->piece_count,
						 &replacer->piece_capacity, sizeof(FlakeString));
	replacer->pieces[replacer->piece_count++] = piece;
}

/* False if there are too many. */
static bool
list_pieces(Replacer *replacer, FlakeString subject)
{
	const char *end = flake_string_end(subject);
	const char *copied = subject.data;
	FlakeString groups[FLAKE_REGEX_GROUPS];

	replacer->piece_count = 0;
	for (const char *from = copied; flake_regex_find(replacer->regex, subject, from, groups);)
	{
		CHECK_FOR_INTERRUPTS();
		add_piece(replacer, flake_string_between(copied, groups[0].data));
		for (int index = 0; index < replacer->substitute_count; index++)
		{
			add_piece(replacer, replacer->substitutes[index].literal);
			if (replacer->substitutes[index].group >= 0)
				add_piece(replacer, groups[replacer->substitutes[index].group]);
		}
		if (replacer->piece_count > MOST_PIECES)
			return false;
		from = copied = flake_string_end(groups[0]);
		if (!replacer->global || groups[0].data == end)
			break;
		if (groups[0].length == 0)
			from = flake_next_character(from, end, replacer->utf8);
	}
	add_piece(replacer, flake_string_between(copied, end));
	return true;
}

/* A single piece needs no copy. False if the batch has grown too large. */
static bool
join_pieces(FlakeKernelCall *call, Replacer *replacer, FlakeString *result)
{
	uint64 size = flake_total_length(replacer->pieces, (int) replacer->piece_count);
	char *start;
	char *next;

	if (replacer->piece_count <= 1)
	{
		*result = size > 0 ? replacer->pieces[0] : flake_empty_string;
		return true;
	}
	if ((replacer->bytes += size) > FLAKE_MAX_RESULT_BYTES)
		return false;
	next = start = flake_result_bytes(call, size);
	for (int64 index = 0; index < replacer->piece_count; index++)
		next = flake_append(next, replacer->pieces[index]);
	*result = flake_string_between(start, next);
	return true;
}

static bool
replace(FlakeKernelCall *call)
{
	FlakeString *result = flake_result_strings(call);
	Replacer replacer = {.utf8 = flake_is_utf8()};
	Options options = {REG_ADVANCED};
	bool fits = true;

	if (!call->args[2].constant || call->args[2].strings[0].length > MOST_PATTERN_BYTES ||
		!read_flags(&call->args[3], &options))
		return false;
	options.groups = parse_replacement(&replacer, call->args[2].strings[0], call->arena);
	options.flags |= options.groups == 0 ? REG_NOSUB : 0;
	replacer.global = options.global;
	if ((replacer.regex = regex_for(call, options)) == NULL)
		return false;
	for (int row = 0; row < call->count && fits; row++)
	{
		CHECK_FOR_INTERRUPTS();
		fits = list_pieces(&replacer, call->args[0].strings[row]) &&
			   join_pieces(call, &replacer, &result[row]);
	}
	if (replacer.pieces != NULL)
		pfree(replacer.pieces);
	return fits && !flake_regex_gave_up(replacer.regex);
}

static const FlakeKernelEntry entries[] = {
	{F_TEXTREGEXEQ, match},
	{F_TEXTREGEXNE, match, NEGATED},
	{F_TEXTICREGEXEQ, match, ANY_CASE},
	{F_TEXTICREGEXNE, match, ANY_CASE | NEGATED},
	{F_BPCHARREGEXEQ, match},
	{F_BPCHARREGEXNE, match, NEGATED},
	{F_BPCHARICREGEXEQ, match, ANY_CASE},
	{F_BPCHARICREGEXNE, match, ANY_CASE | NEGATED},
	{F_REGEXP_LIKE_TEXT_TEXT, match},
	{F_REGEXP_LIKE_TEXT_TEXT_TEXT, match},
	{F_SUBSTRING_TEXT_TEXT, extract, FIRST_GROUP},
	{F_REGEXP_SUBSTR_TEXT_TEXT, extract},
	{F_REGEXP_REPLACE_TEXT_TEXT_TEXT, replace},
	{F_REGEXP_REPLACE_TEXT_TEXT_TEXT_TEXT, replace},
};

const FlakeKernelFamily flake_regex_kernels = {entries, lengthof(entries), flake_can_search};
