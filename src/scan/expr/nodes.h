/*
 * The kinds of expression node, for the compiler and each other.
 */
#ifndef FLAKE_NODES_H
#define FLAKE_NODES_H

#include "src/scan/expr/expr.h"

/* Each sets up a node whose "source" and "args" are filled in. */
extern void flake_init_column(FlakeExpr *expr);
extern void flake_init_constant(FlakeExpr *expr);
extern void flake_init_call(FlakeExpr *expr, Oid function, Oid collation);
extern void flake_init_row_wise(FlakeExpr *expr);
extern void flake_init_boolean(FlakeExpr *expr);
extern void flake_init_test(FlakeExpr *expr);
extern void flake_init_nullif(FlakeExpr *expr);	  /* args: the value, its equality */
extern void flake_init_distinct(FlakeExpr *expr); /* args: both values, their equality */
extern void flake_init_case(FlakeExpr *expr);	  /* args: condition, result, ..., default */
extern void flake_init_coalesce(FlakeExpr *expr);

/* An expression with the same results that has kernels, or NULL. It may repeat an operand. */
extern Expr *flake_equivalent(const Expr *source);

/* GREATEST and LEAST, of types whose comparisons cannot fail. */
extern bool flake_extreme_supported(const MinMaxExpr *source);
extern void flake_init_extreme(FlakeExpr *expr);

/* args: the value, which may be evaluated twice. */
extern bool flake_text_cast_supported(const CoerceViaIO *source);
extern void flake_init_text_cast(FlakeExpr *expr);

/* How to make values of texts. Plain spellings need no call. */
typedef struct FlakeTextCast
{
	Oid type;
	int32 modifier;
	Datum (*read)(FlakeExpr *expr, char *text, int row, bool *is_null); /* for the others */
	bool is_harmless; /* that cannot fail and has no effect */
} FlakeTextCast;

/* As a FlakeEvaluator. */
extern bool flake_cast_texts(FlakeExpr *expr, const FlakeTextCast *cast, const FlakeVector *texts,
							 FlakeBatch *batch, FlakeVector *result);

/* args: the text and the fallback. */
extern void flake_init_try_cast(FlakeExpr *expr);

/* concat and concat_ws. args: the separator and the parts as text; NIL if it is not supported. */
extern List *flake_concat_args(const FuncExpr *source);
extern void flake_init_concat(FlakeExpr *expr);

/* One element of a literal array. args: the subscript. */
extern bool flake_element_supported(const SubscriptingRef *source);
extern void flake_init_element(FlakeExpr *expr);

/* For a node that leaves some batches to PostgreSQL's interpreter. This takes its "state". */
extern void flake_init_fallback(FlakeExpr *expr);
extern bool flake_fall_back(FlakeExpr *expr, FlakeBatch *batch, FlakeVector *result);

/* args: the value, the array. False if the operator is not a plain equality. */
extern bool flake_in_list_supported(const ScalarArrayOpExpr *source);
extern void flake_init_in_list(FlakeExpr *expr);

/* As flake_select(), through the select kernel of a call. -1 if there is none or it declines. */
extern int flake_call_select(FlakeExpr *expr, FlakeBatch *batch, FlakePosition *positions);

/* The same for two conditions at once, if both compare one column with a constant. */
extern int flake_calls_select_between(FlakeExpr *first, FlakeExpr *second, FlakeBatch *batch,
									  FlakePosition *positions);

/* Has this execution computed the constant, so that asking for it cannot fail? */
extern bool flake_constant_is_known(const FlakeExpr *expr);

/* What a node counts as if it makes strings or has no kernel. No expression counts as more. */
#define FLAKE_SLOW_STEPS 64

/* The cost of an expression, as the number of its nodes that compute more than a truth value. */
static inline int
flake_expr_steps(const FlakeExpr *expr)
{
	return expr->no_kernel != NULL ? FLAKE_SLOW_STEPS : expr->steps;
}

/* Does it depend on one column of dates alone, and cost more than looking its result up? */
extern bool flake_wants_day_codes(const FlakeExpr *expr, const FlakeBatch *batch);

/* Such a column as codes of a dictionary without entries. NULL if its dates lie too far apart. */
extern const FlakeVector *flake_day_codes(FlakeExpr *column, FlakeBatch *batch);

/* False once the results for this dictionary have grown too large to keep more. */
extern bool flake_memo_has_room(const FlakeExpr *expr, const FlakeDictionary *dictionary);

/* Evaluates once for each entry of the sole column's dictionary that occurs in the batch. */
extern bool flake_memo_evaluate(FlakeExpr *expr, FlakeBatch *batch, const FlakeVector *column,
								FlakeVector *result);

/* Starting again with fewer rows would repeat a volatile function's effects. */
static inline bool
flake_has_room_for_results(const FlakeProgram *program, const FlakeBatch *batch)
{
	return program->produced <= FLAKE_MOST_PRODUCED_BYTES || batch->count == 1 ||
		   program->has_volatile;
}

/* Collects the Datums of a row-by-row evaluation into a vector. */
typedef struct FlakeCollector
{
	FlakeExpr *expr;
	FlakeBatch *batch;
	void *lanes;
	bool *nulls;
} FlakeCollector;

extern FlakeCollector flake_collector_begin(FlakeExpr *expr, FlakeBatch *batch);

/* False if the results have grown too large for one batch. */
extern bool flake_collector_put(FlakeCollector *collector, int row, Datum value, bool is_null);
extern FlakeVector flake_collector_end(FlakeCollector *collector);

static inline FlakeExpr *
flake_arg(const FlakeExpr *expr, int index)
{
	return list_nth(expr->args, index);
}

#endif
