/*
 * The system columns that the engine makes vectors of.
 */
#include "postgres.h"

#include "access/sysattr.h"
#include "utils/rel.h"

#include "src/am/reader.h"
#include "src/am/table.h"
#include "src/scan/expr/batch.h"
#include "src/scan/operator/system_columns.h"

bool
flake_has_system_column(int column)
{
	return column == SelfItemPointerAttributeNumber || column == TableOidAttributeNumber;
}

static FlakeVector
tids(const FlakePartition *partition, int block, const FlakePosition *positions, int count,
	 FlakeArena *arena)
{
	ItemPointer values = flake_arena_array(arena, ItemPointerData, count);
	FlakeString *strings = flake_arena_array(arena, FlakeString, count);
	uint64 *numbers = flake_arena_array(arena, uint64, count);

	flake_block_row_numbers(partition, block, positions, count, numbers);
	for (int row = 0; row < count; row++)
	{
		flake_row_tid(numbers[row], &values[row]);
		strings[row] = (FlakeString){(const char *) &values[row], sizeof(ItemPointerData)};
	}
	return (FlakeVector){.kind = FLAKE_BYTES, .strings = strings};
}

FlakeVector
flake_system_column(Relation relation, const FlakePartition *partition, AttrNumber column,
					int block, const FlakePosition *positions, int count, FlakeArena *arena)
{
	int64 table = (int32) RelationGetRelid(relation); /* sign-extended, as in any vector */

	Assert(flake_has_system_column(column));
	if (column == SelfItemPointerAttributeNumber)
		return tids(partition, block, positions, count, arena);
	return flake_vector_repeat(&(FlakeVector){.kind = FLAKE_INT, .ints = &table}, 0, count, arena);
}
