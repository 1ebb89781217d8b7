/*
 * Fits a window's pieces together. All processes share an outline of theirs, from which each works
 * out where its rows lie among all, and which rows it must send and will get.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/memutils.h"

#include "src/scan/operator/wire.h"
#include "src/scan/parallel/channel.h"
#include "src/scan/window/piece.h"

/* A halo lies at three starts and before three ends. */
#define HALO_RANGES 6

/* In a message, the keys of the first and the last row follow it. */
typedef struct FlakeOutline
{
	FlakeRowRange rows;
	int64 first_end[FLAKE_LEVELS]; /* of its first partition and peers, as far as it has them */
	int64 last_start[FLAKE_LEVELS];
	int64 last_peer_groups; /* that start in its last partition, or with its first row */
	FlakeLevel first_level;
	Size first_keys_length;
} Outline;

/* Rows on their way between the pages of the processes. */
typedef struct Transfer
{
	FlakeWindowPiece *piece;
	FlakePages *pages;
	FlakePageCursor cursor;
	FlakeChannel *channel;
	FlakeArena *arena;
} Transfer;

static bool
is_empty(FlakeRowRange rows)
{
	return rows.first >= rows.end;
}

static const Outline *
own_outline(const FlakeWindowPiece *piece)
{
	return &piece->outlines[flake_own_process(piece->stage)];
}

/* Returns the number of groups of peers in the last partition, given that before the batch. */
static int64
keep_batch(FlakePages *pages, FlakeBatch *batch, const int64 *levels, int64 groups)
{
	int column_count = pages->input->target_count;
	FlakeVector *columns = flake_arena_array(batch->arena, FlakeVector, column_count + 1);
	int64 first = pages->rows;

	for (int column = 0; column < column_count; column++)
		columns[column] = *flake_stage_target(pages->input, batch, column);
	columns[column_count] = (FlakeVector){.kind = FLAKE_INT, .ints = levels};
	flake_pages_insert(pages, first, columns, batch->count);
	if (pages->last_start[FLAKE_LEVEL_PARTITION] >= first)
		groups = 0;
	for (int64 row = Max(pages->last_start[FLAKE_LEVEL_PARTITION] - first, 0); row < batch->count;
		 row++)
		groups += levels[row] != FLAKE_LEVEL_NONE;
	return groups;
}

/* With its rows numbered from 0. */
static FlakeString
pack_outline(Transfer *transfer, const FlakeLevelFinder *finder, int64 last_peer_groups)
{
	FlakePages *pages = transfer->pages;
	FlakePageCursor *cursor = &transfer->cursor;
	FlakeString first;
	FlakeString last;
	Outline *outline;
	Size size;

	if (pages->rows == 0)
		return flake_empty_string;
	first =
		flake_pack_level_keys(finder, cursor, flake_page_cursor_seek(cursor, 0), transfer->arena);
	last = flake_pack_level_keys(finder, cursor, flake_page_cursor_seek(cursor, pages->rows - 1),
								 transfer->arena);
	size = sizeof(Outline) + first.length + last.length;
	outline = flake_arena_alloc(transfer->arena, size);
	*outline = (Outline){.rows.end = pages->rows,
						 .last_peer_groups = last_peer_groups,
						 .first_level = FLAKE_LEVEL_PARTITION,
						 .first_keys_length = first.length};
	for (int level = FLAKE_LEVEL_PEERS; level < FLAKE_LEVELS; level++)
	{
		outline->first_end[level] = flake_pages_next_start(cursor, 1, level);
		outline->last_start[level] = pages->last_start[level];
	}
	memcpy(outline + 1, first.data, first.length);
	memcpy((char *) (outline + 1) + first.length, last.data, last.length);
	return (FlakeString){(const char *) outline, (uint32) size};
}

static void
renumber_outline(Outline *outline, int64 distance)
{
	outline->rows = (FlakeRowRange){distance, distance + outline->rows.end};
	for (int level = FLAKE_LEVEL_PEERS; level < FLAKE_LEVELS; level++)
	{
		outline->first_end[level] += distance;
		outline->last_start[level] += distance;
	}
}

static void
share_outlines(Transfer *transfer, const FlakeLevelFinder *finder, FlakeString own)
{
	FlakeWindowPiece *piece = transfer->piece;
	const FlakeString *messages = flake_all_gather(piece->stage, own, transfer->arena);
	FlakeString last_keys = flake_empty_string;
	int64 rows = 0;

	for (int process = 0; process < flake_processes(piece->stage); process++)
	{
		FlakeString message = messages[process];
		Outline *outline = &piece->outlines[process];

		*outline = (Outline){.first_level = FLAKE_LEVEL_PARTITION};
		if (message.length > 0)
		{
			FlakeString first_keys;

			*outline = *(const Outline *) message.data;
			first_keys = (FlakeString){message.data + sizeof(Outline), outline->first_keys_length};
			if (rows > 0)
				outline->first_level =
					flake_level_after(finder, last_keys, first_keys, transfer->arena);
			last_keys = (FlakeString){first_keys.data + first_keys.length,
									  message.length - sizeof(Outline) - first_keys.length};
		}
		renumber_outline(outline, rows);
		rows = outline->rows.end;
		piece->has_split_partitions |= outline->first_level < FLAKE_LEVEL_PARTITION;
	}
}

