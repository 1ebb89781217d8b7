/*
 * Vectorized evaluation of PostgreSQL expressions.
 *
 * An expression is evaluated only for the rows of its batch, and CASE, COALESCE, AND and OR narrow
 * the batch for each arm, so no error is raised for a row that would not reach it on heap. What
 * has no kernel runs through PostgreSQL row by row, in the same tree.
 */
#ifndef FLAKE_EXPR_H
#define FLAKE_EXPR_H

#include "nodes/execnodes.h"

#include "src/scan/expr/batch.h"

typedef struct FlakeExpr FlakeExpr;

/* Heap holds one row's results at a time, so a batch must not multiply huge ones by its size. */
#define FLAKE_MOST_PRODUCED_BYTES ((Size) 32 * 1024 * 1024)

/* The expressions of one pipeline. Equal subexpressions are evaluated once a batch. */
typedef struct FlakeProgram
{
	MemoryContext context;
	PlanState *parent; /* NULL in a worker, whose expressions have no Param or SubPlan */
	ExprContext *econtext;
	TupleTableSlot *row; /* holds the source's columns for row-by-row evaluation */
	FlakeArena *row_arena;
	FlakeExpr **columns; /* by attribute number, which is negative for a system column */
	List *nodes;
	bool has_volatile;
	uint64 batches;
	uint64 execution; /* counts rescans, after which parameters may differ */

	/*
	 * Set while the consumer may stop at any row. Evaluation then declines the batch rather than
	 * call what could fail or have an effect, and the caller goes through it a row at a time.
	 */
	bool speculative;

	/* Bytes that row-by-row results took for this batch. Too many decline it, for a smaller one. */
	Size produced;
} FlakeProgram;

/* Evaluates into "result"; false declines the batch. */
typedef bool (*FlakeEvaluator)(FlakeExpr *expr, FlakeBatch *batch, FlakeVector *result);

struct FlakeExpr
{
	FlakeProgram *program;
	Expr *source;
	FlakeType type;
	int slot;
	FlakeEvaluator evaluate;
	void (*reset)(FlakeExpr *expr); /* forgets what depends on parameters; may be NULL */
	void *state;
	List *args;

	AttrNumber column;		/* if it is just a column */
	bool is_constant;		/* the same for all rows of an execution */
	bool is_volatile;		/* or holds a subquery, which may be */
	FlakeExpr *sole_column; /* the only column below it, if there is just one */
	int steps;				/* see flake_expr_steps() */
	struct FlakeMemo *memo; /* results by dictionary code of that column */
	const char *no_kernel;	/* for EXPLAIN: what makes this node run row by row */
};

/* "columns" describes the source. "parent" supplies parameters and subqueries. */
extern FlakeProgram *flake_program_create(TupleDesc columns, Oid table, PlanState *parent);
extern FlakeExpr *flake_compile(FlakeProgram *program, Expr *source);
extern List *flake_compile_list(FlakeProgram *program, List *sources);

/* For a rescan. */
extern void flake_program_reset(FlakeProgram *program);

/* The columns that an expression reads, as FlakeExprs. A whole-row reference reads all. */
extern List *flake_compile_columns(FlakeProgram *program, Node *source);

/* What runs row by row in these FlakeExprs, as strings. */
extern List *flake_row_wise_parts(List *exprs);

/* NULL if the batch is declined. */
extern const FlakeVector *flake_evaluate(FlakeExpr *expr, FlakeBatch *batch);

/* The rows for which a boolean is true: returns how many, or -1 if the batch is declined. */
extern int flake_select(FlakeExpr *expr, FlakeBatch *batch, FlakePosition **positions);

/*
 * The same for two conditions in one pass, if they are the ends of a range of one column. Otherwise
 * -1, and nothing that could fail has been evaluated.
 */
extern int flake_select_between(FlakeExpr *first, FlakeExpr *second, FlakeBatch *batch,
								FlakePosition **positions);

#endif
