/*
 * EXPLAIN of a flake node, for its operators.
 */
#ifndef FLAKE_EXPLAIN_H
#define FLAKE_EXPLAIN_H

#include "commands/explain.h"
#if PG_VERSION_NUM >= 180000
#include "commands/explain_format.h"
#include "commands/explain_state.h"
#endif

#include "src/scan/operator/stage.h"

struct FlakeExplain
{
	ExplainState *es;
	struct FlakeNode *node;
	List *ancestors;
	uint64 loops;
	const FlakePlan *estimated; /* whose rows the next operator puts out, or NULL */
	bool in_operator;
	bool starts_input;

	struct FlakeOutline *outline; /* NULL for EXPLAIN itself */
	int parent;					  /* in that, of the next operator */
};

/* Starts an operator, and ends the one before. What follows are its properties. */
extern void flake_explain_operator(FlakeExplain *explain, const char *name,
								   const FlakeMeter *meter);

/* An expression over the plan's columns. */
extern char *flake_explain_expr(FlakeExplain *explain, const FlakePlan *plan, Node *expr);
extern char *flake_explain_column(FlakeExplain *explain, const FlakePlan *plan, int column);

/* These show nothing for an empty list. */
extern void flake_explain_list(FlakeExplain *explain, const char *label, List *strings);
extern void flake_explain_conditions(FlakeExplain *explain, const char *label,
									 const FlakePlan *plan, List *conditions);

/* Only with ANALYZE, and averaged over the node's executions. */
extern void flake_explain_count(FlakeExplain *explain, const char *label, uint64 total);

/* The same, but the text format leaves out a zero. */
extern void flake_explain_unless_zero(FlakeExplain *explain, const char *label, uint64 total);

/* "Peak Memory" and "Bytes Spilled". */
extern void flake_explain_memory(FlakeExplain *explain, const FlakeStage *stage);

extern void flake_explain(CustomScanState *state, List *ancestors, ExplainState *es);

/* For outline.h. The first returns the number of the node's own entry. */
extern int flake_explain_outline(struct FlakeNode *node, struct FlakeOutline *outline, int parent);
extern void flake_explain_outline_child(FlakeExplain *explain, PlanState *child);

#endif
