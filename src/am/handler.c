/*
 * The table access method.
 */
#include "postgres.h"

#include "fmgr.h"

#include "src/am/callbacks.h"
#include "src/am/table.h"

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

FLAKE_SQL_FUNCTION(flake_handler);

Datum
flake_handler(PG_FUNCTION_ARGS)
{
	PG_RETURN_POINTER(&routine);
}
