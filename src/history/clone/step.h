/*
 * A definition is a list of steps, each some SQL that makes one thing. sql/61_definitions.sql reads
 * them from PostgreSQL's catalog.
 */
#ifndef FLAKE_STEP_H
#define FLAKE_STEP_H

#include "nodes/pg_list.h"

/* Their names are in dropped tables' definitions. */
typedef enum FlakeStepKind
{
	/* These have no SQL. */
	FLAKE_STEP_NAME, /* "name" is that of an index, a sequence or a statistics object */
	FLAKE_STEP_TYPE, /* "ids": a type, an attribute or 0, and its type; "tail": its version */
	FLAKE_STEP_NOTE, /* "tail" says why the object is left out */

	/* These must succeed. */
	FLAKE_STEP_TABLE,
	FLAKE_STEP_DOMAIN, /* checks a column's values */

	/* These stand by themselves in a schema. Types, routines and tasks have a "name". */
	FLAKE_STEP_OBJECT,
	FLAKE_STEP_USER_TYPE,
	FLAKE_STEP_ROUTINE,
	FLAKE_STEP_TASK,
	FLAKE_STEP_STREAM,

	FLAKE_STEP_PART,
	FLAKE_STEP_UNLOGGED,
	FLAKE_STEP_LINK,   /* a foreign key to a table that is not among the others */
	FLAKE_STEP_PARENT, /* inheritance from such a table */
	FLAKE_STEP_TRIGGER,
	FLAKE_STEP_POLICY, /* "name" is the table's */
	FLAKE_STEP_GRANT,
	FLAKE_STEP_REVOCATION /* of the owner's own privileges */
} FlakeStepKind;

/* Steps run by rank. These begin the groups. */
#define FLAKE_RANK_TABLES 2
#define FLAKE_RANK_CONSTRAINTS 20 /* that cost nothing while the table is empty */
#define FLAKE_RANK_AFTER_ROWS 30

typedef struct FlakeStep
{
	int rank;
	FlakeStepKind kind;
	Oid relation_id; /* that it belongs to, or InvalidOid */
	const char *schema;
	const char *name;
	const char *object; /* for messages */

	/* The SQL is "statement", then the names of the roles in "ids", then "tail". */
	const char *statement;
	List *ids;
	const char *tail;
	const char *fallback; /* for when that fails, or NULL */
	bool is_foreign;	  /* it runs code of a role that lacks the runner's rights */
	const char *json;	  /* all of the above, only from flake_describe_dropped() */

	Oid role; /* to run it as, or InvalidOid for the current user */
	bool is_done;
	bool fell_back;
	const char *problem; /* why it is left out or fell back, or NULL */
} FlakeStep;

/* Fixes the settings under which definitions are written and read, until AtEOXact_GUC(). */
extern int flake_use_definition_settings(void);

/* These return lists of FlakeStep, need those settings, and check no privilege. */
extern List *flake_describe_relations(List *relation_ids);
extern List *flake_describe_objects(List *schema_ids);
extern List *flake_describe_schema(Oid schema_id);

/* For whoever will undrop them. "schema_id" is used if there are no relations. */
extern List *flake_describe_dropped(List *relation_ids, Oid schema_id);
extern List *flake_read_definition(void *jsonb);

extern FlakeStep *flake_make_note(Oid relation_id, const char *object, const char *problem);

/* Runs SQL as the current user. */
extern void flake_run_sql(const char *sql);

#endif
