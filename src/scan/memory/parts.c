/*
 * Cutting a batch of long strings into parts.
 */
#include "postgres.h"

#include "src/scan/memory/parts.h"

#define PART_BYTES ((uint64) 4 * 1024 * 1024)

/* A sample finds what fills many rows, at next to no cost. A prime avoids common periods. */
#define SAMPLE_STEP 61

static uint64
average_string_bytes(const FlakeParts *parts)
{
	uint64 bytes = 0;

	for (int index = 0; index < parts->column_count; index++)
	{
		const FlakeVector *column = &parts->columns[index];

		for (int row = 0; column->kind == FLAKE_BYTES && row < parts->rows_left; row += SAMPLE_STEP)
			bytes +=
				flake_vector_is_null(column, row) ? 0 : flake_vector_string(column, row).length;
	}
	return bytes / ((parts->rows_left + SAMPLE_STEP - 1) / SAMPLE_STEP);
}

static int
rows_in_part(const FlakeParts *parts)
{
	return (int) (PART_BYTES / (average_string_bytes(parts) + 1)) + 1;
}

bool
flake_needs_parts(const FlakeVector *columns, int column_count, int count)
{
	return rows_in_part(&(FlakeParts){columns, column_count, count}) < count;
}

bool
flake_parts_next(FlakeParts *parts)
{
	if (parts->rows_left == 0)
		return false;
	if (parts->count > 0)
	{
		FlakeVector *rest = flake_arena_array(parts->arena, FlakeVector, parts->column_count);

		for (int index = 0; index < parts->column_count; index++)
			rest[index] = flake_vector_slice(&parts->columns[index], parts->count);
		parts->columns = rest;
	}
	parts->count = rows_in_part(parts);
	parts->count = Min(parts->count, parts->rows_left);
	parts->rows_left -= parts->count;
	return true;
}

const FlakeVector *
flake_vectors_gather(const FlakeVector *vectors, int vector_count, const FlakePosition *positions,
					 int count, FlakeArena *arena)
{
	FlakeVector *gathered = flake_arena_array(arena, FlakeVector, vector_count);

	for (int index = 0; index < vector_count; index++)
		gathered[index] = flake_vector_gather(&vectors[index], positions, count, arena);
	return gathered;
}
