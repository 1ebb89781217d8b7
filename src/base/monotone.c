/*
 * Functions of a column that keep its order.
 */
#include "postgres.h"

#include "catalog/pg_proc.h"
#include "catalog/pg_type_d.h"
#include "nodes/nodeFuncs.h"
#include "pgtime.h"
#include "utils/builtins.h"
#include "utils/date.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/timestamp.h"

#include "src/base/compat.h"
#include "src/base/monotone.h"

/* No zone's offset, and no change of it, is this large. */
#define OFFSET_MARGIN_DAYS 2

/* Within about 5,000 years of 2000, no conversion or truncation leaves the range of timestamp. */
#define SAFE_DAYS 1800000

typedef struct Step
{
	FmgrInfo function;
	Oid input_type;
	Const *unit; /* the first argument of date_trunc or extract */
	bool uses_time_zone;
} Step;

static const char *const truncation_units[] = {"year", "quarter", "month",	"week", "day",
											   "hour", "minute",  "second", NULL};
static const char *const growing_fields[] = {"year", "epoch", NULL};

static bool
is_one_of(const Node *unit, const char *const *names)
{
	const char *name;

	if (!IsA(unit, Const) || ((const Const *) unit)->constisnull)
		return false;
	name = TextDatumGetCString(((const Const *) unit)->constvalue);
	for (; *names != NULL; names++)
	{
		if (pg_strcasecmp(name, *names) == 0)
			return true;
	}
	return false;
}

/* None of these can fail on a bound, which may belong to a row that the user must not see. */
static bool
is_monotone(const FuncExpr *call)
{
	switch (call->funcid)
	{
		case F_INT4_INT2:
		case F_INT8_INT2:
		case F_INT8_INT4:
		case F_FLOAT8_INT2:
		case F_FLOAT8_INT4:
		case F_FLOAT8_INT8:
		case F_FLOAT8_FLOAT4:
		case F_FLOAT8_NUMERIC:
		case F_NUMERIC_INT2:
		case F_NUMERIC_INT4:
		case F_NUMERIC_INT8:
		case F_DATE_TIMESTAMP:
		case F_DATE_TIMESTAMPTZ:
		case F_TIMESTAMP_DATE:
		case F_TIMESTAMP_TIMESTAMPTZ:
		case F_TIMESTAMPTZ_DATE:
		case F_TIMESTAMPTZ_TIMESTAMP:
			return true;
		case F_DATE_TRUNC_TEXT_TIMESTAMP:
		case F_DATE_TRUNC_TEXT_TIMESTAMPTZ:
			return is_one_of(linitial(call->args), truncation_units);
		case F_EXTRACT_TEXT_DATE:
		case F_EXTRACT_TEXT_TIMESTAMP:
		case F_EXTRACT_TEXT_TIMESTAMPTZ:
		case F_DATE_PART_TEXT_TIMESTAMP:
		case F_DATE_PART_TEXT_TIMESTAMPTZ:
			return is_one_of(linitial(call->args), growing_fields);
		default:
			return false;
	}
}

Var *
flake_monotone_column(Expr *expr, List **steps)
{
	*steps = NIL;
	for (;;)
	{
		FuncExpr *call = (FuncExpr *) expr;
		Step *step;

		if (IsA(expr, Var))
			return ((Var *) expr)->varattno > 0 ? (Var *) expr : NULL;
		if (IsA(expr, RelabelType))
		{
			expr = ((RelabelType *) expr)->arg;

			/* int4 and oid share their bits but not their order. */
			if (!IsA(expr, Var))
				return NULL;
			continue;
		}
		if (!IsA(expr, FuncExpr) || !is_monotone(call))
			return NULL;

		expr = llast(call->args);
		step = palloc0(sizeof(Step));
		fmgr_info(call->funcid, &step->function);
		step->input_type = getBaseType(exprType((Node *) expr));
		step->unit = list_length(call->args) == 2 ? linitial(call->args) : NULL;
		step->uses_time_zone = func_volatile(call->funcid) != PROVOLATILE_IMMUTABLE;
		*steps = lcons(step, *steps);
	}
}

static Datum
widen_near_offset_change(Datum bound, int direction)
{
	Timestamp time = DatumGetTimestamp(bound);
	int64 margin = OFFSET_MARGIN_DAYS * USECS_PER_DAY;
	pg_time_t from;
	pg_time_t change;
	long offsets[2];
	int is_dst[2];
	int found;

	if (TIMESTAMP_NOT_FINITE(time))
		return bound;
	from = timestamptz_to_time_t(time - margin);
	found = pg_next_dst_boundary(&from, &offsets[0], &is_dst[0], &change, &offsets[1], &is_dst[1],
								 session_timezone);
	if (found == 0 || (found > 0 && change > timestamptz_to_time_t(time + margin)))
		return bound;
	time += direction * margin;
	if (!IS_VALID_TIMESTAMP(time))
		time = direction < 0 ? DT_NOBEGIN : DT_NOEND;
	return TimestampGetDatum(time);
}

void
flake_widen_near_offset_changes(Datum *min, Datum *max)
{
	*min = widen_near_offset_change(*min, -1);
	*max = widen_near_offset_change(*max, 1);
}

static bool
is_safe_input(Oid type, Datum value)
{
	if (type == DATEOID)
		return DATE_NOT_FINITE(DatumGetDateADT(value)) || abs(DatumGetDateADT(value)) < SAFE_DAYS;
	if (type == TIMESTAMPOID || type == TIMESTAMPTZOID)
		return TIMESTAMP_NOT_FINITE(DatumGetTimestamp(value)) ||
			   llabs(DatumGetTimestamp(value)) < SAFE_DAYS * USECS_PER_DAY;
	return true;
}

static Datum
call_step(Step *step, Datum value)
{
	return step->unit ? FunctionCall2(&step->function, step->unit->constvalue, value)
					  : FunctionCall1(&step->function, value);
}

bool
flake_monotone_apply(List *steps, Datum *min, Datum *max)
{
	ListCell *cell;

	foreach(cell, steps)
	{
		Step *step = lfirst(cell);

		if (!is_safe_input(step->input_type, *min) || !is_safe_input(step->input_type, *max))
			return false;
		if (step->uses_time_zone && step->input_type != DATEOID)
			flake_widen_near_offset_changes(min, max);
		*min = call_step(step, *min);
		*max = call_step(step, *max);
	}
	return true;
}
