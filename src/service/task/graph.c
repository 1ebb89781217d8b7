/*
 * Walking up and down a graph of tasks.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "src/service/task/graph.h"

HTAB *
flake_graph_begin(void)
{
	HASHCTL shape = {
		.keysize = sizeof(Oid), .entrysize = sizeof(FlakeGraphNode), .hcxt = CurrentMemoryContext};

	return hash_create("flake task graph", 16, &shape, HASH_ELEM | HASH_BLOBS | HASH_CONTEXT);
}

/* Returns what is wrong with this edge or above it, or NULL. */
static const char *
follow_edge(HTAB *nodes, FlakeGraphNode *child, const FlakeGraphNode *parent)
{
	const char *name = child->task->name;

	if (parent->task == NULL)
		return psprintf("a parent of task %s is not a task", name);
	if (parent == child)
		return psprintf("task %s would run after itself, which is a cycle", name);
	if (parent->is_on_path)
		return psprintf("tasks %s and %s would run after each other, which is a cycle",
						parent->task->name, name);
	if (parent->task->owner != child->task->owner)
		return psprintf("task %s and its parent %s have different owners", name,
						parent->task->name);
	if (parent->problem != NULL)
		return parent->problem;
	if (OidIsValid(child->root) && child->root != parent->root)
		return psprintf("task %s would have two roots, %s and %s", name,
						flake_graph_node(nodes, child->root, NoLock)->task->name,
						flake_graph_node(nodes, parent->root, NoLock)->task->name);
	child->root = parent->root;
	return NULL;
}

static const FlakeGraphNode *
visit(HTAB *nodes, Oid id, LOCKMODE mode, int depth)
{
	bool is_known;
	FlakeGraphNode *node = hash_search(nodes, &id, HASH_ENTER, &is_known);
	ListCell *cell;

	if (is_known)
		return node;
	check_stack_depth();
	if (mode != NoLock)
		flake_task_lock(id, mode);
	*node = (FlakeGraphNode){.id = id, .task = flake_task_read(id)};
	if (node->task == NULL)
		return node;
	if (depth > FLAKE_GRAPH_MOST_TASKS)
		node->problem = psprintf("a graph cannot have more than %d tasks", FLAKE_GRAPH_MOST_TASKS);

	node->is_on_path = true;
	foreach(cell, node->task->parents)
	{
		if (node->problem == NULL)
			node->problem =
				follow_edge(nodes, node, visit(nodes, lfirst_oid(cell), mode, depth + 1));
	}
	node->is_on_path = false;
	if (node->problem != NULL)
		node->root = InvalidOid;
	else if (node->task->parents == NIL)
		node->root = id;
	return node;
}

const FlakeGraphNode *
flake_graph_node(HTAB *nodes, Oid id, LOCKMODE mode)
{
	return visit(nodes, id, mode, 1);
}

List *
flake_graph_below(Oid id)
{
	HTAB *seen = flake_graph_begin();
	List *found = list_make1_oid(id);

	hash_search(seen, &id, HASH_ENTER, NULL);
	for (int index = 0; index < list_length(found); index++)
	{
		ListCell *cell;

		CHECK_FOR_INTERRUPTS();
		foreach(cell, flake_task_dependents(list_nth_oid(found, index)))
		{
			bool is_known;

			hash_search(seen, &lfirst_oid(cell), HASH_ENTER, &is_known);
			if (!is_known)
				found = lappend_oid(found, lfirst_oid(cell));
		}
	}
	hash_destroy(seen);
	return found;
}
