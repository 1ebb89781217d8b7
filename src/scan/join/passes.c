/*
 * The passes of a hybrid hash join. A pass whose build rows overflow divides them into partitions,
 * takes back as many of those as fit, and leaves the others to later passes with their probe rows.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "src/scan/join/passes.h"

#define FLAG_TAPE_BYTES ((Size) 16 * 1024)

FlakeJoinPasses *
flake_passes_create(FlakeJoinTable *table)
{
	FlakeJoinPasses *passes = palloc(sizeof(FlakeJoinPasses));

	*passes = (FlakeJoinPasses){.stage = table->stage,
								.keys = table->keys,
								.arena = flake_arena_create(CurrentMemoryContext),
								.table = table};
	return passes;
}

static const FlakeJoinPlan *
plan_of(const FlakeJoinPasses *passes)
{
	return (const FlakeJoinPlan *) passes->stage->plan;
}

bool
flake_passes_account(FlakeJoinPasses *passes)
{
	FlakeAccount *account = &passes->stage->account;
	Size table = flake_join_table_memory(passes->table);
	Size files = passes->pending_memory +
				 (passes->split ? flake_join_split_memory(passes->split) : 0) +
				 (passes->current ? flake_join_partition_memory(passes->current) : 0);
	Size allowance = flake_account_allowance(account);

	flake_account_set(account, table + files + passes->other_memory);
	return table + passes->other_memory + Min(files, allowance / 4) <= allowance;
}

static bool
is_overfull(FlakeJoinPasses *passes)
{
	uint32 count = flake_join_table_count(passes->table);

	return (!flake_passes_account(passes) && count > 1) || count >= FLAKE_MOST_STORED_ROWS;
}

static void
replace_table(FlakeJoinPasses *passes)
{
	flake_join_table_free(passes->table);
	passes->table = flake_join_table_create(passes->stage, passes->keys, passes->stage->context);
}

/* The build side */

static void
start_split(FlakeJoinPasses *passes)
{
	const FlakeVector *columns;
	int count;

	passes->has_spilled = true;
	passes->fitting_rows = flake_join_table_count(passes->table);
	passes->split = flake_join_split_create(passes->stage, passes->keys,
											passes->current ? passes->current->depth : 0);
	for (uint32 first = 0; first < passes->fitting_rows; first += count)
	{
		flake_arena_reset(passes->arena);
		count = flake_join_table_read(passes->table, first, &columns, passes->arena);
		flake_join_split_add(passes->split, FLAKE_BUILD, columns, count, passes->arena);
	}
	flake_passes_account(passes);
	replace_table(passes);
}

void
flake_passes_add_build(FlakeJoinPasses *passes, const FlakeVector *columns, int count)
{
	if (passes->split != NULL)
	{
		flake_arena_reset(passes->arena);
		flake_join_split_add(passes->split, FLAKE_BUILD, columns, count, passes->arena);
		flake_passes_account(passes);
		return;
	}
	flake_join_table_append(passes->table, columns, count);
	if (is_overfull(passes))
		start_split(passes);
}

/* Appends rows until the table is overfull. Returns how many. */
static uint64
fill_table(FlakeJoinPasses *passes, FlakeSpoolReader *reader)
{
	const FlakeVector *columns;
	uint64 rows = 0;
	int count;

	while ((count = flake_spool_next(reader, &columns)) > 0)
	{
		CHECK_FOR_INTERRUPTS();
		flake_join_table_append(passes->table, columns, count);
		rows += count;
		if (is_overfull(passes))
			break;
	}
	return rows;
}

/* False if the rows turn out wider than those that had fitted. */
static bool
take_back_partitions(FlakeJoinPasses *passes)
{
	FlakeJoinSplit *split = passes->split;
	uint64 room = passes->fitting_rows / 8 * 5;

	for (int number = 0; number < split->fanout; number++)
	{
		FlakeSpool *spool = split->partitions[number]->sides[FLAKE_BUILD];
		uint64 rows = flake_spool_rows(spool);
		FlakeSpoolReader *reader;

		if (rows > room)
			continue;
		reader = flake_spool_read(spool);
		room -= rows;
		rows -= fill_table(passes, reader);
		flake_spool_end_reading(reader);
		if (rows > 0)
			return false;
		split->partitions[number]->is_resident = true;
	}
	return true;
}

