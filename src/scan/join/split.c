/*
 * Dividing the rows of a join into partitions.
 */
#include "postgres.h"

#include "catalog/pg_type_d.h"

#include "src/scan/join/split.h"

#define LEAST_FANOUT 4
#define MOST_FANOUT 32
#define ALLOWANCE_PER_SPOOL ((Size) 256 * 1024)

static const FlakeJoinPlan *
plan_of(const FlakeStage *stage)
{
	return (const FlakeJoinPlan *) stage->plan;
}

int
flake_spilled_columns(const FlakeStage *stage, FlakeJoinSide side)
{
	return flake_stage_input(stage, side)->target_count +
		   (side == FLAKE_PROBE && plan_of(stage)->keeps_order);
}

static FlakeJoinPartition *
create_partition(FlakeStage *stage, int depth)
{
	FlakeJoinPartition *partition = palloc0(sizeof(FlakeJoinPartition));

	partition->depth = depth;
	for (int side = FLAKE_PROBE; side <= FLAKE_BUILD; side++)
	{
		const FlakeStage *input = flake_stage_input(stage, side);
		FlakeType *types = palloc(sizeof(FlakeType) * (input->target_count + 1));

		for (int column = 0; column < input->target_count; column++)
			types[column] = input->target_types[column];
		types[input->target_count] = flake_type(INT8OID);
		partition->sides[side] =
			flake_spool_create(&stage->account, types, flake_spilled_columns(stage, side), 0);
		pfree(types);
	}
	return partition;
}

Size
flake_join_partition_memory(const FlakeJoinPartition *partition)
{
	return flake_spool_memory(partition->sides[FLAKE_PROBE]) +
		   flake_spool_memory(partition->sides[FLAKE_BUILD]);
}

void
flake_join_partition_free(FlakeJoinPartition *partition)
{
	flake_spool_free(partition->sides[FLAKE_PROBE]);
	flake_spool_free(partition->sides[FLAKE_BUILD]);
	pfree(partition);
}

FlakeJoinSplit *
flake_join_split_create(FlakeStage *stage, FlakeJoinKeys *keys, int depth)
{
	FlakeJoinSplit *split = palloc(sizeof(FlakeJoinSplit));
	Size affordable = flake_account_allowance(&stage->account) / ALLOWANCE_PER_SPOOL;
	int fanout = keys->count == 0 ? 1 : (int) Min(Max(affordable, LEAST_FANOUT), MOST_FANOUT);

	*split = (FlakeJoinSplit){.stage = stage,
							  .keys = keys,
							  .depth = depth,
							  .fanout = fanout,
							  .partitions = palloc(sizeof(FlakeJoinPartition *) * fanout)};
	for (int number = 0; number < fanout; number++)
		split->partitions[number] = create_partition(stage, depth + 1);
	if (keys->strict_count < keys->count)
		split->nulls = create_partition(stage, depth + 1);
	return split;
}

/* Each row's partition, or the fanout if it has a NULL that matches everything. */
static const uint64 *
partition_numbers(FlakeJoinSplit *split, FlakeJoinSide side, const FlakeVector *columns, int count,
				  FlakeArena *arena)
{
	FlakeJoinKeys *keys = split->keys;
	uint64 *numbers = flake_join_hash(keys, side, columns, keys->count, count, arena);
	const bool *nulls = flake_any_null(columns + keys->strict_count,
									   keys->count - keys->strict_count, count, arena);
	uint64 seed = split->depth + 1;
	uint64 fanout = split->fanout;

	for (int row = 0; row < count; row++)
		numbers[row] = (flake_hash_word(numbers[row], seed) >> 32) * fanout >> 32;
	for (int row = 0; nulls != NULL && row < count; row++)
		numbers[row] = nulls[row] ? fanout : numbers[row];
	return numbers;
}

static void
add_bucket(FlakeJoinPartition *partition, FlakeJoinSide side, const FlakeVector *columns,
		   FlakeBuckets buckets, int bucket, bool *resident)
{
	const FlakePosition *positions = buckets.positions + buckets.starts[bucket];
	int count = buckets.starts[bucket + 1] - buckets.starts[bucket];

	if (!partition->is_resident)
		flake_spool_append(partition->sides[side], columns, positions, count);
	else
		for (int row = 0; row < count; row++)
			resident[positions[row]] = true;
}

const bool *
flake_join_split_add(FlakeJoinSplit *split, FlakeJoinSide side, const FlakeVector *columns,
					 int count, FlakeArena *arena)
{
	int fanout = split->fanout;
	FlakeBuckets buckets = flake_sort_into_buckets(
		partition_numbers(split, side, columns, count, arena), count, fanout + 1, arena);
	bool *resident = flake_arena_zeroed(arena, count);

	for (int number = 0; number < fanout; number++)
		add_bucket(split->partitions[number], side, columns, buckets, number, resident);
	if (split->nulls == NULL)
		return resident;

	if (flake_join_filters(plan_of(split->stage)->type, side))
	{
		add_bucket(split->nulls, side, columns, buckets, fanout, resident);
		return resident;
	}
	for (int number = 0; number < fanout; number++)
		add_bucket(split->partitions[number], side, columns, buckets, fanout, resident);
	if (side == FLAKE_BUILD || flake_spool_rows(split->nulls->sides[FLAKE_BUILD]) > 0)
		flake_spool_append(split->nulls->sides[side], columns, NULL, count);
	return resident;
}

void
flake_join_split_flush(FlakeJoinSplit *split, FlakeJoinSide side)
{
	for (int number = 0; number < split->fanout; number++)
		flake_spool_flush(split->partitions[number]->sides[side]);
	if (split->nulls != NULL)
		flake_spool_flush(split->nulls->sides[side]);
}

Size
flake_join_split_memory(const FlakeJoinSplit *split)
{
	Size bytes = split->nulls ? flake_join_partition_memory(split->nulls) : 0;

	for (int number = 0; number < split->fanout; number++)
		bytes += flake_join_partition_memory(split->partitions[number]);
	return bytes;
}

static List *
keep_if_needed(List *kept, FlakeJoinPartition *partition, FlakeJoinType type)
{
	bool has_probe = flake_spool_rows(partition->sides[FLAKE_PROBE]) > 0;
	bool has_build = flake_spool_rows(partition->sides[FLAKE_BUILD]) > 0 && !partition->is_resident;

	if ((has_probe && (has_build || flake_join_keeps_unmatched(type, FLAKE_PROBE))) ||
		(has_build && flake_join_keeps_unmatched(type, FLAKE_BUILD)))
		return lappend(kept, partition);
	flake_join_partition_free(partition);
	return kept;
}

/*
 * A partition that got most of the rows is held together by one key or hash. A null-aware join is
 * divided only once, since each time multiplies its rows with NULLs.
 */
List *
flake_join_split_end(FlakeJoinSplit *split)
{
	FlakeJoinType type = plan_of(split->stage)->type;
	List *kept = NIL;
	uint64 total = 0;

	for (int number = 0; number < split->fanout; number++)
		total += flake_spool_rows(split->partitions[number]->sides[FLAKE_BUILD]);
	for (int number = 0; number < split->fanout; number++)
	{
		FlakeJoinPartition *partition = split->partitions[number];

		partition->is_divisible =
			split->nulls == NULL && flake_spool_rows(partition->sides[FLAKE_BUILD]) < total / 4 * 3;
		kept = keep_if_needed(kept, partition, type);
	}
	if (split->nulls != NULL)
		kept = keep_if_needed(kept, split->nulls, type);
	pfree(split->partitions);
	pfree(split);
	return kept;
}
