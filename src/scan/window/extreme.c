/*
 * min and max over frames. A queue holds the values that can still become the result, which are
 * those that beat all later ones, so each row enters and leaves once. Of equal values the last
 * wins, as in PostgreSQL. When the queue is full, worse values are dropped, and found again by
 * starting over.
 */
#include "postgres.h"

#include "catalog/pg_type_d.h"
#include "utils/float.h"
#include "utils/fmgrprotos.h"

#include "src/base/array.h"
#include "src/base/collation.h"
#include "src/base/datum.h"
#include "src/scan/aggregate/accumulator.h"
#include "src/scan/window/aggregate.h"
#include "src/scan/window/numerics.h"

/* The part of the stage's allowance that a queue may take. */
#define QUEUE_SHARE 8

typedef struct Candidate
{
	int64 row;
	union
	{
		int64 integer;
		double real;
		const char *data;
	};
	uint32 length;
	bool in_bytes;
	uint8 scale;
	uint8 display_scale;
} Candidate;

typedef struct Extreme
{
	FlakeWindowAggregate base;
	FlakeKind kind;
	int direction; /* the sign of a comparison in which a value wins */
	Oid collation;
	bool sorts_bytewise;

	MemoryContext context;
	FlakeArena *scratch;
	Candidate *queue;
	int64 capacity;
	int64 front;
	int64 back; /* after the last */
	Size queue_bytes;
	Size most_bytes;
	bool has_dropped; /* values that come after the last one, and are worse */

	FlakeNumerics results; /* which take other types as they take decimals and long numerics */
	int64 result_row;	   /* that gave the last result */
} Extreme;

static FLAKE_INLINE void
discard(Extreme *self, const Candidate *candidate, FlakeKind kind)
{
	self->queue_bytes -= sizeof(Candidate) + candidate->length;
	if (kind >= FLAKE_DECIMAL && candidate->in_bytes)
		pfree(unconstify(char *, candidate->data));
}

static FLAKE_INLINE void
restart_queue(FlakeWindowAggregate *aggregate)
{
	Extreme *self = (Extreme *) aggregate;

	while (self->front < self->back)
		discard(self, &self->queue[self->front++], self->kind);
	self->front = self->back = 0;
	self->has_dropped = false;
}

static FlakeString
bytes_of(const Candidate *candidate)
{
	return (FlakeString){candidate->data, candidate->length};
}

static Datum
numeric_of(const Candidate *candidate, FlakeArena *arena)
{
	if (candidate->in_bytes)
		return flake_bytes_datum(&flake_numeric_type, bytes_of(candidate), arena);
	return flake_decimal_datum(candidate->integer, candidate->scale, candidate->scale, arena);
}

static int
compare_slowly(Extreme *self, const Candidate *left, const Candidate *right)
{
	if (self->kind == FLAKE_BYTES && self->sorts_bytewise)
		return flake_string_compare(bytes_of(left), bytes_of(right));
	if (self->kind == FLAKE_BYTES)
		return flake_collation_compare(bytes_of(left), bytes_of(right), self->collation);
	flake_arena_reset(self->scratch);
	return DatumGetInt32(DirectFunctionCall2(numeric_cmp, numeric_of(left, self->scratch),
											 numeric_of(right, self->scratch)));
}

static FLAKE_INLINE bool
displaces(Extreme *self, const Candidate *new, const Candidate *old, FlakeKind kind)
{
	int order;

	if (kind == FLAKE_FLOAT)
		return self->direction > 0 ? float8_ge(new->real, old->real)
								   : float8_le(new->real, old->real);
	if (kind == FLAKE_INT ||
		(kind == FLAKE_DECIMAL && !new->in_bytes && !old->in_bytes &&new->scale == old->scale))
		return self->direction > 0 ? new->integer >= old->integer : new->integer <= old->integer;
	order = compare_slowly(self, new, old);
	return self->direction > 0 ? order >= 0 : order <= 0;
}

static pg_noinline void
make_room(Extreme *self)
{
	if (self->front > 0 && self->front >= self->capacity / 2)
	{
		self->back -= self->front;
		memmove(self->queue, self->queue + self->front, sizeof(Candidate) * self->back);
		self->front = 0;
	}
	self->queue = flake_array_grow(self->context, self->queue, self->back, &self->capacity,
								   sizeof(Candidate));
}

