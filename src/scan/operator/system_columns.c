/*
 * The system columns that the engine makes vectors of.
 */
#include "postgres.h"

#include "access/sysattr.h"
#include "utils/rel.h"

#include "src/am/table.h"
#include "src/scan/expr/batch.h"
#include "src/scan/operator/system_columns.h"

bool
flake_has_system_column(int column)
{
	return column == SelfItemPointerAttributeNumber || column == MinTransactionIdAttributeNumber ||
		   column == TableOidAttributeNumber;
}

static FlakeVector
tids(const FlakePartition *partition, int block, const FlakePosition *positions, int count,
	 FlakeArena *arena)
{
	ItemPointer values = flake_arena_array(arena, ItemPointerData, count);
	FlakeString *strings = flake_arena_array(arena, FlakeString, count);

	for (int row = 0; row < count; row++)
	{
		uint32 position = block * FLAKE_BATCH_ROWS + flake_position(positions, row);

		flake_row_tid(flake_partition_row_number(partition, position), &values[row]);
		strings[row] = (FlakeString){(const char *) &values[row], sizeof(ItemPointerData)};
	}
	return (FlakeVector){.kind = FLAKE_BYTES, .strings = strings};
}

static uint64
writer(const FlakePartition *partition, int position)
{
	return partition->inlined != NULL ? partition->inlined->entries[position].xid : partition->xid;
}

FlakeVector
flake_system_column(Relation relation, const FlakePartition *partition, AttrNumber column,
					int block, const FlakePosition *positions, int count, FlakeArena *arena)
{
	int64 *values;

	Assert(flake_has_system_column(column));
	if (column == SelfItemPointerAttributeNumber)
		return tids(partition, block, positions, count, arena);

	/* Like all values of four bytes, these are sign-extended. */
	values = flake_arena_array(arena, int64, count);
	for (int row = 0; row < count; row++)
		values[row] = (int32) (column == TableOidAttributeNumber
								   ? RelationGetRelid(relation)
								   : writer(partition, flake_position(positions, row)));
	return (FlakeVector){.kind = FLAKE_INT, .ints = values};
}
