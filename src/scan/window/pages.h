/*
 * The rows that a window can still need, by their number in its input.
 *
 * The newest page is the input's current batch itself, so rows are copied only if they are still
 * needed when the next batch is read. Past the allowance, the pages used least recently are
 * spilled. Pages that are inserted are kept packed, and only a few are unpacked at a time.
 */
#ifndef FLAKE_WINDOW_PAGES_H
#define FLAKE_WINDOW_PAGES_H

#include "lib/ilist.h"

#include "src/scan/memory/tape.h"
#include "src/scan/operator/stage.h"

/* What starts at a row. A partition starts a group of peers too, and may have both bits set. */
typedef enum FlakeLevel
{
	FLAKE_LEVEL_NONE,
	FLAKE_LEVEL_PEERS,
	FLAKE_LEVEL_PARTITION,
	FLAKE_LEVELS
} FlakeLevel;

typedef struct FlakePage
{
	int64 first;
	int count;
	int64 highest_level;
	const int64 *levels;

	FlakeBatch *batch; /* of the newest page */

	/* Of any other page. "columns" is NULL while it is only on the tape or in the archive. */
	FlakeVector *columns;
	FlakeString message;
	FlakeArena message_arena;
	FlakeArena column_arena;
	dlist_node recency;
	int pins;
	int loads;
	bool is_archived;
	bool is_on_tape;
	FlakeTapeMark mark;
} FlakePage;

typedef struct FlakePages
{
	FlakeStage *stage;
	FlakeStage *input;
	List *pages;
	List *cursors;
	int64 rows;						/* read so far */
	int64 last_start[FLAKE_LEVELS]; /* the last row with at least that level */

	dlist_head residents; /* the one used last comes last */
	int resident_count;
	Size resident_bytes;
	Size other_bytes;	/* that the stage holds besides */
	FlakeArena archive; /* the messages of inserted pages, as far as they fit */
	FlakeTape *tape;
	FlakeTapeReader *reader;
	int taped_count;
} FlakePages;

/* Keeps one page in memory, until it moves or flake_pages_retain() is called. */
typedef struct FlakePageCursor
{
	FlakePages *pages;
	FlakePage *page;
	int64 first;
	int64 end;
} FlakePageCursor;

/* For an execution, in the stage's context. */
extern FlakePages *flake_pages_create(FlakeStage *stage);
extern void flake_pages_close(FlakePages *pages);

/* Before the input's next batch is read: forgets the rows before "first", and copies the others. */
extern void flake_pages_retain(FlakePages *pages, int64 first);

extern void flake_pages_add(FlakePages *pages, FlakeBatch *batch, const int64 *levels);

/*
 * Copies rows that have no page yet, while none is a batch. The last of "columns" has their levels.
 * This may leave gaps, in which no row must be sought.
 */
extern void flake_pages_insert(FlakePages *pages, int64 first, const FlakeVector *columns,
							   int count);

/* Adds "distance" to the number of each row. */
extern void flake_pages_renumber(FlakePages *pages, int64 distance);

/* The first row from "row" on with at least that level, or the number of rows so far. */
extern int64 flake_pages_next_start(FlakePageCursor *cursor, int64 row, FlakeLevel level);

extern void flake_page_cursor_init(FlakePageCursor *cursor, FlakePages *pages);
extern void flake_page_cursor_move(FlakePageCursor *cursor, int64 row);

/* Returns the row's position in the cursor's page. */
static inline int
flake_page_cursor_seek(FlakePageCursor *cursor, int64 row)
{
	if (unlikely(row < cursor->first || row >= cursor->end))
		flake_page_cursor_move(cursor, row);
	return (int) (row - cursor->first);
}

static inline const FlakeVector *
flake_page_column(const FlakePageCursor *cursor, int column)
{
	const FlakePage *page = cursor->page;

	return page->batch ? flake_stage_target(cursor->pages->input, page->batch, column)
					   : &page->columns[column];
}

/* A column of the cursor's page, for the rows at "positions" counted from "first". */
extern FlakeVector flake_page_load(const FlakePageCursor *cursor, int column, int64 first,
								   const FlakePosition *positions, int count, FlakeArena *arena);

#endif
