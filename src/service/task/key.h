/*
 * How a row of flake's tables names a task.
 *
 * Within one cluster and its physical copies, the procedure's id does. pg_upgrade gives procedures
 * new ids and the cluster a new identifier; the token then finds the task. It keeps the ids of
 * roles and databases. So a row is void in a copy of the database and for another owner.
 */
#ifndef FLAKE_TASK_KEY_H
#define FLAKE_TASK_KEY_H

#include "src/base/tables.h"
#include "src/service/task/definition.h"

/* A table has these columns in a row, in this order. */
typedef struct FlakeTaskKey
{
	int64 token;
	uint64 cluster;
	Oid database;
	Oid procedure;
	Oid owner;
	const char *name; /* when the row was written */
} FlakeTaskKey;

#define FLAKE_TASK_KEY_COLUMNS 6

extern FlakeTaskKey flake_task_key(const FlakeTask *task);
extern bool flake_task_keys_equal(const FlakeTaskKey *one, const FlakeTaskKey *other);

extern void flake_task_key_store(const FlakeTaskKey *key, Datum *values);
extern FlakeTaskKey flake_task_key_load(FlakeOwnScan *scan, AttrNumber first);

/* The procedure's present id. InvalidOid if it has been dropped, or the key is void. */
extern Oid flake_task_locate(const FlakeTaskKey *key);

/* The same, read. Also NULL if the procedure has been replaced by something else. */
extern FlakeTask *flake_task_of(const FlakeTaskKey *key);

extern bool flake_task_key_names(const FlakeTaskKey *key, const FlakeTask *task);

#endif
