/*
 * The rows that a window can still need. A page that is not the newest is a message of the wire
 * format, with the rows' levels as its last column.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "src/scan/operator/wire.h"
#include "src/scan/window/pages.h"

/* However low the allowance, so that a frame across a page's end does not read it for each row. */
#define FEWEST_RESIDENTS 4

/* An archived page that has had to be unpacked this often stays so, if there is room. */
#define MOST_LOADS 8

FlakePages *
flake_pages_create(FlakeStage *stage)
{
	FlakePages *pages = palloc0(sizeof(FlakePages));

	pages->stage = stage;
	pages->input = flake_stage_input(stage, 0);
	pages->archive.context = stage->context;
	dlist_init(&pages->residents);
	return pages;
}

void
flake_pages_close(FlakePages *pages)
{
	if (pages->tape != NULL)
		flake_tape_free(pages->tape);
	pages->tape = NULL;
}

static Size
page_bytes(const FlakePage *page)
{
	return page->message_arena.reserved + page->column_arena.reserved;
}

static Size
held_bytes(const FlakePages *pages)
{
	return pages->resident_bytes + pages->other_bytes + pages->archive.reserved +
		   sizeof(FlakePage) * list_length(pages->pages) +
		   (pages->tape ? flake_tape_memory(pages->tape) : 0);
}

static void
unload(FlakePages *pages, FlakePage *page)
{
	pages->resident_bytes -= page_bytes(page);
	pages->resident_count--;
	dlist_delete(&page->recency);
	flake_arena_free(&page->message_arena);
	flake_arena_free(&page->column_arena);
	page->columns = NULL;
	page->levels = NULL;
}

static void
write_to_tape(FlakePages *pages, FlakePage *page)
{
	if (pages->tape == NULL)
	{
		MemoryContext caller = MemoryContextSwitchTo(pages->stage->context);

		pages->tape = flake_tape_create(&pages->stage->account, 0);
		pages->reader = flake_tape_read(pages->tape);
		MemoryContextSwitchTo(caller);
	}
	page->mark = flake_tape_mark(pages->tape);
	flake_tape_write(pages->tape, page->message);
	page->is_on_tape = true;
	pages->taped_count++;
}

static void
keep_within_allowance(FlakePages *pages)
{
	Size allowance = flake_account_allowance(&pages->stage->account);
	dlist_mutable_iter iter;

	dlist_foreach_modify(iter, &pages->residents)
	{
		FlakePage *page = dlist_container(FlakePage, recency, iter.cur);

		if (held_bytes(pages) <= allowance || pages->resident_count <= FEWEST_RESIDENTS)
			break;
		if (page->pins > 0)
			continue;
		if (!page->is_on_tape && !page->is_archived)
			write_to_tape(pages, page);
		unload(pages, page);
	}
	flake_account_set(&pages->stage->account, held_bytes(pages));
}

/* Unpacking is cheaper than fresh memory. */
static void
unload_archived(FlakePages *pages)
{
	dlist_node *node = dlist_tail_node(&pages->residents);
	FlakePage *page;

	if (pages->resident_count <= FEWEST_RESIDENTS)
		return;
	for (int newer = 0; newer < FEWEST_RESIDENTS; newer++)
		node = dlist_prev_node(&pages->residents, node);
	page = dlist_container(FlakePage, recency, node);
	if (page->is_archived && page->pins == 0 && page->loads < MOST_LOADS)
		unload(pages, page);
}

/* The page's message is in its arena, or in the archive. */
static void
unpack(FlakePages *pages, FlakePage *page)
{
	int column_count = pages->input->target_count + 1;

	page->columns = flake_arena_array(&page->column_arena, FlakeVector, column_count);
	page->count =
		flake_wire_unpack(page->message, page->columns, column_count, &page->column_arena);
	page->levels = page->columns[column_count - 1].ints;
	dlist_push_tail(&pages->residents, &page->recency);
	pages->resident_count++;
	pages->resident_bytes += page_bytes(page);
}

static void
read_from_tape(FlakePages *pages, FlakePage *page)
{
	flake_tape_seek(pages->reader, page->mark);
	if (!flake_tape_next(pages->reader, &page->message))
		elog(ERROR, "spilled rows of a window are missing");
	page->message = flake_string_copy(page->message, &page->message_arena);
}