void
flake_passes_end_build(FlakeJoinPasses *passes)
{
	FlakeJoinSplit *split = passes->split;

	if (split != NULL)
		flake_join_split_flush(split, FLAKE_BUILD);
	if (split != NULL && !plan_of(passes)->keeps_order && !take_back_partitions(passes))
	{
		replace_table(passes);
		for (int number = 0; number < split->fanout; number++)
			split->partitions[number]->is_resident = false;
	}
	flake_join_table_finish(passes->table);
	flake_passes_account(passes);
}

/* The probe side */

static FlakeBatch *
read_probe(FlakeJoinPasses *passes)
{
	int column_count = flake_spilled_columns(passes->stage, FLAKE_PROBE);
	const FlakeVector *columns;
	FlakeBatch *batch;
	int count;

	CHECK_FOR_INTERRUPTS();
	flake_arena_reset(passes->arena);
	if (passes->current == NULL)
		return flake_stage_poll(flake_stage_input(passes->stage, FLAKE_PROBE));
	count = flake_spool_next(passes->readers[FLAKE_PROBE], &columns);
	if (count == 0)
		return NULL;
	batch = flake_batch_create(NULL, NULL, count, column_count, passes->arena);
	for (int column = 0; column < column_count; column++)
		batch->slots[column] = &columns[column];
	return batch;
}

static FlakeVector
row_numbers(FlakeJoinPasses *passes, int count)
{
	int64 *numbers = flake_arena_array(passes->arena, int64, count);

	for (int row = 0; row < count; row++)
		numbers[row] = passes->numbered_rows + row;
	passes->numbered_rows += count;
	return (FlakeVector){.kind = FLAKE_INT, .ints = numbers};
}

/* Writes the rows that must wait for a later pass. Returns the others, or NULL. */
static FlakeBatch *
set_aside(FlakeJoinPasses *passes, FlakeBatch *batch)
{
	int column_count = flake_spilled_columns(passes->stage, FLAKE_PROBE);
	FlakeVector *columns = flake_arena_array(passes->arena, FlakeVector, column_count);
	const FlakePosition *positions;
	const bool *resident;
	int count;

	for (int column = 0; column < column_count; column++)
		columns[column] = column < plan_of(passes)->probe_columns || passes->current != NULL
							  ? *flake_probe_column(passes->stage, batch, column)
							  : row_numbers(passes, batch->count);
	resident =
		flake_join_split_add(passes->split, FLAKE_PROBE, columns, batch->count, passes->arena);
	flake_passes_account(passes);
	count = flake_rows_flagged(resident, true, batch->count, &positions, passes->arena);
	return count > 0 ? flake_batch_narrow(batch, positions, count) : NULL;
}

static bool *
recall_flags(FlakeJoinPasses *passes, int count)
{
	bool *flags = flake_arena_zeroed(passes->arena, count);
	FlakeString earlier;

	if (passes->earlier_flags != NULL)
	{
		if (!flake_tape_next(passes->flag_reader, &earlier) || earlier.length != (uint32) count)
			elog(ERROR, "the probe rows of a join came back in other batches");
		memcpy(flags, earlier.data, count);
	}
	if (passes->later_flags != NULL)
		passes->flags = (FlakeString){(const char *) flags, count};
	return flags;
}

bool
flake_passes_next_probe(FlakeJoinPasses *passes, FlakeProbeBatch *probe)
{
	FlakeBatch *batch;

	if (passes->flags.length > 0)
		flake_tape_write(passes->later_flags, passes->flags);
	passes->flags.length = 0;
	do
	{
		if ((batch = read_probe(passes)) == NULL)
			return false;
	} while (passes->split != NULL && (batch = set_aside(passes, batch)) == NULL);

	*probe = (FlakeProbeBatch){.batch = batch, .is_last_table = passes->unread_build_rows == 0};
	if (passes->earlier_flags != NULL || passes->later_flags != NULL)
		probe->matched = recall_flags(passes, batch->count);
	return true;
}

