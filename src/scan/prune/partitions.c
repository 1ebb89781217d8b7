/*
 * Pruning a table's partitions. Runs of neighbours are tested together first, so a selective
 * filter on a column that follows the load order costs far less than a test for each partition.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "nodes/pg_list.h"

#include "src/am/reader.h"
#include "src/am/table.h"
#include "src/scan/prune/pruner.h"

#define RUN_PARTITIONS 64

/* The merged zones of one column for each run, made when it is first filtered on. */
typedef struct FlakeZoneIndex
{
	struct FlakeZoneIndex *next;
	AttrNumber column;
	FlakeZone zones[FLEXIBLE_ARRAY_MEMBER];
} FlakeZoneIndex;

typedef struct Rows
{
	Relation relation;
	FlakeManifest *manifest;
	int index; /* of a partition or a run */
} Rows;

static int
run_count(const FlakeManifest *manifest)
{
	return (manifest->count + RUN_PARTITIONS - 1) / RUN_PARTITIONS;
}

static int
run_end(const FlakeManifest *manifest, int run)
{
	return Min((run + 1) * RUN_PARTITIONS, manifest->count);
}

/* The default of a column that a partition lacks is not immutable, so it is not cached. */
static FlakeZone
merge_run(const FlakeManifest *manifest, int run, AttrNumber column)
{
	FlakeZone merged = {0};

	for (int index = run * RUN_PARTITIONS; index < run_end(manifest, run); index++)
	{
		const FlakeSummary *summary = manifest->partitions[index].summary;
		int chunk = flake_summary_find(summary, flake_column_id(column));
		FlakeChunkInfo info;

		if (chunk < 0)
			return (FlakeZone){.has_nulls = true, .has_values = true};
		flake_summary_chunk(summary, chunk, &info);
		if (index == run * RUN_PARTITIONS)
			merged = info.zone;
		else
			flake_zone_merge(&merged, &info.zone);
	}
	return merged;
}

static void
get_run_zone(void *state, AttrNumber column, FlakeZone *zone)
{
	const Rows *rows = state;
	FlakeManifest *manifest = rows->manifest;
	FlakeZoneIndex *index = manifest->zone_index;

	while (index != NULL && index->column != column)
		index = index->next;
	if (index == NULL)
	{
		index = MemoryContextAlloc(manifest->context, offsetof(FlakeZoneIndex, zones) +
														  sizeof(FlakeZone) * run_count(manifest));
		for (int run = 0; run < run_count(manifest); run++)
		{
			CHECK_FOR_INTERRUPTS();
			index->zones[run] = merge_run(manifest, run, column);
		}
		index->column = column;
		index->next = manifest->zone_index;
		manifest->zone_index = index;
	}
	*zone = index->zones[rows->index];
}

static void
get_partition_zone(void *state, AttrNumber column, FlakeZone *zone)
{
	const Rows *rows = state;

	flake_partition_zone(rows->relation, &rows->manifest->partitions[rows->index], column, zone);
}

void
flake_prune_partitions(FlakePruner *pruner, Relation relation, FlakeManifest *manifest,
					   FlakePartitionVisitor visit, void *state)
{
	for (int run = 0; run < run_count(manifest); run++)
	{
		Rows rows = {relation, manifest, run};
		uint64 run_proven = 0;

		CHECK_FOR_INTERRUPTS();
		if (run_count(manifest) > 1 && !flake_pruner_test(pruner, get_run_zone, &rows, &run_proven))
			continue;
		for (rows.index = run * RUN_PARTITIONS; rows.index < run_end(manifest, run); rows.index++)
		{
			uint64 proven = run_proven;

			if (flake_pruner_test(pruner, get_partition_zone, &rows, &proven))
				visit(&manifest->partitions[rows.index], proven, state);
		}
	}
}
