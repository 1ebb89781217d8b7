/*
 * Only the partition with the most extreme bound is read, and of that only the blocks that have it.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/memutils.h"

#include "src/am/reader.h"
#include "src/scan/aggregate/witness.h"

/* If this many partitions have lost their extreme rows, the rest probably have too. */
#define MOST_ATTEMPTS 8

typedef struct Search
{
	Relation relation;
	AttrNumber column;
	int direction;
	FlakeReader *reader;
	FlakeArena *arena;
} Search;

static int64
bound_of(const Search *search, const FlakeZone *zone)
{
	return search->direction > 0 ? zone->max.integer : zone->min.integer;
}

/* NULL if no partition has a value. */
static FlakePartition *
most_extreme(const Search *search, const List *partitions, int64 *bound)
{
	FlakePartition *best = NULL;
	const ListCell *cell;

	foreach(cell, partitions)
	{
		FlakeZone zone;
		int64 value;

		flake_partition_zone(search->relation, lfirst(cell), search->column, &zone);
		if (!zone.has_values)
			continue;
		value = bound_of(search, &zone);
		if (best == NULL || (search->direction > 0 ? value > *bound : value < *bound))
		{
			best = lfirst(cell);
			*bound = value;
		}
	}
	return best;
}

static bool
block_shows(const Search *search, const FlakePartition *partition, int block, int64 value)
{
	const FlakePosition *positions;
	FlakeVector vector;
	int count;

	CHECK_FOR_INTERRUPTS();
	flake_arena_reset(search->arena);
	count = flake_block_visible_rows(partition->ref.rows, partition->hidden, block, search->arena,
									 &positions);
	if (count == 0)
		return false;
	vector =
		flake_reader_decode(search->reader, search->column, block, positions, count, search->arena);
	for (int row = 0; row < count; row++)
		if (vector.ints[row] == value && !flake_vector_is_null(&vector, row))
			return true;
	return false;
}

static bool
partition_shows(const Search *search, const FlakePartition *partition, int64 bound)
{
	flake_reader_open(search->reader, &partition->ref, flake_all_blocks(partition->ref.rows));
	for (int block = 0; block < flake_blocks_of(partition->ref.rows); block++)
	{
		FlakeZone zone;

		flake_reader_block_zone(search->reader, search->column, block, &zone);
		if (zone.has_values && zone.has_bounds && bound_of(search, &zone) == bound &&
			block_shows(search, partition, block, bound))
			return true;
	}
	return false;
}

void
flake_find_witness(Relation relation, AttrNumber column, int direction, List **partitions,
				   List **unproven)
{
	MemoryContext scratch =
		AllocSetContextCreate(CurrentMemoryContext, "flake witness", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(scratch);
	Search search = {relation, column, direction, flake_reader_create(relation),
					 flake_arena_create(scratch)};
	FlakePartition *best;
	int64 bound = 0;

	MemoryContextSwitchTo(caller);
	for (int attempt = 1; (best = most_extreme(&search, *partitions, &bound)) != NULL &&
						  !partition_shows(&search, best, bound);
		 attempt++)
	{
		*partitions = list_delete_ptr(*partitions, best);
		*unproven = lappend(*unproven, best);
		if (attempt == MOST_ATTEMPTS)
		{
			*unproven = list_concat(*unproven, *partitions);
			*partitions = NIL;
		}
	}
	MemoryContextDelete(scratch);
}
