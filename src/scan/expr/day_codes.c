/*
 * A column's dates are few, however many rows it has. Counted from some first day they are codes,
 * so that a costly expression over them is evaluated once for each, as over a dictionary.
 */
#include "postgres.h"

#include "catalog/pg_type_d.h"

#include "src/base/cpu.h"
#include "src/scan/expr/nodes.h"
#include "src/scan/kernel/lanes.h"

#define MOST_DAYS 65536
#define SPARE_DAYS 256

/* Fewer rows do not repay a memo. */
#define FEWEST_ROWS 64

/* One kernel is as fast as the lookup. */
#define FEWEST_STEPS 2

/* The days that have a code. When it has to grow, it becomes another dictionary. */
typedef struct DayWindow
{
	int64 first;
	FlakeDictionary dictionary; /* without entries */
	uint64 last_batch;			/* that was given codes */
} DayWindow;

/* A memo keeps a numeric as bytes, which take longer to read than kernels to compute it. */
bool
flake_wants_day_codes(const FlakeExpr *expr, const FlakeBatch *batch)
{
	if (expr->sole_column == NULL || expr->sole_column->type.oid != DATEOID ||
		batch->count < FEWEST_ROWS || batch->source == NULL)
		return false;
	return flake_expr_steps(expr) >=
		   (expr->type.kind == FLAKE_DECIMAL ? FLAKE_SLOW_STEPS : FEWEST_STEPS);
}

/* False if a day lies outside of the window. A date has 32 bits, and the lane of a NULL any. */
static FLAKE_INLINE bool
code_loop(const DayWindow *window, const FlakeVector *dates, int count, uint32 *restrict codes)
{
	const uint8 *nulls = (const uint8 *) dates->nulls;
	const int64 *days = dates->ints;
	uint32 first = (uint32) window->first;
	uint32 greatest = 0;

	for (int row = 0; row < count; row++)
	{
		uint32 code = (uint32) days[row] - first;

		codes[row] = nulls != NULL && nulls[row] ? 0 : code;
		greatest = Max(greatest, codes[row]);
	}
	return greatest < window->dictionary.count;
}

FLAKE_DISPATCH(bool, encode_days,
			   (const DayWindow *window, const FlakeVector *dates, int count, uint32 *codes),
			   (window, dates, count, codes), code_loop(window, dates, count, codes))

/* It at least doubles, so that results are seldom forgotten. False if that is too wide. */
static bool
widen(DayWindow *window, const FlakeVector *dates, int count)
{
	int64 days = window->dictionary.count;
	FlakeBounds wanted = flake_lanes_range(dates, count);
	int64 spare = Max(days / 2, SPARE_DAYS);

	if (days > 0)
		wanted = (FlakeBounds){Min(wanted.low, window->first),
							   Max(wanted.high, window->first + days - 1)};
	if (wanted.low > wanted.high)
		return false;
	days = wanted.high - wanted.low + 1 + 2 * spare;
	if (days > MOST_DAYS)
		return false;
	*window = (DayWindow){wanted.low - spare, {flake_dictionary_id(), (uint32) days}};
	return true;
}

const FlakeVector *
flake_day_codes(FlakeExpr *column, FlakeBatch *batch)
{
	const FlakeVector *dates = flake_evaluate(column, batch);
	FlakeVector *coded = flake_arena_array(batch->arena, FlakeVector, 1);
	uint32 *codes = flake_arena_array(batch->arena, uint32, batch->count);
	DayWindow *window;
	bool may_widen;

	if (column->state == NULL)
		column->state = MemoryContextAllocZero(column->program->context, sizeof(DayWindow));
	window = column->state;

	/* Results for other rows of this batch may still point into the memos. */
	may_widen = window->dictionary.count == 0 || window->last_batch != column->program->batches;
	if (!encode_days(window, dates, batch->count, codes) &&
		!(may_widen && widen(window, dates, batch->count) &&
		  encode_days(window, dates, batch->count, codes)))
		return NULL;
	window->last_batch = column->program->batches;
	*coded = (FlakeVector){.kind = FLAKE_BYTES,
						   .nulls = dates->nulls,
						   .dictionary = &window->dictionary,
						   .codes = codes};
	return coded;
}
