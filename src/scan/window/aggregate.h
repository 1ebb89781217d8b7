/*
 * What all aggregates over frames share. The state covers a run of rows, and slides from each frame
 * to the next: rows leave at the head and enter at the tail. Where they cannot leave, it starts
 * over.
 */
#ifndef FLAKE_WINDOW_AGGREGATE_H
#define FLAKE_WINDOW_AGGREGATE_H

#include "src/base/cpu.h"
#include "src/scan/window/arguments.h"
#include "src/scan/window/function.h"

typedef struct FlakeWindowAggregate
{
	FlakeWindowFunction base;
	FlakeArguments entering;
	FlakeArguments leaving; /* unused if rows never leave */
	bool rows_leave;
	FlakeRowRange covered; /* by the state; the end is -1 if it is of no use */
	bool *nulls;		   /* of the span's results */

	/* The rows from "piece_end" on are not at hand, but summed up in these FlakeStrings. */
	int64 piece_end;
	List *states_after;
} FlakeWindowAggregate;

/* Constant, and given to flake_slide() by name, so that all of it is inlined. */
typedef struct FlakeSliding
{
	void (*restart)(FlakeWindowAggregate *self);
	void (*add)(FlakeWindowAggregate *self, int64 first, int64 end);

	/* Optional: takes out the oldest rows, but not all. If false, the state is of no more use. */
	bool (*remove)(FlakeWindowAggregate *self, int64 first, int64 end);

	/* remove() takes any rows, and the order in which rows enter does not matter. */
	bool is_commutative;

	/* These set one result of the span: from the state, and to the result before it. */
	void (*finish)(FlakeWindowAggregate *self, int index);
	void (*repeat)(FlakeWindowAggregate *self, int index);

	/* Optional: the state for another process, and adding that as if its rows entered. */
	FlakeString (*pack)(FlakeWindowAggregate *self, FlakeArena *arena);
	void (*join)(FlakeWindowAggregate *self, FlakeString state);
} FlakeSliding;

/* Sets all of "base" but compute(). "rereads" says whether remove() looks at the arguments. */
extern void flake_window_aggregate_init(FlakeWindowAggregate *self, FlakeStage *stage, List *exprs,
										bool rereads);
extern void flake_window_aggregate_open(FlakeWindowFunction *function, FlakePages *pages,
										bool all_rows);

/* For an aggregate that ignores NULLs: its only argument, or NULL where its FILTER fails. */
extern List *flake_filtered_argument(const WindowFunc *call, List *arguments);

/* As resume(), for an aggregate that can pack its state. */
extern void flake_window_aggregate_resume(FlakeWindowAggregate *self, const FlakeWindowPiece *piece,
										  const FlakeSliding *sliding);

/* Adds the rows from "first" to the end of the piece, and then the states after it. */
extern void flake_aggregate_past_piece(FlakeWindowAggregate *self, int64 first,
									   const FlakeSliding *sliding);

static FLAKE_INLINE void
flake_slide_to(FlakeWindowAggregate *self, int64 head, int64 tail, const FlakeSliding *sliding)
{
	FlakeRowRange covered = self->covered;

	if (head >= covered.end || tail < covered.end || head < covered.first ||
		(head > covered.first &&
		 (sliding->remove == NULL || !sliding->remove(self, covered.first, head))))
	{
		sliding->restart(self);
		covered.end = head;
	}
	if (likely(sliding->join == NULL || tail <= self->piece_end))
		sliding->add(self, covered.end, tail);
	else if (covered.end < tail)
		flake_aggregate_past_piece(self, covered.end, sliding);
	self->covered = (FlakeRowRange){head, tail};
}

/* One row of a span whose frames have EXCLUDE. */
extern void flake_aggregate_around_hole(FlakeWindowAggregate *self, const FlakeSpan *span,
										int index, const FlakeSliding *sliding);

/* Sets the span's results, and the "nulls" of the result vector. */
static FLAKE_INLINE void
flake_slide(FlakeWindowAggregate *self, const FlakeSpan *span, const FlakeSliding *sliding)
{
	const int64 *heads = span->heads;
	const int64 *tails = span->tails;
	int count = span->count;

	self->nulls = flake_arena_array(span->arena, bool, count);
	if (span->frame_options & FRAMEOPTION_EXCLUSION)
		for (int i = 0; i < count; i++)
			flake_aggregate_around_hole(self, span, i, sliding);
	else
		for (int i = 0; i < count; i++)
		{
			if (i > 0 && heads[i] == heads[i - 1] && tails[i] == tails[i - 1])
			{
				self->nulls[i] = self->nulls[i - 1];
				sliding->repeat(self, i);
				continue;
			}
			flake_slide_to(self, heads[i], tails[i], sliding);
			sliding->finish(self, i);
		}
	self->base.result.nulls = memchr(self->nulls, true, count) ? self->nulls : NULL;
}

#endif
