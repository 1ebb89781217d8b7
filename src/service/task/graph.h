/*
 * The rules of a graph of tasks: one root, one owner, no cycle. They are checked when a task is
 * created or resumed. Running needs none of them: a task that breaks one never gets its turn.
 */
#ifndef FLAKE_GRAPH_H
#define FLAKE_GRAPH_H

#include "utils/hsearch.h"

#include "src/service/task/definition.h"

#define FLAKE_GRAPH_MOST_TASKS 1000

typedef struct FlakeGraphNode
{
	Oid id;
	FlakeTask *task;	 /* NULL if it is none */
	Oid root;			 /* InvalidOid if there is a problem */
	const char *problem; /* with its place in the graph */
	bool is_on_path;
} FlakeGraphNode;

/* Remembers the nodes that have been looked at, in the current memory context. */
extern HTAB *flake_graph_begin(void);

/* Reads a task and its ancestors, each under a lock unless "mode" is NoLock. */
extern const FlakeGraphNode *flake_graph_node(HTAB *nodes, Oid id, LOCKMODE mode);

/* The id itself, and then those of all that may be its descendants. */
extern List *flake_graph_below(Oid id);

#endif
