/*
 * Evaluates a window function's arguments on the rows that it asks for. It does a whole page at
 * once, unless that could raise an error for a row that PostgreSQL would never have looked at.
 */
#ifndef FLAKE_WINDOW_ARGUMENTS_H
#define FLAKE_WINDOW_ARGUMENTS_H

#include "src/scan/window/pages.h"

typedef struct FlakeArguments
{
	FlakeSource source;
	FlakeProgram *program;
	List *exprs;
	FlakeArena *arena;

	FlakePageCursor cursor; /* its range is cut down to the rows in "vectors" */
	FlakeVector *vectors;
	bool wants_all_rows;
	int64 declined_page; /* the first row of the last page that could not be done at once */
} FlakeArguments;

/* Once for a node. "exprs" are over the stage's columns. */
extern void flake_arguments_init(FlakeArguments *arguments, FlakeStage *stage, List *exprs);

/* "wants_all_rows" promises that every row will be asked for. */
extern void flake_arguments_open(FlakeArguments *arguments, FlakePages *pages, bool wants_all_rows);

extern void flake_arguments_evaluate(FlakeArguments *arguments, int64 first, int64 end);

/* Some positions in FlakeArguments.vectors. */
typedef struct FlakePiece
{
	int first;
	int end;
} FlakePiece;

/* The first of the rows from *next up to "end", and as many more as are at hand. Advances *next. */
static inline FlakePiece
flake_arguments_next(FlakeArguments *arguments, int64 *next, int64 end)
{
	const FlakePageCursor *cursor = &arguments->cursor;
	int64 first = *next;

	if (unlikely(first < cursor->first || first >= cursor->end))
		flake_arguments_evaluate(arguments, first, end);
	*next = Min(end, cursor->end);
	return (FlakePiece){(int) (first - cursor->first), (int) (*next - cursor->first)};
}

/* The only argument, an integer, for one row. False if it is NULL. */
static inline bool
flake_arguments_integer(FlakeArguments *arguments, int64 row, int64 *value)
{
	int position = flake_arguments_next(arguments, &row, row + 1).first;

	*value = arguments->vectors->ints[position];
	return !flake_vector_is_null(arguments->vectors, position);
}

#endif
