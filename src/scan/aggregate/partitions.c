/*
 * A partition is a spool for each form. Each level of splitting mixes the hash anew, so its bits
 * are never used up.
 */
#include "postgres.h"

#include "src/scan/aggregate/partitions.h"
#include "src/scan/memory/spool.h"

#define FEWEST_PARTITIONS 4
#define MOST_PARTITIONS 64

/* Fewer rows than this are not worth a partition of their own. */
#define ROWS_PER_PARTITION 8192

/* What a partition holds even if it is on disk. */
#define PARTITION_BUFFER_BYTES ((Size) 128 * 1024)

typedef struct Partition
{
	FlakeSpool *spools[FLAKE_FORMS]; /* each may be NULL */
	int level;
	FlakePartitionSize size;
} Partition;

struct FlakePartitions
{
	FlakeAccount *account;
	const FlakeLayout *layouts;
	MemoryContext context;

	/* The open round. */
	Partition *open;
	int open_count;
	Size spool_limit;
	uint64 rows;
	double bytes;

	List *waiting;
	Size waiting_memory;

	Partition taken;
	FlakeSpoolReader *reader;
};

FlakeSplit
flake_split_rows(const uint16 *parts, int part_count, int count, FlakeArena *arena)
{
	FlakePosition *positions = flake_positions_alloc(arena, count);
	int *starts = flake_arena_zeroed(arena, sizeof(int) * (part_count + 2));

	for (int row = 0; row < count; row++)
		starts[parts[row] + 2]++;
	for (int part = 2; part <= part_count; part++)
		starts[part] += starts[part - 1];
	for (int row = 0; row < count; row++)
		positions[starts[parts[row] + 1]++] = (FlakePosition) row;
	return (FlakeSplit){positions, starts};
}

FlakePartitions *
flake_partitions_create(FlakeAccount *account, const FlakeLayout *layouts)
{
	FlakePartitions *partitions = palloc(sizeof(FlakePartitions));

	*partitions =
		(FlakePartitions){.account = account, .layouts = layouts, .context = CurrentMemoryContext};
	return partitions;
}

void
flake_partitions_open(FlakePartitions *partitions, double expected_rows, Size memory_limit)
{
	double wanted =
		Min(expected_rows / ROWS_PER_PARTITION, (double) memory_limit / PARTITION_BUFFER_BYTES);
	int count = (int) Max(Min(wanted, MOST_PARTITIONS), FEWEST_PARTITIONS);
	Size share = memory_limit / count;

	partitions->open = MemoryContextAllocZero(partitions->context, sizeof(Partition) * count);
	partitions->open_count = count;
	partitions->spool_limit = (share - Min(share, PARTITION_BUFFER_BYTES)) / FLAKE_FORMS;
	partitions->rows = 0;
	partitions->bytes = 0;
}

bool
flake_partitions_are_open(const FlakePartitions *partitions)
{
	return partitions->open != NULL;
}

static FlakeSpool *
spool_for(FlakePartitions *partitions, Partition *partition, FlakeForm form)
{
	const FlakeLayout *layout = &partitions->layouts[form];

	if (partition->spools[form] == NULL)
	{
		MemoryContext caller = MemoryContextSwitchTo(partitions->context);

		partition->spools[form] = flake_spool_create(partitions->account, layout->types,
													 layout->column_count, partitions->spool_limit);
		MemoryContextSwitchTo(caller);
	}
	return partition->spools[form];
}

/* One row stands for all: over many parcels that comes out right. */
static Size
row_bytes(const FlakePartitions *partitions, FlakeParcel parcel, int row)
{
	Size bytes = 0;

	for (int index = 0; index < partitions->layouts[parcel.form].column_count; index++)
	{
		const FlakeVector *column = &parcel.columns[index];

		bytes += sizeof(int64);
		if (column->kind == FLAKE_BYTES)
			bytes += flake_vector_string(column, row).length;
	}
	return bytes;
}

