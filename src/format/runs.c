/*
 * Run-length encodings. Long runs are given by their ends, and short ones by a bit that marks each
 * first row, which decodes without a branch.
 */
#include "postgres.h"

#include "src/base/cpu.h"
#include "src/format/bitpack.h"
#include "src/format/int_codec.h"

#define FILL_STRIDE 16

/* So many picked rows repay the mispredicted branch at the end of their run. */
#define LONG_RUN_PICKS 16

static int
run_values_cost(const FlakeIntFacts *facts)
{
	return facts->runs * Min(facts->width, facts->delta_width + 2) + FLAKE_NESTED_STREAM_BITS;
}

/* Writes the value of each run, sets their ends, and returns their number. */
static int
put_run_values(const FlakeIntFacts *facts, int64 *ends, FlakeOutput *buffer)
{
	int64 run_values[FLAKE_BATCH_ROWS];
	int run = 0;

	run_values[0] = facts->values[0];
	for (int row = 1; row < facts->count; row++)
	{
		ends[run] = row;
		run += facts->values[row] != facts->values[row - 1];
		run_values[run] = facts->values[row];
	}
	ends[run] = facts->count;
	flake_put_varint(buffer, run + 1);
	flake_int_stream_encode(run_values, run + 1, FLAKE_RUN_ENCODINGS, buffer);
	return run + 1;
}

static int
take_run_values(FlakeCursor *cursor, int rows, int64 *run_values)
{
	int runs = (int) flake_take_between(cursor, 1, rows);

	flake_int_stream_decode(cursor, flake_pick_all(runs), FLAKE_RUN_ENCODINGS, run_values);
	return runs;
}

static int
run_ends_cost(const FlakeIntFacts *facts)
{
	return (run_values_cost(facts) + facts->runs * FLAKE_ROW_BITS + FLAKE_NESTED_STREAM_BITS) * 3 /
			   2 +
		   facts->count / 2;
}

static void
run_ends_encode(const FlakeIntFacts *facts, FlakeOutput *buffer)
{
	int64 ends[FLAKE_BATCH_ROWS];
	int runs = put_run_values(facts, ends, buffer);

	flake_int_stream_encode(ends, runs, FLAKE_RUN_ENCODINGS, buffer);
}

/* A row's run is the number of marks up to it. Returns the run of the last picked row. */
static FLAKE_INLINE int
follow_marks_loop(const char *marks, const int64 *run_values, FlakePick pick, int64 *values)
{
	int span = flake_pick_span(pick).count;
	int marks_before[FLAKE_BATCH_ROWS / 64];
	Size run = 0;

	for (int first = 0; first < span; first += 64)
	{
		uint64 word = flake_load64(marks + first / 8);
		int rows = Min(span - first, 64);

		marks_before[first / 64] = (int) run;
		if (pick.positions != NULL)
			run += __builtin_popcountll(word << (64 - rows));
		else
		{
#pragma GCC unroll 8
			for (int row = 0; row < rows; row++, word >>= 1)
				values[first + row] = run_values[run += word & 1];
		}
	}
	for (int index = 0; pick.positions != NULL && index < pick.count; index++)
	{
		Size row = pick.positions[index];
		uint64 word = flake_load64(marks + row / 64 * 8) << (63 - row % 64);

		values[index] = run_values[marks_before[row / 64] + __builtin_popcountll(word)];
	}
	return (int) run;
}

FLAKE_DISPATCH(int, follow_marks,
			   (const char *marks, const int64 *run_values, FlakePick pick, int64 *values),
			   (marks, run_values, pick, values),
			   follow_marks_loop(marks, run_values, pick, values))

/* The next run overwrites what a stride writes too much, so most runs take no branch of their own.
 */
static FLAKE_INLINE bool
fill_runs_loop(const int64 *run_values, const int64 *ends, int64 count, int64 *restrict values)
{
	int64 row = 0;

	for (int run = 0; row < count; run++)
	{
		int64 value = run_values[run];
		int64 end = Min(Max(ends[run], row), count);

		if (end + FILL_STRIDE > count)
			for (; row < end; row++)
				values[row] = value;
		else
			for (; row < end; row += FILL_STRIDE)
				for (int lane = 0; lane < FILL_STRIDE; lane++)
					values[row + lane] = value;
		row = end;
	}
	return true;
}

FLAKE_DISPATCH(bool, fill_runs,
			   (const int64 *run_values, const int64 *ends, int64 count, int64 *values),
			   (run_values, ends, count, values), fill_runs_loop(run_values, ends, count, values))

static void
pick_from_long_runs(const int64 *run_values, const int64 *ends, FlakePick pick, int64 *values)
{
	for (int run = 0, index = 0; index < pick.count; run++)
	{
		int64 value = run_values[run];
		int64 end = ends[run];

		for (; index < pick.count && pick.positions[index] < end; index++)
			values[index] = value;
	}
}

static void
pick_from_short_runs(const int64 *run_values, const int64 *ends, int runs, FlakePick pick,
					 int64 *values)
{
	uint8 marks[FLAKE_BATCH_ROWS / 8] = {0};

	for (int run = 0; run < runs - 1; run++)
	{
		uint64 row = (uint64) ends[run] % FLAKE_BATCH_ROWS;

		marks[row / 8] |= 1 << row % 8;
	}
	follow_marks((const char *) marks, run_values, pick, values);
}

static void
run_ends_decode(FlakeCursor *cursor, FlakePick pick, int64 *values)
{
	int64 run_values[FLAKE_BATCH_ROWS];
	int64 ends[FLAKE_BATCH_ROWS];
	int runs = take_run_values(cursor, pick.rows, run_values);

	flake_int_stream_decode(cursor, flake_pick_all(runs), FLAKE_RUN_ENCODINGS, ends);
	flake_require(cursor, ends[runs - 1] == pick.rows, "runs that do not cover their block");
	if (pick.positions == NULL)
		fill_runs(run_values, ends, pick.count, values);
	else if (pick.count >= runs * LONG_RUN_PICKS)
		pick_from_long_runs(run_values, ends, pick, values);
	else
		pick_from_short_runs(run_values, ends, runs, pick, values);
}

static int
run_marks_cost(const FlakeIntFacts *facts)
{
	return (run_values_cost(facts) + facts->count) * 5 / 4 + facts->count * 3 / 2;
}

static void
run_marks_encode(const FlakeIntFacts *facts, FlakeOutput *buffer)
{
	int64 ends[FLAKE_BATCH_ROWS];
	Size bytes = flake_packed_bytes(facts->count, 1);
	int runs = put_run_values(facts, ends, buffer);
	char *marks = memset(flake_put_space(buffer, bytes), 0, bytes);

	for (int run = 0; run < runs - 1; run++)
		marks[ends[run] / 8] |= (char) (1 << (ends[run] % 8));
}

static void
run_marks_decode(FlakeCursor *cursor, FlakePick pick, int64 *values)
{
	int64 run_values[FLAKE_BATCH_ROWS + 1]; /* a malformed stream may mark every row */
	int runs = take_run_values(cursor, pick.rows, run_values);
	const char *marks = flake_take_bytes(cursor, flake_packed_bytes(pick.rows, 1));

	flake_require(cursor, follow_marks(marks, run_values, pick, values) < runs,
				  "more runs than values");
}

const FlakeIntCodec flake_run_ends_codec = {run_ends_cost, run_ends_encode, run_ends_decode};
const FlakeIntCodec flake_run_marks_codec = {run_marks_cost, run_marks_encode, run_marks_decode};
