/*
 * A span: the consecutive rows of one page for which a window's functions are computed together,
 * with the bounds of each row's partition, peers and frame. It may cover many partitions.
 */
#ifndef FLAKE_WINDOW_SPAN_H
#define FLAKE_WINDOW_SPAN_H

#include "src/scan/window/pages.h"
#include "src/scan/window/plan.h"

/* As a distance in rows. */
#define FLAKE_WHOLE_PARTITION PG_INT64_MAX

/* What must be at hand to compute a row. */
typedef struct FlakeReach
{
	int64 behind;
	int64 ahead;
	bool peers;		 /* where its peers start */
	bool last_peer;	 /* and where they end */
	bool frame;		 /* the bounds of its frame, and the rows that enter it */
	bool frame_head; /* all the rows of its frame, again */
} FlakeReach;

/* Rows from "first" up to "end". */
typedef struct FlakeRowRange
{
	int64 first;
	int64 end;
} FlakeRowRange;

/* Bounds are rows' numbers. An end that is out of reach may be given as the last row read so far.
 */
typedef struct FlakeSpan
{
	int64 first;
	int count;
	const int64 *levels;
	int64 *partition_starts;
	int64 *partition_ends;
	int64 *peer_starts;
	int64 *peer_ends;

	/* Without regard to EXCLUDE. A tail is the row after the frame, and not before the head. */
	int64 *heads;
	int64 *tails;
	int frame_options;

	FlakeArena *arena;
} FlakeSpan;

/* For each level from FLAKE_LEVEL_PEERS on, "around" widens the rows to whole ones of that. */
typedef struct FlakeExtent
{
	FlakeRowRange rows;
	FlakeRowRange around[FLAKE_LEVELS];
} FlakeExtent;

typedef struct FlakeFramer FlakeFramer;

/* Once for a node. */
extern FlakeFramer *flake_framer_create(FlakeStage *stage);

/* Evaluates the frame's offsets, and widens "reach" by what the frame needs. */
extern void flake_framer_open(FlakeFramer *framer, FlakePages *pages, FlakeReach *reach);

/* After that: it measures only these rows, whose first and last partition may go on elsewhere. */
extern void flake_framer_confine(FlakeFramer *framer, const FlakeExtent *extent);

/* Fills in the bounds of the span after the one before. It may reset the current context. */
extern void flake_framer_measure(FlakeFramer *framer, FlakeSpan *span);

/* The first row that the frames of later spans can need. */
extern int64 flake_framer_first_needed(const FlakeFramer *framer);

/* What EXCLUDE cuts out of a row's frame. With EXCLUDE TIES the row itself is in it, but stays. */
static inline FlakeRowRange
flake_span_hole(const FlakeSpan *span, int index)
{
	int64 head = span->heads[index];
	int64 tail = span->tails[index];
	FlakeRowRange hole = {tail, tail};

	if (span->frame_options & FRAMEOPTION_EXCLUDE_CURRENT_ROW)
		hole = (FlakeRowRange){span->first + index, span->first + index + 1};
	else if (span->frame_options & FRAMEOPTION_EXCLUSION)
		hole = (FlakeRowRange){span->peer_starts[index], span->peer_ends[index]};
	return (FlakeRowRange){Min(Max(hole.first, head), tail), Min(Max(hole.end, head), tail)};
}

#define FLAKE_FRAME_PARTS 3

/* The rows of a frame: before the hole, the current row if that stays, and after the hole. */
static inline void
flake_span_frame_parts(const FlakeSpan *span, int index, FlakeRowRange parts[FLAKE_FRAME_PARTS])
{
	FlakeRowRange hole = flake_span_hole(span, index);
	int64 row = span->first + index;
	bool stays =
		(span->frame_options & FRAMEOPTION_EXCLUDE_TIES) && row >= hole.first && row < hole.end;

	parts[0] = (FlakeRowRange){span->heads[index], hole.first};
	parts[1] = (FlakeRowRange){row, row + stays};
	parts[2] = (FlakeRowRange){hole.end, span->tails[index]};
}

#endif
