/*
 * The table access method.
 */
#include "postgres.h"

#include "fmgr.h"
#include "utils/rel.h"

#include "src/am/callbacks.h"
#include "src/am/handler.h"
#include "src/am/table.h"

bool flake_has_opened_table;
void (*flake_first_table_hook)(void) = NULL;

static const TupleTableSlotOps *
slot_type(Relation relation)
{
	return &flake_slot_ops;
}

static TableAmRoutine routine = {.type = T_TableAmRoutine, .slot_callbacks = slot_type};

TableAmRoutine *
flake_am_init(void)
{
	flake_add_scan_callbacks(&routine);
	flake_add_sample_callbacks(&routine);
	flake_add_change_callbacks(&routine);
	flake_add_index_callbacks(&routine);
	flake_add_analyze_callbacks(&routine);
	flake_add_file_callbacks(&routine);
	flake_add_rewrite_callbacks(&routine);
	flake_add_vacuum_callbacks(&routine);
	return &routine;
}

bool
flake_is_table(Relation relation)
{
	return relation->rd_tableam == &routine;
}

bool
flake_is_table_id(Oid relation_id)
{
	Relation relation = RelationIdGetRelation(relation_id);
	bool is_flake = relation != NULL && flake_is_table(relation);

	if (relation != NULL)
		RelationClose(relation);
	return is_flake;
}

bool
flake_plan_has_table(const PlannedStmt *statement)
{
	ListCell *cell;

	if (!flake_has_opened_table)
		return false;
	foreach(cell, statement->rtable)
	{
		const RangeTblEntry *entry = lfirst(cell);

		if (entry->rtekind == RTE_RELATION && flake_is_table_id(entry->relid))
			return true;
	}
	return false;
}

FLAKE_SQL_FUNCTION(flake_handler);

Datum
flake_handler(PG_FUNCTION_ARGS)
{
	if (!flake_has_opened_table && flake_first_table_hook != NULL)
		flake_first_table_hook();
	flake_has_opened_table = true;
	PG_RETURN_POINTER(&routine);
}
