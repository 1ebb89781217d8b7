/*
 * Visits the bytes of a text that may have a meaning, such as quotes and line ends, and passes
 * over all others 64 at a time.
 */
#ifndef FLAKE_MARKS_H
#define FLAKE_MARKS_H

#define FLAKE_MARK_BLOCK 64

/* Besides these, line feeds and carriage returns are always marks. */
typedef struct FlakeMarkSet
{
	char bytes[3];
} FlakeMarkSet;

typedef struct FlakeMarks
{
	const char *block;
	const char *end;
	uint64 left; /* a bit for each mark of the block that has not been visited */
	FlakeMarkSet set;
} FlakeMarks;

/* FLAKE_PADDING bytes after "end" must be readable. */
extern uint64 flake_marks_in_block(const char *block, const char *end, FlakeMarkSet set);

static inline FlakeMarks
flake_marks_from(const char *start, const char *end, FlakeMarkSet set)
{
	return (FlakeMarks){start, end, flake_marks_in_block(start, end, set), set};
}

/* NULL after the last. */
static inline const char *
flake_marks_next(FlakeMarks *marks)
{
	const char *mark;

	while (marks->left == 0)
	{
		if (marks->end - marks->block <= FLAKE_MARK_BLOCK)
			return NULL;
		marks->block += FLAKE_MARK_BLOCK;
		marks->left = flake_marks_in_block(marks->block, marks->end, marks->set);
	}
	mark = marks->block + __builtin_ctzll(marks->left);
	marks->left &= marks->left - 1;
	return mark;
}

#endif
