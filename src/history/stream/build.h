/*
 * Pieces of query trees.
 */
#ifndef FLAKE_STREAM_BUILD_H
#define FLAKE_STREAM_BUILD_H

#include "nodes/parsenodes.h"

/* A SELECT without columns, from one entry or from none. */
extern Query *flake_select_from(RangeTblEntry *entry);

extern RangeTblEntry *flake_subquery_entry(Query *query, const Alias *names);
extern void flake_add_column(Query *query, Expr *value);
extern Expr *flake_text_constant(const char *value);

#endif