static FlakePage *
create_page(FlakePages *pages, int64 first)
{
	FlakePage *page = palloc0(sizeof(FlakePage));
	int index = list_length(pages->pages);

	page->first = first;
	page->message_arena.context = page->column_arena.context = pages->stage->context;
	while (index > 0 && ((FlakePage *) list_nth(pages->pages, index - 1))->first > first)
		index--;
	pages->pages = list_insert_nth(pages->pages, index, page);
	return page;
}

static int64
highest_level(const FlakePage *page)
{
	int64 levels = 0;

	for (int row = 0; row < page->count; row++)
		levels |= page->levels[row];
	return Min(levels, FLAKE_LEVEL_PARTITION);
}

/* The rows of "batch" at "positions" counted from "skipped". */
static FlakeBatch *
narrow_batch(FlakeBatch *batch, int skipped, const FlakePosition *positions, int count)
{
	FlakePosition *rows = flake_positions_alloc(batch->arena, count);

	for (int i = 0; i < count; i++)
		rows[i] = (FlakePosition) (skipped + flake_position(positions, i));
	return flake_batch_narrow(batch, rows, count);
}

/* Appends pages with the rows of "newest" from "first" on. */
static void
copy_rows(FlakePages *pages, const FlakePage *newest, int64 first)
{
	int column_count = pages->input->target_count;
	int skipped = (int) (first - newest->first);
	FlakeBatch *batch = narrow_batch(newest->batch, skipped, NULL, newest->count - skipped);
	FlakeVector *columns = flake_arena_array(batch->arena, FlakeVector, column_count + 1);

	for (int i = 0; i < column_count; i++)
		columns[i] = *flake_stage_target(pages->input, batch, i);
	columns[column_count] = (FlakeVector){.kind = FLAKE_INT, .ints = newest->levels + skipped};
	for (int done = 0; done < batch->count;)
	{
		FlakePage *page = create_page(pages, first + done);

		done = flake_wire_pack(columns, column_count + 1, done, batch->count, &page->message_arena,
							   &page->message);
		unpack(pages, page);
		page->highest_level = highest_level(page);
		keep_within_allowance(pages);
	}
}

static void
forget_before(FlakePages *pages, int64 first)
{
	int forgotten = 0;

	for (; forgotten < list_length(pages->pages); forgotten++)
	{
		FlakePage *page = list_nth(pages->pages, forgotten);

		if (page->first + page->count > first)
			break;
		if (page->columns != NULL)
			unload(pages, page);
		pages->taped_count -= page->is_on_tape;
		pfree(page);
	}
	pages->pages = list_delete_first_n(pages->pages, forgotten);
	if (pages->taped_count == 0)
		flake_pages_close(pages);
}

static void
release(FlakePageCursor *cursor)
{
	if (cursor->page != NULL)
		cursor->page->pins--;
	*cursor = (FlakePageCursor){.pages = cursor->pages};
}

void
flake_pages_retain(FlakePages *pages, int64 first)
{
	FlakePage *newest;
	ListCell *cell;

	foreach(cell, pages->cursors)
		release(lfirst(cell));
	forget_before(pages, first);
	if (pages->pages == NIL || (newest = llast(pages->pages))->batch == NULL)
		return;
	pages->pages = list_delete_last(pages->pages);
	copy_rows(pages, newest, Max(first, newest->first));
	pfree(newest);
}

static void
count_rows(FlakePages *pages, FlakePage *page)
{
	int row = page->count - 1;

	page->highest_level = highest_level(page);
	for (int level = FLAKE_LEVEL_PEERS; level <= page->highest_level; level++)
	{
		while (page->levels[row] < level)
			row--;
		pages->last_start[level] = Max(pages->last_start[level], page->first + row);
	}
	pages->rows = Max(pages->rows, page->first + page->count);
	flake_account_set(&pages->stage->account, held_bytes(pages));
}

void
flake_pages_add(FlakePages *pages, FlakeBatch *batch, const int64 *levels)
{
	FlakePage *page = create_page(pages, pages->rows);

	page->count = batch->count;
	page->batch = batch;
	page->levels = levels;
	count_rows(pages, page);
}

