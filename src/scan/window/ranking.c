/*
 * row_number, rank, dense_rank, percent_rank, cume_dist and ntile.
 */
#include "postgres.h"

#include "utils/fmgroids.h"

#include "src/scan/window/arguments.h"
#include "src/scan/window/function.h"

typedef struct Ranking
{
	FlakeWindowFunction base;
	int64 number; /* the last dense rank or bucket; 0 until ntile has its argument */

	FlakeArguments buckets;
	int64 bucket_rows;
	int64 larger_buckets; /* the first ones have one more row */
	int64 rows_left;
	int64 rows_elsewhere; /* of the partition, before the next row */
} Ranking;

static int64 *
integer_results(FlakeWindowFunction *self, const FlakeSpan *span)
{
	int64 *results = flake_arena_array(span->arena, int64, span->count);

	self->result = (FlakeVector){.kind = FLAKE_INT, .ints = results};
	return results;
}

static double *
float_results(FlakeWindowFunction *self, const FlakeSpan *span)
{
	double *results = flake_arena_array(span->arena, double, span->count);

	self->result = (FlakeVector){.kind = FLAKE_FLOAT, .floats = results};
	return results;
}

static void
compute_row_number(FlakeWindowFunction *self, const FlakeSpan *span)
{
	int64 *restrict results = integer_results(self, span);

	for (int i = 0; i < span->count; i++)
		results[i] = span->first + i - span->partition_starts[i] + 1;
}

static void
compute_rank(FlakeWindowFunction *self, const FlakeSpan *span)
{
	int64 *restrict results = integer_results(self, span);

	for (int i = 0; i < span->count; i++)
		results[i] = span->peer_starts[i] - span->partition_starts[i] + 1;
}

static void
compute_dense_rank(FlakeWindowFunction *self, const FlakeSpan *span)
{
	int64 *restrict results = integer_results(self, span);
	int64 rank = ((Ranking *) self)->number;

	for (int i = 0; i < span->count; i++)
		results[i] = rank = span->levels[i] >= FLAKE_LEVEL_PARTITION ? 1 : rank + span->levels[i];
	((Ranking *) self)->number = rank;
}

static void
compute_percent_rank(FlakeWindowFunction *self, const FlakeSpan *span)
{
	double *restrict results = float_results(self, span);

	for (int i = 0; i < span->count; i++)
		results[i] = (double) (span->peer_starts[i] - span->partition_starts[i]) /
					 (double) Max(span->partition_ends[i] - span->partition_starts[i] - 1, 1);
}

static void
compute_cume_dist(FlakeWindowFunction *self, const FlakeSpan *span)
{
	double *restrict results = float_results(self, span);

	for (int i = 0; i < span->count; i++)
		results[i] = (double) (span->peer_ends[i] - span->partition_starts[i]) /
					 (double) (span->partition_ends[i] - span->partition_starts[i]);
}

/* Leaves off after the last of those rows. */
static void
pass_rows_elsewhere(Ranking *ranking)
{
	int64 larger_rows = ranking->larger_buckets * (ranking->bucket_rows + 1);
	bool is_larger = ranking->rows_elsewhere <= larger_rows;
	int64 size = ranking->bucket_rows + is_larger;
	int64 last = ranking->rows_elsewhere - 1 - (is_larger ? 0 : larger_rows);

	ranking->number = (is_larger ? 0 : ranking->larger_buckets) + last / size + 1;
	ranking->rows_left = size - 1 - last % size;
	ranking->rows_elsewhere = 0;
}

/* False if the argument is NULL, in which case the next row's is tried. */
static bool
size_buckets(Ranking *ranking, int64 row, int64 partition_rows)
{
	int64 buckets;

	if (!flake_arguments_integer(&ranking->buckets, row, &buckets))
		return false;
	if (buckets <= 0)
		ereport(ERROR, errcode(ERRCODE_INVALID_ARGUMENT_FOR_NTILE),
				errmsg("argument of ntile must be greater than zero"));
	ranking->bucket_rows = partition_rows / buckets;
	ranking->larger_buckets = partition_rows % buckets;
	ranking->rows_left = 0;
	if (ranking->rows_elsewhere > 0)
		pass_rows_elsewhere(ranking);
	return true;
}

