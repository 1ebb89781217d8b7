/*
 * A function of a window. It is computed for one span after another, and may keep state between
 * them.
 */
#ifndef FLAKE_WINDOW_FUNCTION_H
#define FLAKE_WINDOW_FUNCTION_H

#include "src/scan/window/piece.h"

typedef struct FlakeWindowFunction FlakeWindowFunction;

/* Each kind of function has a struct that starts with this. */
struct FlakeWindowFunction
{
	/* Starts an execution, in its context. With "all_rows", no row's result goes unused. */
	void (*open)(FlakeWindowFunction *self, FlakePages *pages, bool all_rows);

	/*
	 * Optional, before the first span of a piece if any partition is split: takes up where the
	 * pieces before leave off. All processes call it, with a current context as for compute().
	 */
	void (*resume)(FlakeWindowFunction *self, const FlakeWindowPiece *piece);

	/* Sets "result" in the span's arena. It may leak into the current context, and reset it. */
	void (*compute)(FlakeWindowFunction *self, const FlakeSpan *span);
	FlakeVector result;

	/* Optional, in place of "result": fetches it only for the rows that are asked for. */
	FlakeVector (*load)(FlakeWindowFunction *self, const FlakePosition *positions, int count,
						FlakeArena *arena);

	FlakeReach reach;
	bool can_fail;			/* for some rows and not for others */
	bool has_large_results; /* a span of them might not fit in memory */
	Size memory;			/* that it holds now, if that can be much */
	List *exprs;			/* the FlakeExprs that it evaluates, for EXPLAIN */
};

/*
 * Once for a node. "arguments" are as in FlakeWindowPlan. Each returns NULL for a function that is
 * not its own; the last takes any aggregate.
 */
typedef FlakeWindowFunction *FlakeWindowFunctionMaker(FlakeStage *stage, const WindowFunc *call,
													  List *arguments);

extern FlakeWindowFunctionMaker flake_window_ranking;
extern FlakeWindowFunctionMaker flake_window_navigation;
extern FlakeWindowFunctionMaker flake_window_count;
extern FlakeWindowFunctionMaker flake_window_exact_sum;
extern FlakeWindowFunctionMaker flake_window_float_sum;
extern FlakeWindowFunctionMaker flake_window_extreme;
extern FlakeWindowFunctionMaker flake_window_any_aggregate;

extern bool flake_is_ranking_function(Oid function);
extern bool flake_is_navigation_function(Oid function);
extern bool flake_is_exact_sum(const WindowFunc *call);
extern bool flake_is_extreme(const WindowFunc *call);

#endif
