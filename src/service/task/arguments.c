/*
 * Errors about the arguments of the SQL functions of tasks.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/acl.h"
#include "utils/lsyscache.h"
#include "utils/regproc.h"

#include "src/service/task/arguments.h"

static FlakeTask *
read_own_task(Oid id)
{
	FlakeTask *task = flake_task_read(id);

	if (!OidIsValid(flake_task_owner(id)))
		ereport(ERROR, (errcode(ERRCODE_UNDEFINED_FUNCTION),
						errmsg("task with OID %u does not exist", id)));
	if (task == NULL)
		ereport(ERROR, (errcode(ERRCODE_WRONG_OBJECT_TYPE),
						errmsg("%s is not a task", format_procedure(id)),
						errhint("The view flake.tasks lists the tasks.")));
	if (!has_privs_of_role(GetUserId(), task->owner))
		ereport(ERROR, (errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
						errmsg("must be owner of task %s", task->name)));
	return task;
}

/* The first look keeps a stranger from queueing for the lock. */
FlakeTask *
flake_task_open(Oid id)
{
	read_own_task(id);
	flake_task_lock(id, FLAKE_TASK_LOCK);
	return read_own_task(id);
}

void
flake_task_refuse_misplaced(const FlakeGraphNode *node)
{
	if (node->problem != NULL)
		ereport(ERROR, (errcode(ERRCODE_INVALID_OBJECT_DEFINITION), errmsg("%s", node->problem),
						errhint("A graph has one root, one owner and no cycles.")));
}