/* The process in whose piece the partition or the peers of this one's first row start. */
static int
starting_process(const FlakeWindowPiece *piece, int process, FlakeLevel level)
{
	const Outline *outlines = piece->outlines;

	while (outlines[process].first_level < level)
	{
		do
			process--;
		while (is_empty(outlines[process].rows));
		if (outlines[process].last_start[level] > outlines[process].rows.first)
			break;
	}
	return process;
}

static FlakeRowRange
head_of(const Outline *outline, FlakeLevel level)
{
	return (FlakeRowRange){outline->rows.first, outline->first_level < level
													? outline->first_end[level]
													: outline->rows.first};
}

static FlakeRowRange
widen_rows(const FlakeWindowPiece *piece, FlakeLevel level)
{
	int self = flake_own_process(piece->stage);
	int starter = starting_process(piece, self, level);
	FlakeRowRange rows = own_outline(piece)->rows;

	if (is_empty(rows))
		return rows;
	if (starter != self)
		rows.first = piece->outlines[starter].last_start[level];
	for (int process = self + 1; process < flake_processes(piece->stage); process++)
	{
		if (piece->outlines[process].rows.first == rows.end)
			rows.end = head_of(&piece->outlines[process], level).end;
	}
	return rows;
}

static int64
count_peer_groups_before(const FlakeWindowPiece *piece)
{
	int self = flake_own_process(piece->stage);
	int64 groups = 0;

	for (int process = starting_process(piece, self, FLAKE_LEVEL_PARTITION); process < self;
		 process++)
	{
		const Outline *outline = &piece->outlines[process];

		groups += outline->last_peer_groups -
				  (outline->first_level == FLAKE_LEVEL_NONE &&
				   outline->last_start[FLAKE_LEVEL_PARTITION] == outline->rows.first);
	}
	return groups;
}

static void
send_rows(Transfer *transfer, int recipient, FlakeRowRange rows)
{
	const Outline *own = own_outline(transfer->piece);
	int column_count = transfer->pages->input->target_count + 1;

	for (int64 row = rows.first; row < rows.end; row = transfer->cursor.end)
	{
		int position = flake_page_cursor_seek(&transfer->cursor, row);
		int count = (int) (Min(rows.end, transfer->cursor.end) - row);
		FlakeVector *columns;

		flake_arena_reset(transfer->arena);
		columns = flake_arena_array(transfer->arena, FlakeVector, column_count);
		for (int column = 0; column < column_count; column++)
			columns[column] =
				flake_vector_slice(flake_page_column(&transfer->cursor, column), position);
		if (row == own->rows.first)
			columns[column_count - 1].ints = flake_levels_starting_with(
				own->first_level, columns[column_count - 1].ints, count, transfer->arena);
		flake_channel_send_rows(transfer->channel, recipient, columns, column_count, count,
								transfer->arena);
	}
}

static void
receive_rows(Transfer *transfer, int sender, FlakeRowRange rows)
{
	int column_count = transfer->pages->input->target_count + 1;
	FlakeString message;

	while (!is_empty(rows) && flake_channel_receive(transfer->channel, sender, true, &message))
	{
		FlakeVector *columns;
		int count;

		flake_arena_reset(transfer->arena);
		columns = flake_arena_array(transfer->arena, FlakeVector, column_count);
		count = flake_wire_unpack(message, columns, column_count, transfer->arena);
		flake_pages_insert(transfer->pages, rows.first, columns, count);
		rows.first += count;
	}
}

static int
compare_ranges(const void *left, const void *right)
{
	int64 first = ((const FlakeRowRange *) left)->first;
	int64 second = ((const FlakeRowRange *) right)->first;

	return (first > second) - (first < second);
}

/* The rows of a piece that others may fetch: ascending ranges that do not overlap. */
static void
find_halo(const Outline *outline, int halo, FlakeRowRange ranges[HALO_RANGES])
{
	int64 done = outline->rows.first;
	int count = 0;

	for (int level = FLAKE_LEVEL_NONE; level < FLAKE_LEVELS; level++)
	{
		int64 start = level == FLAKE_LEVEL_NONE ? outline->rows.first : outline->last_start[level];
		int64 end = level == FLAKE_LEVEL_NONE ? outline->rows.end : outline->first_end[level];

		ranges[count++] = (FlakeRowRange){start, start + halo};
		ranges[count++] = (FlakeRowRange){end - halo, end};
	}
	qsort(ranges, HALO_RANGES, sizeof(FlakeRowRange), compare_ranges);
	for (FlakeRowRange *range = ranges; range < ranges + HALO_RANGES; range++)
	{
		*range = (FlakeRowRange){Max(range->first, done), Min(range->end, outline->rows.end)};
		done = Max(done, range->end);
	}
}

