/*
 * Which statements are about flake tables, as far as that shows before they have a plan.
 */
#ifndef FLAKE_HISTORY_SUBJECT_H
#define FLAKE_HISTORY_SUBJECT_H

#include "nodes/parsenodes.h"

extern bool flake_query_names_table(const Query *query);
extern bool flake_copy_names_table(const CopyStmt *copy);

/* Is it one of flake's that read, write or make whole tables? */
extern bool flake_function_works_on_tables(Oid function_id);

#endif
