/*
 * What all aggregates over frames share, and count.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "utils/fmgroids.h"

#include "src/scan/fuse/fuse.h"
#include "src/scan/parallel/channel.h"
#include "src/scan/window/aggregate.h"

/* Does each row lie in its own frame, so that PostgreSQL evaluates the arguments for all rows? */
static bool
frames_cover_all_rows(int options)
{
	return !(options & (FRAMEOPTION_EXCLUSION | FRAMEOPTION_START_OFFSET_FOLLOWING |
						FRAMEOPTION_END_OFFSET_PRECEDING));
}

void
flake_window_aggregate_open(FlakeWindowFunction *function, FlakePages *pages, bool all_rows)
{
	FlakeWindowAggregate *self = (FlakeWindowAggregate *) function;
	int options = ((const FlakeWindowPlan *) pages->stage->plan)->frame_options;

	all_rows &= frames_cover_all_rows(options);
	flake_arguments_open(&self->entering, pages, all_rows);
	if (self->leaving.program != NULL)
		flake_arguments_open(&self->leaving, pages, all_rows);
	self->covered.end = -1;
	self->piece_end = PG_INT64_MAX;
}

bool
flake_window_states_join(const WindowFunc *call)
{
	return call->winfnoid == F_COUNT_ || call->winfnoid == F_COUNT_ANY ||
		   flake_is_exact_sum(call) || flake_is_extreme(call);
}

/* Each process's state for its "rows", which is empty if it has none. */
static FlakeString *
share_states(FlakeWindowAggregate *self, const FlakeWindowPiece *piece, FlakeRowRange rows,
			 const FlakeSliding *sliding)
{
	FlakeString state = flake_empty_string;

	if (rows.first < rows.end)
	{
		sliding->restart(self);
		sliding->add(self, rows.first, rows.end);
		state = sliding->pack(self, piece->arena);
	}
	return flake_all_gather(piece->stage, state, piece->arena);
}

static void
collect_states_after(FlakeWindowAggregate *self, const FlakeWindowPiece *piece, FlakeLevel level,
					 const FlakeSliding *sliding)
{
	FlakeString *states = share_states(self, piece, flake_piece_head(piece, level), sliding);
	MemoryContext caller = MemoryContextSwitchTo(piece->stage->context);

	self->piece_end = piece->extent.rows.end;
	self->states_after = NIL;
	for (int process = flake_own_process(piece->stage) + 1; process < flake_processes(piece->stage);
		 process++)
	{
		if (states[process].length > 0 && flake_piece_meets(piece, process, level))
			self->states_after = lappend(self->states_after, &states[process]);
	}
	MemoryContextSwitchTo(caller);
}

/* A frame that does not start with its partition lies within the halo. */
void
flake_window_aggregate_resume(FlakeWindowAggregate *self, const FlakeWindowPiece *piece,
							  const FlakeSliding *sliding)
{
	int options = ((const FlakeWindowPlan *) piece->stage->plan)->frame_options;
	const FlakeString *states;

	if (!(options & FRAMEOPTION_START_UNBOUNDED_PRECEDING))
		return;
	if (options & FRAMEOPTION_END_UNBOUNDED_FOLLOWING)
		collect_states_after(self, piece, FLAKE_LEVEL_PARTITION, sliding);
	else if (!(options & FRAMEOPTION_ROWS))
		collect_states_after(self, piece, FLAKE_LEVEL_PEERS, sliding);

	states = share_states(self, piece, flake_piece_tail(piece), sliding);
	sliding->restart(self);
	for (int process = 0; process < flake_own_process(piece->stage); process++)
	{
		if (states[process].length > 0 && flake_piece_meets(piece, process, FLAKE_LEVEL_PARTITION))
			sliding->join(self, states[process]);
	}
	self->covered = (FlakeRowRange){piece->extent.around[FLAKE_LEVEL_PARTITION].first,
									piece->extent.rows.first};
}

