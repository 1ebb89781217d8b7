/*
 * The table access method, and its callbacks for inserting.
 */
#include "postgres.h"

#include "access/relation.h"
#include "fmgr.h"

#include "src/am/callbacks.h"
#include "src/am/refuse.h"
#include "src/am/table.h"
#include "src/am/write.h"

static const TupleTableSlotOps *
slot_type(Relation relation)
{
	return &flake_slot_ops;
}

static void
insert_rows(Relation relation, TupleTableSlot **slots, int count, CommandId command, int options,
			struct BulkInsertStateData *bulk)
{
	if (count > 0)
		flake_write_rows(relation, slots, count, command,
						 options & TABLE_INSERT_FROZEN ? FrozenTransactionId : 0);
}

static void
insert_row(Relation relation, TupleTableSlot *slot, CommandId command, int options,
		   struct BulkInsertStateData *bulk)
{
	insert_rows(relation, &slot, 1, command, options, bulk);
}

/* Rows stay buffered for later statements to join, except where a rewrite is about to swap files.
 */
static void
finish_bulk_insert(Relation relation, int options)
{
	Relation rewritten;

	if (!OidIsValid(relation->rd_rel->relrewrite))
		return;
	rewritten = relation_open(relation->rd_rel->relrewrite, NoLock);
	if (RelationGetFKeyList(rewritten) != NIL)
		flake_refuse(relation, FLAKE_FOREIGN_KEYS);
	relation_close(rewritten, NoLock);
	flake_write_flush(relation);
}

static TableAmRoutine routine = {
	.type = T_TableAmRoutine,
	.slot_callbacks = slot_type,
	.tuple_insert = insert_row,
	.multi_insert = insert_rows,
	.finish_bulk_insert = finish_bulk_insert,
};

void
flake_am_init(void)
{
	flake_add_scan_callbacks(&routine);
	flake_add_analyze_callbacks(&routine);
	flake_add_file_callbacks(&routine);
	flake_add_refusing_callbacks(&routine);
	flake_hooks_init();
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
