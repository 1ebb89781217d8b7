/*
 * The bounds of the partitions, peers and frames in a span.
 */
#include "postgres.h"

#include "src/scan/window/edge.h"

struct FlakeFramer
{
	int options;
	FlakeFrameEdge *head_edge; /* NULL without an offset */
	FlakeFrameEdge *tail_edge;

	FlakeReach reach;
	const FlakeExtent *extent; /* or NULL */
	FlakePageCursor cursor;
	FlakeRowRange last[FLAKE_LEVELS]; /* around the last row measured; the end is 0 if not known */
	int64 last_head;
	int64 last_tail;
};

FlakeFramer *
flake_framer_create(FlakeStage *stage)
{
	FlakeFramer *framer = palloc0(sizeof(FlakeFramer));

	framer->options = ((const FlakeWindowPlan *) stage->plan)->frame_options;
	if (framer->options & FRAMEOPTION_START_OFFSET)
		framer->head_edge = flake_frame_edge_create(stage, false);
	if (framer->options & FRAMEOPTION_END_OFFSET)
		framer->tail_edge = flake_frame_edge_create(stage, true);
	return framer;
}

void
flake_framer_open(FlakeFramer *framer, FlakePages *pages, FlakeReach *reach)
{
	int options = framer->options;
	bool counts_rows = (options & FRAMEOPTION_ROWS) != 0;
	FlakeReach framed = *reach;

	*framer = (FlakeFramer){options, framer->head_edge, framer->tail_edge};
	flake_page_cursor_init(&framer->cursor, pages);
	if (framer->head_edge != NULL)
		flake_frame_edge_open(framer->head_edge, pages, &framed);
	if (framer->tail_edge != NULL)
		flake_frame_edge_open(framer->tail_edge, pages, &framed);
	if (options & FRAMEOPTION_END_UNBOUNDED_FOLLOWING)
		framed.ahead = FLAKE_WHOLE_PARTITION;
	framed.peers |= !counts_rows;
	framed.last_peer |= (options & (FRAMEOPTION_EXCLUDE_GROUP | FRAMEOPTION_EXCLUDE_TIES)) ||
						(!counts_rows && (options & FRAMEOPTION_END_CURRENT_ROW));
	framed.frame_head |=
		(options & FRAMEOPTION_EXCLUSION) || !(options & FRAMEOPTION_START_UNBOUNDED_PRECEDING);
	framed.frame = true;

	/* A bad offset for RANGE is an error even if no function looks at the frame. */
	if (reach->frame || ((options & FRAMEOPTION_RANGE) && (framer->head_edge || framer->tail_edge)))
		*reach = framed;
	reach->peers |= reach->last_peer;
	framer->reach = *reach;
}

void
flake_framer_confine(FlakeFramer *framer, const FlakeExtent *extent)
{
	framer->extent = extent;
	for (int level = FLAKE_LEVEL_PEERS; level < FLAKE_LEVELS; level++)
		framer->last[level].first = extent->around[level].first;
}

static int64
next_start(FlakeFramer *framer, int64 row, FlakeLevel level)
{
	const FlakeExtent *extent = framer->extent;

	if (extent == NULL || row < extent->rows.end)
		row = flake_pages_next_start(&framer->cursor, row, level);
	return extent == NULL || row < extent->rows.end ? row : extent->around[level].end;
}

static int64 *
find_starts(FlakeFramer *framer, const FlakeSpan *span, FlakeLevel level)
{
	int64 *restrict starts = flake_arena_array(span->arena, int64, span->count);
	const int64 *levels = span->levels;
	int64 first = span->first;
	int64 start = framer->last[level].first;

	for (int i = 0; i < span->count; i++)
		starts[i] = start = levels[i] >= level ? first + i : start;
	framer->last[level].first = start;
	return starts;
}

static int64 *
find_ends(FlakeFramer *framer, const FlakeSpan *span, FlakeLevel level)
{
	int64 *restrict ends = flake_arena_array(span->arena, int64, span->count);
	const int64 *levels = span->levels;
	int64 first = span->first;
	int64 end = framer->last[level].end;

	if (end < first + span->count)
	{
		end = next_start(framer, first + span->count, level);
		framer->last[level].end = end < framer->cursor.pages->rows ? end : 0;
	}
	for (int i = span->count - 1; i >= 0; i--)
	{
		ends[i] = end;
		end = levels[i] >= level ? first + i : end;
	}
	return ends;
}

static int64 *
row_numbers(const FlakeSpan *span, int64 first)
{
	int64 *rows = flake_arena_array(span->arena, int64, span->count);

	for (int i = 0; i < span->count; i++)
		rows[i] = first + i;
	return rows;
}

static int64 *
find_edges(FlakeFrameEdge *edge, const FlakeSpan *span)
{
	int64 *bounds = flake_arena_array(span->arena, int64, span->count);

	flake_frame_edge_locate(edge, span, bounds);
	return bounds;
}

static int64 *
find_heads(const FlakeFramer *framer, const FlakeSpan *span)
{
	if (framer->head_edge != NULL)
		return find_edges(framer->head_edge, span);
	if (framer->options & FRAMEOPTION_START_UNBOUNDED_PRECEDING)
		return span->partition_starts;
	return (framer->options & FRAMEOPTION_ROWS) ? row_numbers(span, span->first)
												: span->peer_starts;
}

static int64 *
find_tails(const FlakeFramer *framer, const FlakeSpan *span)
{
	if (framer->tail_edge != NULL)
		return find_edges(framer->tail_edge, span);
	if (framer->options & FRAMEOPTION_END_UNBOUNDED_FOLLOWING)
		return span->partition_ends;
	return (framer->options & FRAMEOPTION_ROWS) ? row_numbers(span, span->first + 1)
												: span->peer_ends;
}

void
flake_framer_measure(FlakeFramer *framer, FlakeSpan *span)
{
	span->frame_options = framer->options;
	span->partition_starts = find_starts(framer, span, FLAKE_LEVEL_PARTITION);
	span->partition_ends = find_ends(framer, span, FLAKE_LEVEL_PARTITION);
	if (framer->reach.peers)
		span->peer_starts = find_starts(framer, span, FLAKE_LEVEL_PEERS);
	if (framer->reach.last_peer)
		span->peer_ends = find_ends(framer, span, FLAKE_LEVEL_PEERS);
	if (!framer->reach.frame)
		return;
	span->heads = find_heads(framer, span);
	span->tails = find_tails(framer, span);
	framer->last_head = span->heads[span->count - 1];
	framer->last_tail = span->tails[span->count - 1];

	/* Only a tail with an offset can come before the head. */
	for (int i = 0; framer->tail_edge != NULL && i < span->count; i++)
		span->tails[i] = Max(span->tails[i], span->heads[i]);
}

int64
flake_framer_first_needed(const FlakeFramer *framer)
{
	if (!framer->reach.frame)
		return PG_INT64_MAX;
	return Min(framer->last_tail - 1, framer->reach.frame_head ? framer->last_head : PG_INT64_MAX);
}
