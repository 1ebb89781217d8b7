/*
 * The field scanner. It raises no error: what it declines is left to PostgreSQL's own.
 */
#include "postgres.h"

#include "src/base/cpu.h"
#include "src/load/copy/fields.h"
#include "src/load/copy/marks.h"

static const FlakeString null_field = {NULL, 0};

FlakeFieldRules
flake_field_rules(CopyFromState state)
{
	int count = list_length(state->attnumlist);
	FlakeFieldRules rules = {
		.dialect = flake_dialect(&state->opts),
		.ends_with_return = state->eol_type == EOL_CRNL,
		.null_text = {state->opts.null_print, state->opts.null_print_len},
		.count = count,
		.is_never_null = palloc(count * sizeof(bool)),
		.is_null_in_quotes = palloc(count * sizeof(bool)),
	};

	for (int field = 0; field < count; field++)
	{
		int attribute = list_nth_int(state->attnumlist, field) - 1;

		rules.is_never_null[field] = state->opts.force_notnull_flags[attribute];
		rules.is_null_in_quotes[field] = state->opts.force_null_flags[attribute];
	}
	return rules;
}

static inline FlakeString
between(const char *start, const char *end)
{
	return (FlakeString){start, (uint32) (end - start)};
}

static inline bool
is_null_text(const FlakeFieldRules *rules, FlakeString text)
{
	if (text.length != rules->null_text.length)
		return false;
	for (uint32 index = 0; index < text.length; index++)
		if (text.data[index] != rules->null_text.data[index])
			return false;
	return true;
}

static inline bool
is_line_end(char byte)
{
	return byte == '\n' || byte == '\r';
}

static FlakeString
without_csv_escapes(FlakeDialect dialect, FlakeString text, FlakeArena *arena)
{
	char *plain = flake_arena_alloc(arena, text.length);
	uint32 length = 0;

	for (uint32 index = 0; index < text.length; index++)
	{
		char next = text.data[index + 1];

		if (text.data[index] == dialect.escape && (next == dialect.escape || next == dialect.quote))
			index++;
		plain[length++] = text.data[index];
	}
	return (FlakeString){plain, length};
}

/* After an opening quote at "start". Returns the mark that follows the closing one, or NULL. */
static FLAKE_INLINE const char *
cut_quoted(FlakeDialect dialect, const char *start, FlakeMarks *marks, FlakeString *field,
		   FlakeArena *arena)
{
	bool has_escapes = false;
	const char *mark;

	for (;;)
	{
		mark = flake_marks_next(marks);
		if (mark == NULL || is_line_end(*mark) || mark + 1 == marks->end)
			return NULL;
		if (*mark == dialect.escape && (mark[1] == dialect.escape || mark[1] == dialect.quote))
		{
			has_escapes = true;
			flake_marks_next(marks);
		}
		else if (*mark == dialect.quote)
			break;
	}
	*field = between(start + 1, mark);
	if (has_escapes)
		*field = without_csv_escapes(dialect, *field, arena);
	return flake_marks_next(marks) == mark + 1 ? mark + 1 : NULL;
}

/* False if there is an escape by number. Valid text has no zero byte. */
static bool
remove_backslashes(FlakeString *text, FlakeArena *arena)
{
	static const char letters[] = "bfnrtv";
	static const char controls[] = "\b\f\n\r\t\v";
	char *plain = flake_arena_alloc(arena, text->length);
	uint32 length = 0;

	for (uint32 index = 0; index < text->length; index++)
	{
		char byte = text->data[index];

		if (byte == '\\')
		{
			const char *letter;

			byte = text->data[++index];
			if (byte == 'x' || (byte >= '0' && byte <= '7'))
				return false;
			letter = strchr(letters, byte);
			if (letter != NULL)
				byte = controls[letter - letters];
		}
		plain[length++] = byte;
	}
	*text = (FlakeString){plain, length};
	return true;
}

/* From a backslash at "mark". Returns the first mark that is neither one nor escaped, or NULL. */
static FLAKE_INLINE const char *
skip_backslashes(char delimiter, const char *mark, FlakeMarks *marks)
{
	while (mark != NULL && *mark == '\\')
	{
		if (mark + 1 == marks->end || is_line_end(mark[1]))
			return NULL;
		if (mark[1] == '\\' || mark[1] == delimiter)
			flake_marks_next(marks);
		mark = flake_marks_next(marks);
	}
	return mark;
}

/* Cuts a field whose first mark is not a delimiter. Returns the mark after it, or NULL. */
static FLAKE_INLINE const char *
cut_marked_field(const FlakeFieldRules *rules, int index, const char *start, const char *mark,
				 FlakeMarks *marks, FlakeString *field, FlakeArena *arena)
{
	if (rules->dialect.is_csv)
	{
		if (mark != start || *mark != rules->dialect.quote)
			return NULL;
		mark = cut_quoted(rules->dialect, start, marks, field, arena);
		if (mark != NULL && rules->is_null_in_quotes[index] && is_null_text(rules, *field))
			*field = null_field;
		return mark;
	}
	mark = skip_backslashes(rules->dialect.delimiter, mark, marks);
	if (mark == NULL)
		return NULL;
	*field = between(start, mark);
	if (is_null_text(rules, *field))
		*field = null_field;
	else if (!remove_backslashes(field, arena))
		return NULL;
	return mark;
}

static inline const char *
after_line_end(const FlakeFieldRules *rules, const char *mark, const char *end)
{
	if (rules->ends_with_return && (*mark++ != '\r' || mark == end))
		return NULL;
	return *mark == '\n' ? mark + 1 : NULL;
}

const char *
flake_cut_fields(const FlakeFieldRules *rules, const char *record, const char *end,
				 FlakeString *fields, FlakeArena *arena)
{
	char delimiter = rules->dialect.delimiter;
	FlakeMarkSet set = {{delimiter, rules->dialect.quote, rules->dialect.escape}};
	FlakeMarks marks = flake_marks_from(record, end, set);
	const char *start = record;
	int last = rules->count - 1;

	for (int index = 0;; index++)
	{
		const char *mark = flake_marks_next(&marks);

		if (unlikely(mark == NULL))
			return NULL;
		if (likely(*mark == delimiter) || is_line_end(*mark))
		{
			FlakeString text = between(start, mark);

			fields[index] =
				is_null_text(rules, text) && !rules->is_never_null[index] ? null_field : text;
		}
		else
			mark = cut_marked_field(rules, index, start, mark, &marks, &fields[index], arena);

		if (unlikely(mark == NULL))
			return NULL;
		if (index == last)
			return after_line_end(rules, mark, end);
		if (unlikely(*mark != delimiter))
			return NULL;
		start = mark + 1;
	}
}
