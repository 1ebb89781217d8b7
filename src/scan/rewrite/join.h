/*
 * A correlated subquery as a left join with one row for each key.
 */
#ifndef FLAKE_REWRITE_JOIN_H
#define FLAKE_REWRITE_JOIN_H

#include "src/scan/rewrite/build.h"
#include "src/scan/rewrite/scope.h"

/* Where a subquery stands. */
typedef struct FlakeSite
{
	const FlakeScope *scope;
	FromExpr *from;	  /* the rows for which it is evaluated; joins are added here */
	List *conditions; /* that those rows meet, or else are dropped */

	/*
	 * Something that takes the subquery's value could fail, so the planner must not move that below
	 * the join, where it would see the values for all keys.
	 */
	bool pins_values;
	bool keeps_uncorrelated;
	List *matches; /* for each join added, the test that it found a row */
} FlakeSite;

typedef struct FlakeKeyedJoin
{
	FlakeSite *site;
	Query *subquery;  /* its first targets are the keys */
	List *keys;		  /* of SortGroupClause */
	List *conditions; /* of the join */
	List *targets;	  /* the subquery's own, which are taken out of it */
	Expr *match;	  /* true above the join if it found a row, and else false */
} FlakeKeyedJoin;

/*
 * Takes the conditions that refer to the site's query out of "subquery", a copy that neither groups
 * nor limits, and groups it by them. Returns NULL unless they are equalities and conditions on the
 * outer row alone. The site stays unchanged until flake_finish_join().
 */
extern FlakeKeyedJoin *flake_begin_join(FlakeSite *site, Query *subquery);

/* Makes the subquery return "expr". The result stands for it above the join. */
extern Expr *flake_join_column(FlakeKeyedJoin *join, Expr *expr);

/* False if the join as it is now could fail, or its subquery is still correlated. */
extern bool flake_can_join(FlakeKeyedJoin *join);
extern void flake_finish_join(FlakeKeyedJoin *join);

/* Does it refer to a query "levels" or more above the one that it is, or is a part of? */
extern bool flake_reaches_up(Node *node, int levels);

/*
 * A plain query with the same rows as "subquery", a copy. Its equalities with the outer row move to
 * the new query's WHERE. Returns NULL if they cannot.
 */
extern Query *flake_wrap_subquery(Query *subquery);

/* Does it only select from its rows, apart from ORDER BY, LIMIT and DISTINCT? */
extern bool flake_is_plain_select(const Query *query);

/* Moves the ON conditions of inner joins to WHERE, if they refer to an outer query. */
extern void flake_gather_conditions(Query *subquery);

/* Those for each kind of subquery return the expression that replaces it, or NULL. */
extern Expr *flake_rewrite_scalar(FlakeSite *site, SubLink *link);
extern Expr *flake_rewrite_exists(FlakeSite *site, SubLink *link);
extern Expr *flake_rewrite_in(FlakeSite *site, SubLink *link, bool null_is_false);

/* For a whole condition of WHERE: an EXISTS, perhaps negated, that PostgreSQL makes a join of. */
extern Expr *flake_rewrite_membership(FlakeSite *site, SubLink *link, bool negated);

/* Is it such an EXISTS already? */
extern bool flake_is_joinable_exists(Node *condition);

/* Rewrites those in a query's own clauses. */
extern void flake_rewrite_clauses(const FlakeScope *scope);

/* The query with its grouping in a subquery, and what follows that above it; or NULL. */
extern Query *flake_split_grouping(const Query *query);

#endif
