/*
 * Whether a window can be computed in pieces. A piece knows where its rows' partitions and peers
 * start and end, has a halo of other pieces' rows, and can join the states of some aggregates.
 */
#include "postgres.h"

#include "access/transam.h"
#include "catalog/pg_type_d.h"
#include "nodes/nodeFuncs.h"
#include "utils/fmgroids.h"

#include "src/scan/fuse/fuse.h"
#include "src/scan/fuse/window_calls.h"
#include "src/scan/fuse/window_halo.h"
#include "src/scan/window/plan.h"

/* Each process sends its halo to all. */
#define LARGEST_HALO 4096
#define TOO_FAR (LARGEST_HALO + 1)

/* How many rows an offset can go in either direction. It is an integer, or NULL for none. */
static int
distance(const Node *offset)
{
	const Const *constant = (const Const *) offset;
	int64 value;

	if (offset == NULL)
		return 0;
	if (!IsA(offset, Const) || constant->constisnull)
		return TOO_FAR;
	value = constant->consttype == INT8OID ? DatumGetInt64(constant->constvalue)
										   : DatumGetInt32(constant->constvalue);
	return value < -LARGEST_HALO || value > LARGEST_HALO ? TOO_FAR : abs((int) value);
}

static bool
is_bounded_frame(int options)
{
	return (options & FRAMEOPTION_ROWS) && !(options & (FRAMEOPTION_START_UNBOUNDED_PRECEDING |
														FRAMEOPTION_END_UNBOUNDED_FOLLOWING));
}

/* It has all rows from the partition's start to the current one. */
static bool
is_growing_frame(int options)
{
	return (options & FRAMEOPTION_START_UNBOUNDED_PRECEDING) &&
		   !(options & (FRAMEOPTION_END_OFFSET_PRECEDING | FRAMEOPTION_EXCLUSION));
}

static int
navigation_halo(const WindowFunc *call, int options, int frame_halo)
{
	int offset = list_length(call->args) > 1 ? distance(lsecond(call->args)) : 1;

	if (call->winfnoid != F_FIRST_VALUE && call->winfnoid != F_LAST_VALUE &&
		call->winfnoid != F_NTH_VALUE)
		return offset;
	return (options & FRAMEOPTION_EXCLUSION) && !is_bounded_frame(options) ? TOO_FAR
																		   : frame_halo + offset;
}

/* The digits of a user's moving aggregate may depend on all rows that have left its frame. */
static int
aggregate_halo(const WindowFunc *call, int options, int frame_halo)
{
	if (call->winfnoid == F_COUNT_ && call->aggfilter == NULL)
		return 0;
	if (is_bounded_frame(options) ? call->winfnoid < FirstGenbkiObjectId
								  : is_growing_frame(options) && flake_window_states_join(call))
		return frame_halo;
	return TOO_FAR;
}

static int
call_halo(const WindowFunc *call, int options, int frame_halo)
{
	switch (flake_window_family(call))
	{
		case FLAKE_WINDOW_RANKING:
			return call->args == NIL || IsA(linitial(call->args), Const) ? 0 : TOO_FAR;
		case FLAKE_WINDOW_NAVIGATION:
			return navigation_halo(call, options, frame_halo);
		case FLAKE_WINDOW_AGGREGATE:
			return aggregate_halo(call, options, frame_halo);
		default:
			return TOO_FAR;
	}
}

/* Only a rank is sure to fail a run condition again in each later piece. */
static bool
has_other_than_ranks(Node *node, void *unused)
{
	if (node != NULL && IsA(node, WindowFunc))
		return flake_window_family((WindowFunc *) node) != FLAKE_WINDOW_RANKING;
	return expression_tree_walker(node, has_other_than_ranks, NULL);
}

/* A piece's state takes in rows that a run condition would have kept it from looking at. */
static bool
could_fail_for_stopped_rows(const WindowAgg *node, const WindowFunc *call)
{
	return node->runCondition != NIL && call->winagg && !is_bounded_frame(node->frameOptions) &&
		   (call->aggfilter != NULL ||
			(call->args != NIL && !flake_is_plain(linitial(call->args))));
}

int
flake_window_halo(const WindowAgg *node)
{
	int frame_halo;
	int halo = 0;
	ListCell *cell;

	if ((!(node->frameOptions & FRAMEOPTION_ROWS) && (node->startOffset || node->endOffset)) ||
		has_other_than_ranks((Node *) flake_run_conditions(node), NULL))
		return FLAKE_NEEDS_WHOLE_PARTITIONS;
	frame_halo = Max(distance(node->startOffset), distance(node->endOffset));
	foreach(cell, flake_window_calls(&node->plan))
	{
		if (could_fail_for_stopped_rows(node, lfirst(cell)))
			return FLAKE_NEEDS_WHOLE_PARTITIONS;
		halo = Max(halo, call_halo(lfirst(cell), node->frameOptions, frame_halo));
	}
	return halo > LARGEST_HALO ? FLAKE_NEEDS_WHOLE_PARTITIONS : halo;
}