static void
exchange_halos(Transfer *transfer, int halo)
{
	FlakeWindowPiece *piece = transfer->piece;
	FlakeRowRange ranges[HALO_RANGES];

	find_halo(own_outline(piece), halo, ranges);
	for (int index = 0; index < HALO_RANGES; index++)
		send_rows(transfer, FLAKE_ANY_PROCESS, ranges[index]);
	for (int process = 0; process < flake_processes(piece->stage); process++)
	{
		if (process == flake_own_process(piece->stage))
			continue;
		find_halo(&piece->outlines[process], halo, ranges);
		for (int index = 0; index < HALO_RANGES; index++)
			receive_rows(transfer, process, ranges[index]);
	}
}

/* Afterwards the piece has whole partitions. */
static void
collect_partitions(Transfer *transfer)
{
	FlakeWindowPiece *piece = transfer->piece;
	FlakeExtent *extent = &piece->extent;
	int self = flake_own_process(piece->stage);
	FlakeRowRange head = flake_piece_head(piece, FLAKE_LEVEL_PARTITION);

	send_rows(transfer, starting_process(piece, self, FLAKE_LEVEL_PARTITION), head);
	piece->stage->counters.own[FLAKE_WINDOW_ROWS_COLLECTED] += head.end - head.first;
	extent->rows.first = head.end;
	for (int process = self + 1; process < flake_processes(piece->stage); process++)
	{
		if (starting_process(piece, process, FLAKE_LEVEL_PARTITION) != self)
			continue;
		head = head_of(&piece->outlines[process], FLAKE_LEVEL_PARTITION);
		receive_rows(transfer, process, head);
		extent->rows.end = head.end;
	}
	extent->around[FLAKE_LEVEL_PEERS] = extent->around[FLAKE_LEVEL_PARTITION] = extent->rows;
	piece->first_level = FLAKE_LEVEL_PARTITION;
	piece->has_split_partitions = false;
}

/* Each is counted in the piece in which it starts. */
static bool
starts_split_partition(const FlakeWindowPiece *piece)
{
	FlakeRowRange tail = flake_piece_tail(piece);

	return !is_empty(tail) && tail.first >= flake_piece_head(piece, FLAKE_LEVEL_PARTITION).end;
}

static void
fit_piece(Transfer *transfer)
{
	FlakeWindowPiece *piece = transfer->piece;
	int halo = ((const FlakeWindowPlan *) piece->stage->plan)->halo;

	piece->extent.rows = own_outline(piece)->rows;
	for (int level = FLAKE_LEVEL_PEERS; level < FLAKE_LEVELS; level++)
		piece->extent.around[level] = widen_rows(piece, level);
	piece->first_level = own_outline(piece)->first_level;
	piece->peer_groups_before = count_peer_groups_before(piece);
	piece->stage->counters.own[FLAKE_WINDOW_KEYS_SPLIT] += starts_split_partition(piece);
	flake_pages_renumber(transfer->pages, piece->extent.rows.first);
	if (!piece->has_split_partitions)
		return;
	transfer->channel = flake_channel_create(piece->stage);
	if (halo == FLAKE_NEEDS_WHOLE_PARTITIONS)
		collect_partitions(transfer);
	else
		exchange_halos(transfer, halo);
}

FlakeWindowPiece *
flake_piece_read(FlakePages *pages, FlakeLevelFinder *finder, FlakeBatch *batch,
				 MemoryContext scratch)
{
	FlakeStage *stage = pages->stage;
	FlakeWindowPiece *piece = palloc(sizeof(FlakeWindowPiece));
	Transfer *transfer = palloc(sizeof(Transfer));
	int64 groups = 0;

	*piece = (FlakeWindowPiece){.stage = stage,
								.arena = flake_arena_create(stage->context),
								.outlines = palloc(sizeof(Outline) * flake_processes(stage))};
	*transfer =
		(Transfer){.piece = piece, .pages = pages, .arena = flake_arena_create(stage->context)};
	flake_page_cursor_init(&transfer->cursor, pages);
	for (; batch != NULL; batch = flake_stage_next(pages->input))
		groups = keep_batch(pages, batch, flake_find_levels(finder, batch, scratch), groups);
	flake_stage_close(pages->input);
	share_outlines(transfer, finder, pack_outline(transfer, finder, groups));
	fit_piece(transfer);
	flake_arena_free(transfer->arena);
	return piece;
}

FlakeRowRange
flake_piece_head(const FlakeWindowPiece *piece, FlakeLevel level)
{
	return head_of(own_outline(piece), level);
}

FlakeRowRange
flake_piece_tail(const FlakeWindowPiece *piece)
{
	const Outline *own = own_outline(piece);
	bool goes_on = piece->extent.around[FLAKE_LEVEL_PARTITION].end > own->rows.end;

	return (FlakeRowRange){goes_on ? own->last_start[FLAKE_LEVEL_PARTITION] : own->rows.end,
						   own->rows.end};
}

bool
flake_piece_meets(const FlakeWindowPiece *piece, int process, FlakeLevel level)
{
	FlakeRowRange around = piece->extent.around[level];

	return piece->outlines[process].rows.first < around.end &&
		   piece->outlines[process].rows.end > around.first;
}
