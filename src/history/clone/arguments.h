/*
 * What the functions that clone and undrop check alike.
 */
#ifndef FLAKE_CLONE_ARGUMENTS_H
#define FLAKE_CLONE_ARGUMENTS_H

#include "fmgr.h"

#include "src/history/clone/renames.h"

/* Refuses a read-only transaction, a parallel worker and flake.as_of. */
extern void flake_check_may_create(const char *function);

/* A name as it is written in SQL. Its schema is NULL if it has none. */
extern FlakeName flake_parse_name(Datum written);
extern const char *flake_parse_schema_name(Datum written);

/* "privilege" is as has_schema_privilege() takes it. */
extern bool flake_may_use_schema(Oid role, Oid schema_id, const char *privilege);
extern void flake_check_may_use_schema(Oid schema_id, const char *privilege);

/* The ids of the relations in these schemas or of these owners, ascending. It locks none. */
extern List *flake_list_relations(List *schema_ids, List *owners);

/* The same for the schemas of these owners, or for all if there are none. */
extern List *flake_list_schemas(List *owners);

#endif
