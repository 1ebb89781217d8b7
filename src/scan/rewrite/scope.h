/*
 * A query within a statement that is being rewritten, and what can be proved about its parts.
 */
#ifndef FLAKE_SCOPE_H
#define FLAKE_SCOPE_H

#include "nodes/parsenodes.h"

typedef struct FlakeRewrite
{
	Query *statement;
	bool depends_on_role; /* its privileges have been checked */
	bool has_privileges;
	bool knows_parameters; /* the plan is for one set of values */
	bool spares_indexed;   /* correlated subqueries of tables with indexes stay as they are */
	bool has_spared;
	bool has_fallback; /* a subquery that is there only for rows at risk */
	int join_count;	   /* of the subqueries rewritten so far */
} FlakeRewrite;

typedef struct FlakeScope
{
	FlakeRewrite *rewrite;
	Query *query;
	const struct FlakeScope *parent;
} FlakeScope;

static inline FlakeScope
flake_scope_below(const FlakeScope *parent, Query *query)
{
	return (FlakeScope){parent->rewrite, query, parent};
}

/* The CTE that an entry of the scope's range table names, and the scope that defines it. */
extern CommonTableExpr *flake_find_cte(const FlakeScope *scope, const RangeTblEntry *entry,
									   const FlakeScope **definer);

/* Does its FROM clause read, at any depth, a table that the engine would scan? */
extern bool flake_reads_engine_table(const FlakeScope *scope);
extern bool flake_reads_indexed_table(const FlakeScope *scope);

/* Is "expr" a column of such a table? */
extern bool flake_is_engine_column(const FlakeScope *scope, Node *expr);

/*
 * Could an expression of the scope, or a query below it, raise an error for some rows and not for
 * others, or have an effect? If not, it may be evaluated for rows that heap would not reach.
 */
extern bool flake_may_fail(const FlakeScope *scope, Node *node);

/* May the user read every table and call every function of the statement? */
extern bool flake_has_privileges(FlakeRewrite *rewrite);
extern bool flake_may_execute(Oid function);

/* The value of a LIMIT that is a plain number, or else -1. */
extern int64 flake_constant_limit(Node *limit);

/* Is an expression of the query never NULL in rows that meet "conditions"? */
extern bool flake_is_never_null(const Query *query, Node *expr, List *conditions);

#endif