void
flake_aggregate_past_piece(FlakeWindowAggregate *self, int64 first, const FlakeSliding *sliding)
{
	ListCell *cell;

	sliding->add(self, first, self->piece_end);
	foreach(cell, self->states_after)
		sliding->join(self, *(FlakeString *) lfirst(cell));
}

void
flake_window_aggregate_init(FlakeWindowAggregate *self, FlakeStage *stage, List *exprs,
							bool rereads)
{
	int options = ((const FlakeWindowPlan *) stage->plan)->frame_options;
	ListCell *cell;

	self->rows_leave =
		!(options & FRAMEOPTION_START_UNBOUNDED_PRECEDING) || (options & FRAMEOPTION_EXCLUSION);
	flake_arguments_init(&self->entering, stage, exprs);
	if (rereads && self->rows_leave)
		flake_arguments_init(&self->leaving, stage, exprs);
	self->base.open = flake_window_aggregate_open;
	self->base.reach.frame = true;
	self->base.exprs = self->entering.exprs;
	foreach(cell, exprs)
		self->base.can_fail |= !flake_is_plain(lfirst(cell));
}

List *
flake_filtered_argument(const WindowFunc *call, List *arguments)
{
	Expr *value = call->args != NIL ? linitial(arguments) : (Expr *) makeBoolConst(true, false);
	CaseWhen *arm;
	CaseExpr *choice;

	if (call->aggfilter == NULL)
		return list_make1(value);
	arm = makeNode(CaseWhen);
	arm->expr = llast(arguments);
	arm->result = value;
	choice = makeNode(CaseExpr);
	choice->casetype = exprType((Node *) value);
	choice->casecollid = exprCollation((Node *) value);
	choice->args = list_make1(arm);
	choice->defresult = (Expr *) makeNullConst(choice->casetype, -1, choice->casecollid);
	return list_make1(choice);
}

/* Takes the hole out of the whole frame, and puts it back. False if the state did not survive. */
static bool
finish_without_hole(FlakeWindowAggregate *self, const FlakeRowRange *parts, int index,
					const FlakeSliding *sliding)
{
	FlakeRowRange hole = {parts[0].end, parts[2].first};
	bool is_split = parts[1].end > parts[1].first;
	FlakeRowRange before = {hole.first, is_split ? parts[1].first : hole.end};
	FlakeRowRange after = {is_split ? parts[1].end : hole.end, hole.end};

	flake_slide_to(self, parts[0].first, parts[2].end, sliding);
	if (!sliding->remove(self, before.first, before.end) ||
		!sliding->remove(self, after.first, after.end))
		return false;
	sliding->finish(self, index);
	sliding->add(self, before.first, before.end);
	sliding->add(self, after.first, after.end);
	return true;
}

static bool
same_ranges(const FlakeRowRange *left, const FlakeRowRange *right)
{
	for (int part = 0; part < FLAKE_FRAME_PARTS; part++)
		if ((left[part].first < left[part].end || right[part].first < right[part].end) &&
			(left[part].first != right[part].first || left[part].end != right[part].end))
			return false;
	return true;
}

void
flake_aggregate_around_hole(FlakeWindowAggregate *self, const FlakeSpan *span, int index,
							const FlakeSliding *sliding)
{
	FlakeRowRange parts[FLAKE_FRAME_PARTS];
	FlakeRowRange before[FLAKE_FRAME_PARTS];

	CHECK_FOR_INTERRUPTS();
	flake_span_frame_parts(span, index, parts);
	flake_span_frame_parts(span, Max(index - 1, 0), before);
	if (index > 0 && same_ranges(parts, before))
	{
		self->nulls[index] = self->nulls[index - 1];
		sliding->repeat(self, index);
		return;
	}

	/* An argument that can fail must not be evaluated for the rows in the hole. */
	if (sliding->is_commutative && !self->base.can_fail &&
		2 * (parts[2].first - parts[0].end) < parts[2].end - parts[0].first &&
		finish_without_hole(self, parts, index, sliding))
		return;
	sliding->restart(self);
	for (int part = 0; part < FLAKE_FRAME_PARTS; part++)
		sliding->add(self, parts[part].first, parts[part].end);
	sliding->finish(self, index);
	self->covered.end = -1;
}