static void
compute_ntile(FlakeWindowFunction *self, const FlakeSpan *span)
{
	Ranking *ranking = (Ranking *) self;
	int64 *results = integer_results(self, span);
	bool *nulls = flake_arena_array(span->arena, bool, span->count);

	for (int i = 0; i < span->count; i++)
	{
		if (span->levels[i] >= FLAKE_LEVEL_PARTITION)
			ranking->number = 0;
		nulls[i] = ranking->number == 0 &&
				   !size_buckets(ranking, span->first + i,
								 span->partition_ends[i] - span->partition_starts[i]);
		if (!nulls[i] && ranking->rows_left == 0)
			ranking->rows_left =
				ranking->bucket_rows + (++ranking->number <= ranking->larger_buckets);
		ranking->rows_left--;
		results[i] = ranking->number;
	}
	self->result.nulls = memchr(nulls, true, span->count) ? nulls : NULL;
}

static void
resume_dense_rank(FlakeWindowFunction *self, const FlakeWindowPiece *piece)
{
	((Ranking *) self)->number = piece->peer_groups_before;
}

/* Its argument is a constant. */
static void
resume_ntile(FlakeWindowFunction *self, const FlakeWindowPiece *piece)
{
	((Ranking *) self)->number = 0;
	((Ranking *) self)->rows_elsewhere =
		piece->extent.rows.first - piece->extent.around[FLAKE_LEVEL_PARTITION].first;
}

static void
open_ranking(FlakeWindowFunction *self, FlakePages *pages, bool all_rows)
{
	((Ranking *) self)->rows_elsewhere = 0;
	if (self->compute == compute_ntile)
		flake_arguments_open(&((Ranking *) self)->buckets, pages, false);
}

static FlakeWindowFunction
describe(Oid function)
{
	switch (function)
	{
		case F_ROW_NUMBER:
			return (FlakeWindowFunction){.compute = compute_row_number};
		case F_RANK_:
			return (FlakeWindowFunction){.compute = compute_rank, .reach.peers = true};
		case F_DENSE_RANK_:
			return (FlakeWindowFunction){
				.resume = resume_dense_rank, .compute = compute_dense_rank, .reach.peers = true};
		case F_PERCENT_RANK_:
			return (FlakeWindowFunction){.compute = compute_percent_rank,
										 .reach = {.ahead = FLAKE_WHOLE_PARTITION, .peers = true}};
		case F_CUME_DIST_:
			return (FlakeWindowFunction){
				.compute = compute_cume_dist,
				.reach = {.ahead = FLAKE_WHOLE_PARTITION, .last_peer = true}};
		case F_NTILE:
			return (FlakeWindowFunction){.resume = resume_ntile,
										 .compute = compute_ntile,
										 .reach.ahead = FLAKE_WHOLE_PARTITION};
		default:
			return (FlakeWindowFunction){0};
	}
}

bool
flake_is_ranking_function(Oid function)
{
	return describe(function).compute != NULL;
}

FlakeWindowFunction *
flake_window_ranking(FlakeStage *stage, const WindowFunc *call, List *arguments)
{
	Ranking *ranking;

	if (!flake_is_ranking_function(call->winfnoid))
		return NULL;
	ranking = palloc0(sizeof(Ranking));
	ranking->base = describe(call->winfnoid);
	ranking->base.open = open_ranking;
	if (arguments != NIL)
	{
		flake_arguments_init(&ranking->buckets, stage, arguments);
		ranking->base.exprs = ranking->buckets.exprs;
		ranking->base.can_fail = !IsA(linitial(arguments), Const);
	}
	return &ranking->base;
}