/* Later passes */

static void
pass_on_flags(FlakeJoinPasses *passes)
{
	if (passes->earlier_flags != NULL)
		flake_tape_free(passes->earlier_flags);
	passes->earlier_flags = passes->later_flags;
	passes->later_flags = NULL;
	if (passes->earlier_flags != NULL)
		passes->flag_reader = flake_tape_read(passes->earlier_flags);
}

static void
read_block(FlakeJoinPasses *passes)
{
	FlakeJoinType type = plan_of(passes)->type;

	passes->unread_build_rows -= fill_table(passes, passes->readers[FLAKE_BUILD]);
	if (passes->unread_build_rows == 0)
		return;
	passes->stage->counters.own[FLAKE_JOIN_BLOCK_PASSES]++;
	if (flake_join_keeps_unmatched(type, FLAKE_PROBE) || flake_join_filters(type, FLAKE_PROBE))
		passes->later_flags = flake_tape_create(&passes->stage->account, FLAG_TAPE_BYTES);
}

static void
read_partition(FlakeJoinPasses *passes)
{
	FlakeJoinPartition *partition = passes->current = llast(passes->pending);
	const FlakeVector *columns;
	int count;

	passes->pending = list_delete_last(passes->pending);
	passes->pending_memory -= flake_join_partition_memory(partition);
	passes->stage->counters.own[FLAKE_JOIN_SPILLED_PARTITIONS]++;
	passes->readers[FLAKE_BUILD] = flake_spool_read(partition->sides[FLAKE_BUILD]);
	if (!partition->is_divisible)
	{
		passes->unread_build_rows = flake_spool_rows(partition->sides[FLAKE_BUILD]);
		read_block(passes);
		return;
	}
	while ((count = flake_spool_next(passes->readers[FLAKE_BUILD], &columns)) > 0)
	{
		CHECK_FOR_INTERRUPTS();
		flake_passes_add_build(passes, columns, count);
	}
}

static void
end_split(FlakeJoinPasses *passes)
{
	List *left = flake_join_split_end(passes->split);
	ListCell *cell;

	passes->split = NULL;
	foreach(cell, left)
		passes->pending_memory += flake_join_partition_memory(lfirst(cell));
	passes->pending = list_concat(passes->pending, left);
	list_free(left);
}

bool
flake_passes_next(FlakeJoinPasses *passes)
{
	if (!passes->has_spilled)
		return false;
	if (passes->split != NULL)
	{
		flake_join_split_flush(passes->split, FLAKE_PROBE);
		end_split(passes);
	}
	replace_table(passes);
	pass_on_flags(passes);
	if (passes->unread_build_rows > 0)
	{
		flake_spool_end_reading(passes->readers[FLAKE_PROBE]);
		read_block(passes);
	}
	else
	{
		if (passes->current != NULL)
			flake_join_partition_free(passes->current);
		passes->current = NULL;
		if (passes->pending == NIL)
			return false;
		read_partition(passes);
	}
	flake_passes_end_build(passes);
	passes->readers[FLAKE_PROBE] = flake_spool_read(passes->current->sides[FLAKE_PROBE]);
	return true;
}

void
flake_passes_close(FlakeJoinPasses *passes)
{
	ListCell *cell;

	if (passes->split != NULL)
		end_split(passes);
	foreach(cell, passes->pending)
		flake_join_partition_free(lfirst(cell));
	if (passes->current != NULL)
		flake_join_partition_free(passes->current);
	if (passes->earlier_flags != NULL)
		flake_tape_free(passes->earlier_flags);
	if (passes->later_flags != NULL)
		flake_tape_free(passes->later_flags);
}
