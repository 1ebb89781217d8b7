/*
 * The table that a statement loads.
 */
#ifndef FLAKE_TARGET_H
#define FLAKE_TARGET_H

#include "nodes/execnodes.h"

#include "src/scan/sink/sink.h"

typedef struct FlakeTarget
{
	Relation relation; /* or NULL */
	CommandId command;
	bool frozen;
} FlakeTarget;

/* While the statement runs. "table" is as in FlakeLoadPlan. */
extern FlakeTarget flake_find_target(EState *estate, Index table);

/* Does this utility statement fill a new flake table, or a new file of one, from a query? */
extern bool flake_fills_new_table(const Node *utility);

/*
 * False if only PostgreSQL's INSERT can do all that the table needs for a row. The statement gets
 * to depend on what the rules do.
 */
extern bool flake_row_rules(Relation relation, PlannedStmt *statement, FlakeRowRules *rules);

#endif