void
flake_partitions_add(FlakePartitions *partitions, FlakeParcel parcel, const uint64 *hashes,
					 const FlakePosition *positions, int count)
{
	uint16 *parts = flake_arena_array(parcel.arena, uint16, count);
	uint64 seed = partitions->taken.level;
	uint64 part_count = partitions->open_count;
	FlakeSplit split;

	if (count == 0)
		return;
	for (int row = 0; row < count; row++)
		parts[row] =
			(flake_hash_word(hashes[flake_position(positions, row)], seed) >> 32) * part_count >>
			32;
	split = flake_split_rows(parts, partitions->open_count, count, parcel.arena);
	split.positions = flake_positions_compose(positions, split.positions, count, parcel.arena);
	for (int part = 0; part < partitions->open_count; part++)
	{
		Partition *partition = &partitions->open[part];
		int rows = split.starts[part + 1] - split.starts[part];

		if (rows == 0)
			continue;
		flake_spool_append(spool_for(partitions, partition, parcel.form), parcel.columns,
						   split.positions + split.starts[part], rows);
		partition->size.rows += rows;
	}
	partitions->rows += count;
	partitions->bytes +=
		(double) row_bytes(partitions, parcel, flake_position(positions, 0)) * count;
}

static Size
partition_memory(const Partition *partition)
{
	Size bytes = 0;

	for (int form = 0; form < FLAKE_FORMS; form++)
		bytes += partition->spools[form] ? flake_spool_memory(partition->spools[form]) : 0;
	return bytes;
}

static void
put_aside(FlakePartitions *partitions, Partition partition)
{
	double share = (double) partition.size.rows / (double) partitions->rows;
	MemoryContext caller = MemoryContextSwitchTo(partitions->context);

	for (int form = 0; form < FLAKE_FORMS; form++)
	{
		if (partition.spools[form] != NULL)
			flake_spool_flush(partition.spools[form]);
	}
	partition.level = partitions->taken.level + 1;
	partition.size.bytes = partitions->bytes * share;
	partition.size.resisted = share > 0.9;
	partitions->waiting_memory += partition_memory(&partition);
	partitions->waiting = lappend(partitions->waiting,
								  memcpy(palloc(sizeof(Partition)), &partition, sizeof(Partition)));
	MemoryContextSwitchTo(caller);
}

bool
flake_partitions_take(FlakePartitions *partitions, FlakePartitionSize *size)
{
	for (int part = 0; part < partitions->open_count; part++)
	{
		if (partitions->open[part].size.rows > 0)
			put_aside(partitions, partitions->open[part]);
	}
	if (partitions->open != NULL)
		pfree(partitions->open);
	partitions->open = NULL;
	partitions->open_count = 0;
	if (partitions->waiting == NIL)
		return false;

	partitions->taken = *(Partition *) llast(partitions->waiting);
	pfree(llast(partitions->waiting));
	partitions->waiting = list_delete_last(partitions->waiting);
	partitions->waiting_memory -= partition_memory(&partitions->taken);
	*size = partitions->taken.size;
	return true;
}

bool
flake_partitions_read(FlakePartitions *partitions, FlakeParcel *parcel)
{
	for (int form = 0; form < FLAKE_FORMS; form++)
	{
		FlakeSpool **spool = &partitions->taken.spools[form];

		if (*spool == NULL)
			continue;
		if (partitions->reader == NULL)
			partitions->reader = flake_spool_read(*spool);
		parcel->form = form;
		parcel->count = flake_spool_next(partitions->reader, &parcel->columns);
		if (parcel->count > 0)
			return true;
		flake_spool_free(*spool);
		*spool = NULL;
		partitions->reader = NULL;
	}
	return false;
}

Size
flake_partitions_memory(const FlakePartitions *partitions)
{
	Size bytes = partitions->waiting_memory + partition_memory(&partitions->taken);

	for (int part = 0; part < partitions->open_count; part++)
		bytes += partition_memory(&partitions->open[part]);
	return bytes;
}

static void
free_spools(Partition *partition)
{
	for (int form = 0; form < FLAKE_FORMS; form++)
	{
		if (partition->spools[form] != NULL)
			flake_spool_free(partition->spools[form]);
		partition->spools[form] = NULL;
	}
}

void
flake_partitions_end(FlakePartitions *partitions)
{
	ListCell *cell;

	free_spools(&partitions->taken);
	for (int part = 0; part < partitions->open_count; part++)
		free_spools(&partitions->open[part]);
	foreach(cell, partitions->waiting)
		free_spools(lfirst(cell));
}
