/*
 * lag, lead, first_value, last_value and nth_value. Each finds a row for each row of the span, and
 * fetches a column from there once it is asked for.
 */
#include "postgres.h"

#include "utils/fmgroids.h"

#include "src/base/decimal.h"
#include "src/scan/window/arguments.h"
#include "src/scan/window/function.h"

#define NO_ROW (-1)

typedef enum Destination
{
	NOWHERE,
	BEHIND,
	AHEAD,
	FROM_HEAD,
	AT_TAIL
} Destination;

typedef struct Navigation
{
	FlakeWindowFunction base;
	Destination destination;
	int column; /* or -1, to yield true wherever the row exists */
	FlakeKind kind;
	int64 fixed_offset;
	bool has_varying_offset;
	FlakeArguments offsets;

	FlakePageCursor home; /* holds the span's page, whose strings therefore need no copy */
	FlakePageCursor cursor;
	int64 *rows;
} Navigation;

static Destination
destination_of(Oid function)
{
	switch (function)
	{
		case F_LAG_ANYELEMENT:
		case F_LAG_ANYELEMENT_INT4:
		case F_LAG_ANYCOMPATIBLE_INT4_ANYCOMPATIBLE:
			return BEHIND;
		case F_LEAD_ANYELEMENT:
		case F_LEAD_ANYELEMENT_INT4:
		case F_LEAD_ANYCOMPATIBLE_INT4_ANYCOMPATIBLE:
			return AHEAD;
		case F_FIRST_VALUE:
		case F_NTH_VALUE:
			return FROM_HEAD;
		case F_LAST_VALUE:
			return AT_TAIL;
		default:
			return NOWHERE;
	}
}

bool
flake_is_navigation_function(Oid function)
{
	return destination_of(function) != NOWHERE;
}

static inline bool
offset_at(Navigation *self, int64 row, int64 *offset)
{
	*offset = self->fixed_offset;
	return !self->has_varying_offset || flake_arguments_integer(&self->offsets, row, offset);
}

static void
find_in_partitions(Navigation *self, const FlakeSpan *span)
{
	int64 direction = self->destination == AHEAD ? 1 : -1;

	for (int i = 0; i < span->count; i++)
	{
		int64 offset;
		bool is_known = offset_at(self, span->first + i, &offset);
		int64 row = span->first + i + direction * (int32) offset;
		bool exists =
			is_known & (row >= span->partition_starts[i]) & (row < span->partition_ends[i]);

		self->rows[i] = row | -(int64) !exists;
	}
}

static inline int64
nth_in_frame(const FlakeSpan *span, int index, int64 nth)
{
	FlakeRowRange parts[FLAKE_FRAME_PARTS];

	if (nth <= 0)
		ereport(ERROR, errcode(ERRCODE_INVALID_ARGUMENT_FOR_NTH_VALUE),
				errmsg("argument of nth_value must be greater than zero"));
	flake_span_frame_parts(span, index, parts);
	for (int part = 0; part < FLAKE_FRAME_PARTS; part++)
	{
		if (nth <= parts[part].end - parts[part].first)
			return parts[part].first + nth - 1;
		nth -= parts[part].end - parts[part].first;
	}
	return NO_ROW;
}

static inline int64
last_in_frame(const FlakeSpan *span, int index)
{
	FlakeRowRange parts[FLAKE_FRAME_PARTS];

	flake_span_frame_parts(span, index, parts);
	for (int part = FLAKE_FRAME_PARTS - 1; part >= 0; part--)
		if (parts[part].end > parts[part].first)
			return parts[part].end - 1;
	return NO_ROW;
}

static void
find_rows(FlakeWindowFunction *function, const FlakeSpan *span)
{
	Navigation *self = (Navigation *) function;
	int64 nth;

	flake_page_cursor_seek(&self->home, span->first);
	self->rows = flake_arena_array(span->arena, int64, span->count);
	if (self->destination == AT_TAIL)
		for (int i = 0; i < span->count; i++)
			self->rows[i] = last_in_frame(span, i);
	else if (self->destination == FROM_HEAD)
		for (int i = 0; i < span->count; i++)
			self->rows[i] =
				offset_at(self, span->first + i, &nth) ? nth_in_frame(span, i, nth) : NO_ROW;
	else
		find_in_partitions(self, span);
}

/* Values on their way from several pages into one vector. */
typedef struct Fetch
{
	const int64 *rows;
	int count;
	bool *nulls;
	const FlakeVector *source; /* in the cursor's page */
	FlakeArena *arena;
} Fetch;

/* The position in fetch->source of the value for "index", or -1 if that is NULL. */
static inline int
locate(Navigation *self, Fetch *fetch, int index)
{
	int64 row = fetch->rows[index];
	int position;

	fetch->nulls[index] = true;
	if (row == NO_ROW)
		return -1;
	if (unlikely(fetch->source == NULL || row < self->cursor.first || row >= self->cursor.end))
	{
		flake_page_cursor_move(&self->cursor, row);
		fetch->source = flake_page_column(&self->cursor, self->column);
	}
	position = (int) (row - self->cursor.first);
	fetch->nulls[index] = flake_vector_is_null(fetch->source, position);
	return fetch->nulls[index] ? -1 : position;
}

static FlakeVector
fetch_words(Navigation *self, Fetch *fetch)
{
	int64 *words = flake_arena_array(fetch->arena, int64, fetch->count);

	for (int i = 0; i < fetch->count; i++)
	{
		int position = locate(self, fetch, i);

		words[i] = position < 0 ? 0 : fetch->source->ints[position];
	}
	return (FlakeVector){.kind = self->kind, .ints = words};
}