void
flake_pages_insert(FlakePages *pages, int64 first, const FlakeVector *columns, int count)
{
	int column_count = pages->input->target_count + 1;
	FlakeArena *scratch = pages->stage->account.budget->scratch;
	Size room = flake_account_allowance(&pages->stage->account) / 4 * 3;

	for (int done = 0, end; done < count; done = end)
	{
		FlakePage *page = create_page(pages, first + done);

		flake_arena_reset(scratch);
		end = flake_wire_pack_compact(columns, column_count, done, count, scratch, &page->message);
		page->is_archived = held_bytes(pages) + page->message.length <= room;
		if (page->is_archived)
			page->message = flake_string_copy(page->message, &pages->archive);
		else
			write_to_tape(pages, page);
		page->count = end - done;
		page->levels = columns[column_count - 1].ints + done;
		count_rows(pages, page);
		page->levels = NULL;
	}
}

void
flake_pages_renumber(FlakePages *pages, int64 distance)
{
	ListCell *cell;

	foreach(cell, pages->cursors)
		release(lfirst(cell));
	foreach(cell, pages->pages)
		((FlakePage *) lfirst(cell))->first += distance;
	for (int level = 0; level < FLAKE_LEVELS; level++)
		pages->last_start[level] += distance;
	pages->rows += distance;
}

static int
find_page(const FlakePages *pages, int64 row)
{
	int low = 0;
	int high = list_length(pages->pages) - 1;
	const FlakePage *page;

	while (low < high)
	{
		int middle = low + (high - low + 1) / 2;

		if (((FlakePage *) list_nth(pages->pages, middle))->first <= row)
			low = middle;
		else
			high = middle - 1;
	}
	page = high < 0 ? NULL : list_nth(pages->pages, low);
	if (page == NULL || row < page->first || row >= page->first + page->count)
		elog(ERROR, "row " INT64_FORMAT " is not among those kept for a window", row);
	return low;
}

void
flake_page_cursor_init(FlakePageCursor *cursor, FlakePages *pages)
{
	*cursor = (FlakePageCursor){.pages = pages};
	pages->cursors = lappend(pages->cursors, cursor);
}

void
flake_page_cursor_move(FlakePageCursor *cursor, int64 row)
{
	FlakePages *pages = cursor->pages;
	FlakePage *page = list_nth(pages->pages, find_page(pages, row));

	CHECK_FOR_INTERRUPTS();
	release(cursor);
	page->pins++;
	*cursor = (FlakePageCursor){pages, page, page->first, page->first + page->count};
	if (page->batch != NULL)
		return;
	if (page->columns != NULL)
	{
		dlist_move_tail(&pages->residents, &page->recency);
		return;
	}
	if (!page->is_archived)
		read_from_tape(pages, page);
	unpack(pages, page);
	page->loads++;
	unload_archived(pages);
	keep_within_allowance(pages);
}

int64
flake_pages_next_start(FlakePageCursor *cursor, int64 row, FlakeLevel level)
{
	FlakePages *pages = cursor->pages;

	if (row > pages->last_start[level])
		return pages->rows;
	for (int index = find_page(pages, row);; index++)
	{
		const FlakePage *page = list_nth(pages->pages, index);

		if (page->highest_level < level)
			continue;
		for (int position = flake_page_cursor_seek(cursor, Max(row, page->first));
			 position < page->count; position++)
			if (page->levels[position] >= level)
				return page->first + position;
	}
}

FlakeVector
flake_page_load(const FlakePageCursor *cursor, int column, int64 first,
				const FlakePosition *positions, int count, FlakeArena *arena)
{
	const FlakePage *page = cursor->page;
	int skipped = (int) (first - page->first);
	FlakeVector rest;

	/* Of a batch, only the rows that are asked for are loaded. */
	if (page->batch != NULL && positions != NULL)
		return *flake_stage_target(cursor->pages->input,
								   narrow_batch(page->batch, skipped, positions, count), column);
	rest = flake_vector_slice(flake_page_column(cursor, column), skipped);
	return flake_vector_gather(&rest, positions, count, arena);
}
