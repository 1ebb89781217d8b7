/*
 * The names that objects have in a clone, or after an undrop.
 */
#ifndef FLAKE_RENAMES_H
#define FLAKE_RENAMES_H

#include "nodes/pg_list.h"

typedef struct FlakeName
{
	const char *schema; /* "pg_temp" for this connection's own */
	const char *name;
} FlakeName;

typedef struct FlakeRename
{
	FlakeName from;
	FlakeName to;
} FlakeRename;

typedef struct FlakeSchemaRename
{
	const char *from;
	const char *to;
	bool is_partial; /* some of its objects stay behind */
} FlakeSchemaRename;

typedef struct FlakeRenames FlakeRenames;

extern FlakeName flake_name_of_relation(Oid relation_id);
extern char *flake_quote_name(FlakeName name);

/* InvalidOid if there is none. Checks no privilege. */
extern Oid flake_find_schema(const char *schema);

/* Raises an error if a relation or a type has the name. */
extern void flake_check_name_is_free(FlakeName name, const char *hint);

/* Lives in the current memory context, as must the names that it is given. */
extern FlakeRenames *flake_renames_create(void);

extern void flake_rename_schema(FlakeRenames *renames, const char *from, const char *to);
extern void flake_rename(FlakeRenames *renames, FlakeName from, FlakeName to, bool is_routine);
extern void flake_rename_relation(FlakeRenames *renames, Oid relation_id, FlakeName from,
								  FlakeName to);

/*
 * Chooses a free name for a partition, an index or the like, after the new name of the table that
 * it belongs to. Without "to_schema", it goes where that table goes.
 */
extern FlakeName flake_choose_name(FlakeRenames *renames, Oid table_id, FlakeName from,
								   const char *to_schema);

/* These return NULL for what keeps its name. */
extern FlakeSchemaRename *flake_renamed_schema(const FlakeRenames *renames, const char *from);
extern const FlakeRename *flake_renamed(const FlakeRenames *renames, FlakeName from,
										bool is_routine);
extern const FlakeRename *flake_renamed_relation(const FlakeRenames *renames, Oid relation_id);

/* The relation that has been made under this one's new name. */
extern Oid flake_new_relation_id(const FlakeRenames *renames, Oid relation_id);

#endif
