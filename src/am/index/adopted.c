/*
 * The index entries of rows that a parallel write has adopted.
 */
#include "postgres.h"

#include "executor/executor.h"
#include "utils/snapmgr.h"

#include "src/am/index/index.h"
#include "src/am/table.h"
#include "src/am/walk.h"

static Bitmapset *
indexed_attributes(const ResultRelInfo *target)
{
	Bitmapset *attributes = NULL;

	for (int i = 0; i < target->ri_NumIndices; i++)
		attributes = bms_join(attributes, flake_index_attributes(target->ri_RelationDesc,
																 target->ri_IndexRelationInfo[i]));
	return attributes;
}

static void
insert_entries(ResultRelInfo *target, EState *executor, const FlakeAdoptedRows *rows, int64 count,
			   FlakeRowOrigin *current)
{
	Relation table = target->ri_RelationDesc;
	FlakeWalk *walk = flake_walk_begin(table, flake_table_manifest_quietly(table, SnapshotSelf),
									   indexed_attributes(target));
	const FlakeAdoptedRows *end = rows + count;
	pg_atomic_uint64 first;
	uint64 number;

	pg_atomic_init_u64(&first, rows->numbers.first);
	flake_walk_share(walk, &first);
	while (rows < end && flake_walk_next(walk, &number))
	{
		TupleTableSlot *slot;

		if (number < rows->numbers.first)
			continue;
		slot = flake_walk_values(walk);
		slot->tts_tableOid = RelationGetRelid(table);
		flake_row_tid(number, &slot->tts_tid);
		*current =
			(FlakeRowOrigin){rows->origin.key, rows->origin.offset + number - rows->numbers.first};
		ResetPerTupleExprContext(executor);
		flake_insert_index_entries(target, slot, executor);
		current->key = FLAKE_NO_RUN;
		rows += number + 1 == rows->numbers.end;
	}
	if (rows < end)
		elog(ERROR, "table \"%s\" lost rows before they were indexed",
			 RelationGetRelationName(table));
	flake_walk_end(walk);
}

void
flake_index_adopted_rows(Relation table, const FlakeAdoptedRows *rows, int64 count,
						 FlakeRowOrigin *current)
{
	EState *executor = CreateExecutorState();
	MemoryContext caller = MemoryContextSwitchTo(executor->es_query_cxt);
	ResultRelInfo *target = makeNode(ResultRelInfo);

	InitResultRelInfo(target, table, 0, NULL, 0);
	ExecOpenIndices(target, false);
	if (count > 0 && target->ri_NumIndices > 0)
		insert_entries(target, executor, rows, count, current);
	ExecCloseIndices(target);
	MemoryContextSwitchTo(caller);
	FreeExecutorState(executor);
}
