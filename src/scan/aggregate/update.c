/*
 * Folding input rows into the states of their groups.
 */
#include "postgres.h"

#include "src/scan/aggregate/arg_sorter.h"
#include "src/scan/aggregate/update.h"
#include "src/scan/kernel/kernel.h"

/*
 * Updating a few groups row by row waits for each store. Sorting the rows by group first costs a
 * pass for each group, and pays up to this many groups for each accumulator that it serves.
 */
#define SPLIT_GROUPS_PER_ACCUMULATOR 3
#define MOST_SPLIT_GROUPS 16

/* The rows of a batch that are in one group. */
typedef struct GroupRows
{
	FlakeGroup group;
	const FlakePosition *positions;
	int count;
} GroupRows;

static bool
takes_split_rows(const FlakeAccumulator *accumulator, const FlakeVector *columns)
{
	return accumulator->methods->update_one != NULL && accumulator->filter < 0 &&
		   accumulator->sorter == NULL &&
		   (accumulator->arg_count == 0 || columns[accumulator->args[0]].nulls == NULL);
}

/* Sorts rows by group if there are at most "most" groups. Returns a list that ends in count 0. */
static const GroupRows *
split_rows(const FlakeGroups *groups, FlakeRows rows, int most)
{
	FlakeVector addresses = {.kind = FLAKE_INT, .lanes = rows.groups};
	FlakeGroupCursor cursor = {0};
	GroupRows *split;
	GroupRows *next;
	FlakeGroup *all;
	int count;

	if (groups->is_single || flake_group_table_count(groups->table) > (uint64) most)
		return NULL;
	all = flake_arena_array(rows.arena, FlakeGroup, most);
	count = flake_group_table_next(groups->table, &cursor, all, most);
	next = split = flake_arena_array(rows.arena, GroupRows, count + 1);
	for (int index = 0; index < count; index++)
	{
		FlakePosition *positions = flake_positions_alloc(rows.arena, rows.count);
		int64 address = (int64) (uintptr_t) all[index];

		*next =
			(GroupRows){all[index], positions,
						flake_select_range(&addresses, rows.count, address, address, positions)};
		next += next->count > 0;
	}
	next->count = 0;
	return split;
}

static void
update_split(FlakeAccumulator *accumulator, const GroupRows *split, const FlakeVector *columns,
			 FlakeArena *arena)
{
	for (; split->count > 0; split++)
	{
		FlakeVector input = {0};

		if (accumulator->arg_count > 0)
			input = flake_vector_gather(&columns[accumulator->args[0]], split->positions,
										split->count, arena);
		accumulator->methods->update_one(accumulator,
										 (FlakeRows){&split->group, split->count, arena}, &input);
	}
}

static void
update_filtered(FlakeAccumulator *accumulator, FlakeRows rows, const FlakeVector *columns,
				bool one_group)
{
	FlakeVector *args = flake_arena_array(rows.arena, FlakeVector, accumulator->arg_count);
	FlakePosition *positions = NULL;
	int count = rows.count;

	if (accumulator->filter >= 0)
	{
		positions = flake_positions_alloc(rows.arena, rows.count);
		count =
			flake_select_range(&columns[accumulator->filter], rows.count, true, true, positions);
	}
	if (count == 0)
		return;
	if (count == rows.count)
		positions = NULL;
	for (int index = 0; index < accumulator->arg_count; index++)
		args[index] =
			flake_vector_gather(&columns[accumulator->args[index]], positions, count, rows.arena);
	rows = flake_rows_narrow(rows, one_group ? NULL : positions, count);
	if (accumulator->sorter != NULL)
		flake_arg_sorter_add(accumulator->sorter, rows, args);
	else
		flake_accumulate(accumulator, rows, args, one_group);
}

void
flake_update_states(const FlakeGroups *groups, FlakeRows rows, const FlakeVector *columns)
{
	const GroupRows *split;
	int worthwhile = 0;
	ListCell *cell;

	foreach(cell, groups->accumulators)
		worthwhile += takes_split_rows(lfirst(cell), columns);
	split =
		split_rows(groups, rows, Min(worthwhile * SPLIT_GROUPS_PER_ACCUMULATOR, MOST_SPLIT_GROUPS));
	foreach(cell, groups->accumulators)
	{
		if (split != NULL && takes_split_rows(lfirst(cell), columns))
			update_split(lfirst(cell), split, columns, rows.arena);
		else
			update_filtered(lfirst(cell), rows, columns, groups->is_single);
	}
}
