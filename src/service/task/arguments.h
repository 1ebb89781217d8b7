/*
 * What the SQL functions of tasks check in their arguments.
 */
#ifndef FLAKE_TASK_ARGUMENTS_H
#define FLAKE_TASK_ARGUMENTS_H

#include "src/service/task/graph.h"

/* Reads it under FLAKE_TASK_LOCK. Raises an error unless it is a task of the current user's. */
extern FlakeTask *flake_task_open(Oid id);

/* Raises the problem of its place in the graph, if it has one. */
extern void flake_task_refuse_misplaced(const FlakeGraphNode *node);

#endif