static FLAKE_INLINE void
offer(Extreme *self, Candidate candidate, FlakeKind kind)
{
	while (self->back > self->front &&
		   displaces(self, &candidate, &self->queue[self->back - 1], kind))
	{
		discard(self, &self->queue[--self->back], kind);
		self->has_dropped = false;
	}
	self->has_dropped |= self->queue_bytes > self->most_bytes;
	if (self->has_dropped)
		return;
	if (unlikely(self->back == self->capacity))
		make_room(self);
	if (kind >= FLAKE_DECIMAL && candidate.in_bytes)
		candidate.data = memcpy(MemoryContextAllocHuge(self->context, candidate.length),
								candidate.data, candidate.length);
	self->queue[self->back++] = candidate;
	self->queue_bytes += sizeof(Candidate) + candidate.length;
}

static FLAKE_INLINE Candidate
candidate_at(const FlakeVector *vector, int position, int64 row, FlakeKind kind)
{
	FlakeString bytes;

	if (kind < FLAKE_DECIMAL)
		return (Candidate){.row = row, .integer = vector->ints[position]};
	if (vector->kind == FLAKE_DECIMAL)
		return (Candidate){.row = row,
						   .integer = vector->ints[position],
						   .scale = vector->scale,
						   .display_scale = (uint8) flake_vector_display_scale(vector, position)};
	bytes = flake_vector_string(vector, position);
	return (Candidate){.row = row, .data = bytes.data, .length = bytes.length, .in_bytes = true};
}

static FLAKE_INLINE void
offer_rows(Extreme *self, int64 first, int64 end, FlakeKind kind)
{
	FlakeArguments *arguments = &self->base.entering;

	while (first < end)
	{
		int64 row = first;
		FlakePiece piece = flake_arguments_next(arguments, &first, end);

		for (int position = piece.first; position < piece.end; position++, row++)
			if (!flake_vector_is_null(arguments->vectors, position))
				offer(self, candidate_at(arguments->vectors, position, row, kind), kind);
	}
}

static FLAKE_INLINE void
add_to_queue(FlakeWindowAggregate *aggregate, int64 first, int64 end)
{
	Extreme *self = (Extreme *) aggregate;

	if (self->kind == FLAKE_INT)
		offer_rows(self, first, end, FLAKE_INT);
	else if (self->kind == FLAKE_FLOAT)
		offer_rows(self, first, end, FLAKE_FLOAT);
	else if (self->kind == FLAKE_DECIMAL)
		offer_rows(self, first, end, FLAKE_DECIMAL);
	else
		offer_rows(self, first, end, FLAKE_BYTES);
}

static FLAKE_INLINE bool
remove_from_queue(FlakeWindowAggregate *aggregate, int64 first, int64 end)
{
	Extreme *self = (Extreme *) aggregate;

	while (self->front < self->back && self->queue[self->front].row < end)
		discard(self, &self->queue[self->front++], self->kind);
	return self->front < self->back || !self->has_dropped;
}

static FLAKE_INLINE void
finish_extreme(FlakeWindowAggregate *aggregate, int index)
{
	Extreme *self = (Extreme *) aggregate;
	FlakeNumerics *results = &self->results;
	const Candidate *best;

	aggregate->nulls[index] = self->front == self->back;
	if (aggregate->nulls[index])
	{
		flake_numerics_set(results, index, 0, 0, 0);
		return;
	}
	best = &self->queue[self->front];
	if (!best->in_bytes)
		flake_numerics_set(results, index, best->integer, best->scale, best->display_scale);
	else if (index > 0 && !aggregate->nulls[index - 1] && best->row == self->result_row)
		flake_numerics_repeat(results, index);
	else
		flake_numerics_set_bytes(results, index, flake_string_copy(bytes_of(best), results->arena));
	self->result_row = best->row;
}

static FLAKE_INLINE void
repeat_extreme(FlakeWindowAggregate *aggregate, int index)
{
	flake_numerics_repeat(&((Extreme *) aggregate)->results, index);
}