static FlakeVector
fetch_strings(Navigation *self, Fetch *fetch)
{
	FlakeString *strings = flake_arena_array(fetch->arena, FlakeString, fetch->count);

	for (int i = 0; i < fetch->count; i++)
	{
		int position = locate(self, fetch, i);
		FlakeVector one;

		if (position < 0)
			strings[i] = flake_empty_string;
		else if (i > 0 && fetch->rows[i] == fetch->rows[i - 1])
			strings[i] = strings[i - 1];
		else if (fetch->source->kind == FLAKE_DECIMAL)
		{
			one = flake_vector_slice(fetch->source, position);
			flake_vector_to_numeric_bytes(&one, 1, fetch->arena);
			strings[i] = one.strings[0];
		}
		else if (self->cursor.page == self->home.page)
			strings[i] = flake_vector_string(fetch->source, position);
		else
			strings[i] =
				flake_string_copy(flake_vector_string(fetch->source, position), fetch->arena);
	}
	return (FlakeVector){.kind = FLAKE_BYTES, .strings = strings};
}

/* As strings if the pages do not all have decimals of one scale. */
static FlakeVector
fetch_numerics(Navigation *self, Fetch *fetch)
{
	int64 *values = flake_arena_zeroed(fetch->arena, sizeof(int64) * fetch->count);
	uint8 *display_scales = flake_arena_zeroed(fetch->arena, fetch->count);
	int scale = -1;
	bool mixed = false;

	for (int i = 0; i < fetch->count; i++)
	{
		int position = locate(self, fetch, i);

		if (position < 0)
			continue;
		if (fetch->source->kind != FLAKE_DECIMAL || (scale >= 0 && fetch->source->scale != scale))
			return fetch_strings(self, fetch);
		scale = fetch->source->scale;
		values[i] = fetch->source->ints[position];
		display_scales[i] = (uint8) flake_vector_display_scale(fetch->source, position);
		mixed |= display_scales[i] != scale;
	}
	return (FlakeVector){.kind = FLAKE_DECIMAL,
						 .scale = (uint8) Max(scale, 0),
						 .display_scales = mixed ? display_scales : NULL,
						 .ints = values};
}

static FlakeVector
mark_existing(Fetch *fetch)
{
	int64 *flags = flake_arena_array(fetch->arena, int64, fetch->count);

	for (int i = 0; i < fetch->count; i++)
	{
		flags[i] = true;
		fetch->nulls[i] = fetch->rows[i] == NO_ROW;
	}
	return (FlakeVector){.kind = FLAKE_INT, .ints = flags};
}

static FlakeVector
fetch_values(FlakeWindowFunction *function, const FlakePosition *positions, int count,
			 FlakeArena *arena)
{
	Navigation *self = (Navigation *) function;
	FlakeVector rows = {.kind = FLAKE_INT, .ints = self->rows};
	Fetch fetch = {.rows = flake_vector_gather(&rows, positions, count, arena).ints,
				   .count = count,
				   .nulls = flake_arena_array(arena, bool, count),
				   .arena = arena};
	FlakeVector result;

	if (self->column < 0)
		result = mark_existing(&fetch);
	else if (self->kind == FLAKE_DECIMAL)
		result = fetch_numerics(self, &fetch);
	else if (self->kind == FLAKE_BYTES)
		result = fetch_strings(self, &fetch);
	else
		result = fetch_words(self, &fetch);
	result.nulls = memchr(fetch.nulls, true, count) ? fetch.nulls : NULL;
	return result;
}

static void
open_navigation(FlakeWindowFunction *function, FlakePages *pages, bool all_rows)
{
	Navigation *self = (Navigation *) function;

	flake_page_cursor_init(&self->home, pages);
	flake_page_cursor_init(&self->cursor, pages);
	if (self->has_varying_offset)
		flake_arguments_open(&self->offsets, pages, all_rows);
}

static FlakeReach
reach_of(const Navigation *self)
{
	int64 ahead = self->destination == AHEAD ? self->fixed_offset : -self->fixed_offset;

	if (self->destination == FROM_HEAD || self->destination == AT_TAIL)
		return (FlakeReach){.frame = true, .frame_head = self->destination == FROM_HEAD};
	if (self->has_varying_offset)
		return (FlakeReach){.behind = FLAKE_WHOLE_PARTITION, .ahead = FLAKE_WHOLE_PARTITION};
	return (FlakeReach){.behind = Max(-ahead, 0), .ahead = Max(ahead, 0)};
}

FlakeWindowFunction *
flake_window_navigation(FlakeStage *stage, const WindowFunc *call, List *arguments)
{
	Navigation *self;
	Expr *offset;

	if (!flake_is_navigation_function(call->winfnoid))
		return NULL;
	self = palloc0(sizeof(Navigation));
	self->destination = destination_of(call->winfnoid);
	self->column = IsA(linitial(arguments), Var) ? linitial_node(Var, arguments)->varattno - 1 : -1;
	self->kind = flake_type(call->wintype).kind;
	self->fixed_offset = 1;
	offset = list_length(arguments) > 1 ? lsecond(arguments) : NULL;
	if (offset != NULL && IsA(offset, Const) && !((Const *) offset)->constisnull)
		self->fixed_offset = DatumGetInt32(((Const *) offset)->constvalue);
	else if (offset != NULL)
	{
		self->has_varying_offset = true;
		flake_arguments_init(&self->offsets, stage, list_make1(offset));
	}
	self->base = (FlakeWindowFunction){.open = open_navigation,
									   .compute = find_rows,
									   .load = fetch_values,
									   .reach = reach_of(self),
									   .can_fail = self->has_varying_offset,
									   .exprs = self->offsets.exprs};
	return &self->base;
}
