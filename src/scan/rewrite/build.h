/*
 * Builders of expressions and queries, beyond those of nodes/makefuncs.h.
 */
#ifndef FLAKE_REWRITE_BUILD_H
#define FLAKE_REWRITE_BUILD_H

#include "nodes/parsenodes.h"

/* Of a type that is passed by value and fills a Datum. */
extern Expr *flake_make_constant(Oid type, Datum value);

/* For types without a collation. */
extern Expr *flake_make_call(Oid function, Oid type, List *arguments);
extern Expr *flake_make_comparison(Oid operator, Expr * left, Expr *right);

/* "otherwise" may be NULL. */
extern Expr *flake_make_case(Expr *condition, Expr *result, Expr *otherwise);
extern Expr *flake_make_null_test(Expr *expr, NullTestType type);

/* "argument" is NULL for count(*). */
extern Aggref *flake_make_aggregate(Oid function, Oid type, Expr *argument);

/* The parts of a condition between its ANDs, and the reverse. No condition is NULL. */
extern List *flake_conjuncts(Node *condition);
extern Node *flake_conjunction(List *conditions);

/* A copy of "expr" for a query "levels" further down, or up if that is negative. */
extern Node *flake_shift_levels(Node *expr, int levels);

/* Appends a target, or finds one that is the same. */
extern TargetEntry *flake_add_target(Query *query, Expr *expr);

/* These append to the range table. All the targets of a subquery become its columns. */
extern RangeTblRef *flake_add_subquery_entry(Query *query, Query *subquery, const char *name);
extern JoinExpr *flake_add_left_join(Query *query, Node *left, Node *right, Node *condition);

#endif