/* The best candidate and its bytes, or nothing. */
static FlakeString
pack_extreme(FlakeWindowAggregate *aggregate, FlakeArena *arena)
{
	Extreme *self = (Extreme *) aggregate;
	const Candidate *best;
	Candidate *packed;

	if (self->front == self->back)
		return flake_empty_string;
	best = &self->queue[self->front];
	packed = flake_arena_alloc(arena, sizeof(Candidate) + best->length);
	*packed = *best;
	if (best->in_bytes)
		memcpy(packed + 1, best->data, best->length);
	return (FlakeString){(const char *) packed, sizeof(Candidate) + best->length};
}

static void
join_extreme(FlakeWindowAggregate *aggregate, FlakeString state)
{
	Extreme *self = (Extreme *) aggregate;
	Candidate candidate = *(const Candidate *) state.data;

	if (candidate.in_bytes)
		candidate.data = state.data + sizeof(Candidate);
	offer(self, candidate, self->kind);
}

static const FlakeSliding queueing = {restart_queue, add_to_queue,	 remove_from_queue,
									  false,		 finish_extreme, repeat_extreme,
									  pack_extreme,	 join_extreme};

static void
resume_extremes(FlakeWindowFunction *function, const FlakeWindowPiece *piece)
{
	flake_window_aggregate_resume((FlakeWindowAggregate *) function, piece, &queueing);
}

static const FlakeString *
string_results(const Extreme *self)
{
	FlakeString *strings = flake_arena_array(self->results.arena, FlakeString, self->results.count);

	for (int i = 0; i < self->results.count; i++)
		strings[i] = self->base.nulls[i] ? flake_empty_string : self->results.strings[i];
	return strings;
}

static void
compute_extremes(FlakeWindowFunction *function, const FlakeSpan *span)
{
	Extreme *self = (Extreme *) function;

	self->results = flake_numerics_create(span->count, span->arena);
	function->result = (FlakeVector){.kind = self->kind, .ints = self->results.values};
	flake_slide(&self->base, span, &queueing);
	if (self->kind == FLAKE_DECIMAL)
		function->result = flake_numerics_vector(&self->results, function->result.nulls);
	else if (self->kind == FLAKE_BYTES)
		function->result.strings = string_results(self);
	function->memory =
		sizeof(Candidate) * (self->capacity - (self->back - self->front)) + self->queue_bytes;
}

static void
open_extreme(FlakeWindowFunction *function, FlakePages *pages, bool all_rows)
{
	Extreme *self = (Extreme *) function;
	int options = ((const FlakeWindowPlan *) pages->stage->plan)->frame_options;
	bool slides = !(options & (FRAMEOPTION_START_UNBOUNDED_PRECEDING | FRAMEOPTION_EXCLUSION));

	self->context = CurrentMemoryContext;
	self->scratch = flake_arena_create(CurrentMemoryContext);
	self->queue = NULL;
	self->capacity = self->front = self->back = 0;
	self->queue_bytes = 0;
	self->most_bytes = slides ? flake_account_allowance(&pages->stage->account) / QUEUE_SHARE : 0;
	flake_window_aggregate_open(function, pages, all_rows);
}

/* 0 for another aggregate, and for char(n), of whose equal values the first wins. */
static int
direction_of(const WindowFunc *call)
{
	for (const FlakeAggregateFunction *known = flake_extreme_functions; OidIsValid(known->function);
		 known++)
		if (known->function == call->winfnoid && call->wintype != BPCHAROID)
			return known->variant;
	return 0;
}

bool
flake_is_extreme(const WindowFunc *call)
{
	return direction_of(call) != 0;
}

FlakeWindowFunction *
flake_window_extreme(FlakeStage *stage, const WindowFunc *call, List *arguments)
{
	Extreme *self;

	if (!flake_is_extreme(call))
		return NULL;
	self = palloc0(sizeof(Extreme));
	self->kind = flake_type(call->wintype).kind;
	self->direction = direction_of(call);
	self->collation = call->inputcollid;
	self->sorts_bytewise =
		OidIsValid(call->inputcollid) && flake_collation_sorts_bytewise(call->inputcollid);
	flake_window_aggregate_init(&self->base, stage, flake_filtered_argument(call, arguments),
								false);
	self->base.base.open = open_extreme;
	self->base.base.resume = resume_extremes;
	self->base.base.compute = compute_extremes;
	return &self->base.base;
}