typedef struct Count
{
	FlakeWindowAggregate base;
	int64 count;
	int64 *results;
} Count;

static FLAKE_INLINE int64
count_values(FlakeArguments *arguments, int64 first, int64 end)
{
	int64 count = end - first;

	while (first < end)
	{
		FlakePiece piece = flake_arguments_next(arguments, &first, end);
		const bool *nulls = arguments->vectors->nulls;

		for (int position = piece.first; nulls != NULL && position < piece.end; position++)
			count -= nulls[position];
	}
	return count;
}

static FLAKE_INLINE void
restart_count(FlakeWindowAggregate *self)
{
	((Count *) self)->count = 0;
}

static FLAKE_INLINE void
add_to_count(FlakeWindowAggregate *self, int64 first, int64 end)
{
	((Count *) self)->count += count_values(&self->entering, first, end);
}

static FLAKE_INLINE bool
remove_from_count(FlakeWindowAggregate *self, int64 first, int64 end)
{
	((Count *) self)->count -= count_values(&self->leaving, first, end);
	return true;
}

static FLAKE_INLINE void
finish_count(FlakeWindowAggregate *self, int index)
{
	((Count *) self)->results[index] = ((Count *) self)->count;
	self->nulls[index] = false;
}

static FLAKE_INLINE void
repeat_count(FlakeWindowAggregate *self, int index)
{
	((Count *) self)->results[index] = ((Count *) self)->results[index - 1];
}

static FlakeString
pack_count(FlakeWindowAggregate *self, FlakeArena *arena)
{
	return flake_string_copy((FlakeString){(const char *) &((Count *) self)->count, sizeof(int64)},
							 arena);
}

static void
join_count(FlakeWindowAggregate *self, FlakeString state)
{
	((Count *) self)->count += *(const int64 *) state.data;
}

static const FlakeSliding counting = {restart_count, add_to_count, remove_from_count, true,
									  finish_count,	 repeat_count, pack_count,		  join_count};

static void
resume_counts(FlakeWindowFunction *function, const FlakeWindowPiece *piece)
{
	flake_window_aggregate_resume((FlakeWindowAggregate *) function, piece, &counting);
}

static void
compute_counts(FlakeWindowFunction *function, const FlakeSpan *span)
{
	Count *self = (Count *) function;

	self->results = flake_arena_array(span->arena, int64, span->count);
	function->result = (FlakeVector){.kind = FLAKE_INT, .ints = self->results};
	flake_slide(&self->base, span, &counting);
}

/* count(*) needs no look at the rows. */
static void
compute_frame_sizes(FlakeWindowFunction *function, const FlakeSpan *span)
{
	int64 *restrict sizes = flake_arena_array(span->arena, int64, span->count);
	FlakeRowRange parts[FLAKE_FRAME_PARTS];

	for (int i = 0; i < span->count; i++)
		sizes[i] = span->tails[i] - span->heads[i];
	for (int i = 0; (span->frame_options & FRAMEOPTION_EXCLUSION) && i < span->count; i++)
	{
		flake_span_frame_parts(span, i, parts);
		sizes[i] += (parts[1].end - parts[1].first) - (parts[2].first - parts[0].end);
	}
	function->result = (FlakeVector){.kind = FLAKE_INT, .ints = sizes};
}

FlakeWindowFunction *
flake_window_count(FlakeStage *stage, const WindowFunc *call, List *arguments)
{
	Count *self;

	if (call->winfnoid != F_COUNT_ && call->winfnoid != F_COUNT_ANY)
		return NULL;
	self = palloc0(sizeof(Count));
	flake_window_aggregate_init(&self->base, stage, flake_filtered_argument(call, arguments),
								arguments != NIL);
	self->base.base.resume = arguments != NIL ? resume_counts : NULL;
	self->base.base.compute = arguments != NIL ? compute_counts : compute_frame_sizes;
	return &self->base.base;
}
