/*
 * A builder's hidden column. It is filled only up to the last row that has a value, so appending
 * any other row does not touch it.
 */
#include "postgres.h"

#include "utils/memutils.h"

#include "src/format/staging.h"

static void
reserve(FlakeBuilder *builder, uint32 rows)
{
	FlakeStagedLineage *lineage = &builder->lineage;
	uint32 capacity = Max(rows, Min(2 * lineage->capacity, FLAKE_PARTITION_ROWS));
	char *lanes;

	if (likely(rows <= lineage->capacity))
		return;
	lanes = MemoryContextAlloc(builder->context,
							   capacity * (sizeof(uint64) + sizeof(bool)) + FLAKE_PADDING);
	if (lineage->capacity > 0)
	{
		memcpy(lanes, lineage->column.lanes, lineage->rows * sizeof(uint64));
		memcpy(lanes + capacity * sizeof(uint64), lineage->column.nulls, lineage->rows);
		pfree(lineage->column.lanes);
	}
	lineage->column = (FlakeStagedColumn){.spec = {FLAKE_LINEAGE_COLUMN, 0, FLAKE_LINEAGE_TYPE},
										  .lanes = lanes,
										  .nulls = (bool *) lanes + capacity * sizeof(uint64)};
	lineage->capacity = capacity;
}

static void
fill_with_nulls(FlakeStagedLineage *lineage, uint32 rows)
{
	memset((uint64 *) lineage->column.lanes + lineage->rows, 0,
		   (rows - lineage->rows) * sizeof(uint64));
	memset(lineage->column.nulls + lineage->rows, true, rows - lineage->rows);
	lineage->rows = rows;
}

void
flake_builder_append_with_lineage(FlakeBuilder *builder, const Datum *values, const bool *nulls,
								  uint64 value)
{
	FlakeStagedLineage *lineage = &builder->lineage;
	uint32 row = builder->rows;

	/* Nothing may fail once the row is added. */
	reserve(builder, row + 1);
	flake_builder_append(builder, values, nulls);
	if (lineage->rows == 0)
		lineage->first = row;
	if (lineage->rows < row)
		fill_with_nulls(lineage, row);
	((uint64 *) lineage->column.lanes)[row] = value;
	lineage->column.nulls[row] = false;
	lineage->rows = row + 1;
}

bool
flake_builder_lineage(const FlakeBuilder *builder, uint32 row, uint64 *value)
{
	const FlakeStagedLineage *lineage = &builder->lineage;

	if (row >= lineage->rows || lineage->column.nulls[row])
		return false;
	*value = ((const uint64 *) lineage->column.lanes)[row];
	return true;
}

const FlakeStagedColumn *
flake_staged_lineage(FlakeBuilder *builder)
{
	if (builder->lineage.rows == 0)
		return NULL;
	reserve(builder, builder->rows);
	fill_with_nulls(&builder->lineage, builder->rows);
	return &builder->lineage.column;
}
