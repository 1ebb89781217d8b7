/*
 * Finding the end of a record.
 */
#include "postgres.h"

#include "src/load/copy/marks.h"
#include "src/load/copy/split.h"

FlakeDialect
flake_dialect(const CopyFormatOptions *options)
{
	if (options->csv_mode)
		return (FlakeDialect){true, options->delim[0], options->quote[0], options->escape[0]};
	return (FlakeDialect){false, options->delim[0], '\\', '\\'};
}

static FlakeSplit
stop_at(const char *start, const char *position, FlakeRecord *record, FlakeSplit outcome)
{
	record->length = position - start;
	return outcome;
}

static FlakeSplit
split_text(const char *start, FlakeMarks marks, FlakeRecord *record)
{
	const char *escaped = NULL;
	const char *mark;

	while ((mark = flake_marks_next(&marks)) != NULL)
	{
		if (mark == escaped || *mark == '\r')
			continue;
		if (*mark == '\n')
			return stop_at(start, mark + 1, record, FLAKE_SPLIT_FOUND);
		escaped = mark + 1;
		if (escaped == marks.end)
			return stop_at(start, mark, record, FLAKE_SPLIT_INCOMPLETE);
		if (*escaped == '.')
			return stop_at(start, mark, record, FLAKE_SPLIT_END_MARKER);
	}
	return stop_at(start, marks.end, record, FLAKE_SPLIT_INCOMPLETE);
}

/* The record is complete, so each byte that is looked at is there. */
static bool
is_csv_end_marker(const char *start)
{
	return start[0] == '\\' && start[1] == '.' && (start[2] == '\r' || start[2] == '\n');
}

static FlakeSplit
split_csv(FlakeDialect dialect, const char *start, FlakeMarks marks, FlakeRecord *record)
{
	const char *mark;

	while ((mark = flake_marks_next(&marks)) != NULL)
	{
		if (*mark == dialect.quote)
			record->is_in_quotes = !record->is_in_quotes;
		else if (!record->is_in_quotes)
		{
			if (*mark == '\n')
				return stop_at(start, mark + 1, record,
							   is_csv_end_marker(start) ? FLAKE_SPLIT_END_MARKER
														: FLAKE_SPLIT_FOUND);
		}
		else if (*mark == '\n')
			record->quoted_feeds++;
		else if (*mark == '\r')
			record->quoted_returns++;
		else if (mark + 1 == marks.end)
			return stop_at(start, mark, record, FLAKE_SPLIT_INCOMPLETE);
		else if (mark[1] == dialect.quote || mark[1] == dialect.escape)
			flake_marks_next(&marks);
	}
	return stop_at(start, marks.end, record, FLAKE_SPLIT_INCOMPLETE);
}

FlakeSplit
flake_split(FlakeDialect dialect, const char *start, const char *end, FlakeRecord *record)
{
	FlakeMarkSet set = {{dialect.quote, dialect.escape, dialect.escape}};
	FlakeMarks marks = flake_marks_from(start + record->length, end, set);

	return dialect.is_csv ? split_csv(dialect, start, marks, record)
						  : split_text(start, marks, record);
}
