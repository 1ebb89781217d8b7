/*
 * A walk over a manifest's rows.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "pgstat.h"
#include "utils/memutils.h"
#include "utils/rel.h"

#include "src/am/ahead/manifest_ahead.h"
#include "src/am/lineage.h"
#include "src/am/reader.h"
#include "src/am/table.h"
#include "src/am/walk.h"
#include "src/base/datum.h"

#define NO_PROGRESS (-1)

typedef struct Column
{
	AttrNumber number;
	FlakeType type;
	FlakeVector vector;
} Column;

struct FlakeWalk
{
	MemoryContext context;
	const FlakeManifest *manifest;
	FlakeReader *reader;
	FlakeManifestAhead objects;
	TupleTableSlot *slot;
	Bitmapset *attributes;
	Column *columns;
	int column_count;

	pg_atomic_uint64 *next_row; /* the first that no process has taken */
	pg_atomic_uint64 own_next_row;

	const FlakePartition *partition; /* or NULL before the first */
	uint64 first_row;				 /* of that partition's, the first that is ours */
	bool is_open;

	int block;
	const FlakePosition *positions;
	int count;
	int index;
	uint64 number;
	bool is_decoded;
	bool has_lineages;
	FlakeVector lineages;
	MemoryContext block_context;
	FlakeArena *block_arena;
	FlakeArena *row_arena;

	int done_parameter;
	int counted_partitions;
	uint64 counted_bytes;
};

Bitmapset *
flake_live_attributes(Relation relation)
{
	TupleDesc descriptor = RelationGetDescr(relation);
	Bitmapset *attributes = NULL;

	for (int i = 0; i < descriptor->natts; i++)
		if (!TupleDescAttr(descriptor, i)->attisdropped)
			attributes = bms_add_member(attributes, i + 1);
	return attributes;
}

FlakeWalk *
flake_walk_begin(Relation relation, const FlakeManifest *manifest, Bitmapset *attributes)
{
	MemoryContext context =
		AllocSetContextCreate(CurrentMemoryContext, "flake walk", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(context);
	TupleDesc descriptor = RelationGetDescr(relation);
	FlakeWalk *walk = palloc0(sizeof(FlakeWalk));
	int number = -1;

	walk->context = context;
	walk->manifest = manifest;
	walk->reader = flake_reader_create(relation);
	walk->objects = (FlakeManifestAhead){relation,
										 manifest,
										 context,
										 FLAKE_READS_ALL,
										 .end_row = PG_UINT64_MAX,
										 .attributes = attributes};
	walk->slot = ExecStoreAllNullTuple(MakeSingleTupleTableSlot(descriptor, &TTSOpsVirtual));
	walk->attributes = attributes;
	walk->columns = palloc(bms_num_members(attributes) * sizeof(Column));
	while ((number = bms_next_member(attributes, number)) >= 0)
		walk->columns[walk->column_count++] = (Column){
			(AttrNumber) number, flake_type(TupleDescAttr(descriptor, number - 1)->atttypid)};
	pg_atomic_init_u64(&walk->own_next_row, 0);
	walk->next_row = &walk->own_next_row;
	walk->block_context = AllocSetContextCreate(context, "flake walk block", ALLOCSET_SMALL_SIZES);
	walk->block_arena = flake_arena_create(context);
	walk->row_arena = flake_arena_create(context);
	walk->done_parameter = NO_PROGRESS;
	MemoryContextSwitchTo(caller);
	return walk;
}

void
flake_walk_share(FlakeWalk *walk, pg_atomic_uint64 *next_row)
{
	walk->next_row = next_row;
	walk->objects.is_shared = true;
}

void
flake_walk_report(FlakeWalk *walk, int total_parameter, int done_parameter)
{
	uint64 bytes = 0;

	for (int i = 0; i < walk->manifest->count; i++)
		bytes += walk->manifest->partitions[i].ref.location.bytes;
	pgstat_progress_update_param(total_parameter, flake_store_pages(bytes));
	walk->done_parameter = done_parameter;
}

static void
report_partitions_done(FlakeWalk *walk, int count)
{
	if (walk->done_parameter == NO_PROGRESS)
		return;
	for (; walk->counted_partitions < count; walk->counted_partitions++)
		walk->counted_bytes +=
			walk->manifest->partitions[walk->counted_partitions].ref.location.bytes;
	pgstat_progress_update_param(walk->done_parameter, flake_store_pages(walk->counted_bytes));
}

static bool
take_partition(FlakeWalk *walk)
{
	const FlakeManifest *manifest = walk->manifest;
	int index = flake_manifest_take(manifest, walk->next_row, &walk->first_row);

	report_partitions_done(walk, index);
	walk->partition = index < manifest->count ? &manifest->partitions[index] : NULL;
	walk->is_open = false;
	walk->block = 0;
	return walk->partition != NULL;
}

static bool
next_block(FlakeWalk *walk)
{
	if ((walk->partition == NULL || ++walk->block == flake_blocks_of(walk->partition->ref.rows)) &&
		!take_partition(walk))
		return false;
	flake_ahead_poll(walk->objects.ahead);
	MemoryContextReset(walk->block_context);
	flake_arena_reset(walk->block_arena);
	walk->count = flake_block_visible_rows(walk->partition->ref.rows, walk->partition->hidden,
										   walk->block, walk->block_arena, &walk->positions);
	walk->index = 0;
	walk->is_decoded = walk->has_lineages = false;
	return true;
}

bool
flake_walk_next(FlakeWalk *walk, uint64 *row_number)
{
	do
	{
		uint32 position;

		CHECK_FOR_INTERRUPTS();
		walk->index++;
		while (walk->index >= walk->count)
			if (!next_block(walk))
				return false;
		position = walk->positions != NULL ? walk->positions[walk->index] : walk->index;
		*row_number =
			flake_partition_row_number(walk->partition, walk->block * FLAKE_BATCH_ROWS + position);
	} while (*row_number < walk->first_row);
	walk->number = *row_number;
	return true;
}

static void
open_partition(FlakeWalk *walk)
{
	const FlakePartition *partition = walk->partition;

	flake_manifest_ahead_open(&walk->objects, partition);
	if (partition->inlined != NULL)
		flake_reader_open_inline(walk->reader, &partition->ref, partition->inlined);
	else
		flake_reader_open(walk->reader, &partition->ref,
						  flake_visible_blocks(partition, PG_UINT64_MAX << walk->block));
	flake_reader_prefetch(walk->reader, walk->attributes);
	walk->is_open = true;
}

static void
decode_block(FlakeWalk *walk)
{
	MemoryContext caller = MemoryContextSwitchTo(walk->block_context);

	if (!walk->is_open)
		open_partition(walk);
	for (int i = 0; i < walk->column_count; i++)
		walk->columns[i].vector =
			flake_reader_decode(walk->reader, walk->columns[i].number, walk->block, walk->positions,
								walk->count, walk->block_arena);
	walk->is_decoded = true;
	MemoryContextSwitchTo(caller);
}

TupleTableSlot *
flake_walk_values(FlakeWalk *walk)
{
	TupleTableSlot *slot = ExecClearTuple(walk->slot);

	if (unlikely(!walk->is_decoded))
		decode_block(walk);
	flake_arena_reset(walk->row_arena);
	for (int i = 0; i < walk->column_count; i++)
	{
		const Column *column = &walk->columns[i];
		bool is_null = flake_vector_is_null(&column->vector, walk->index);

		slot->tts_isnull[column->number - 1] = is_null;
		slot->tts_values[column->number - 1] =
			is_null
				? (Datum) 0
				: flake_vector_datum(&column->type, &column->vector, walk->index, walk->row_arena);
	}
	return ExecStoreVirtualTuple(slot);
}

bool
flake_walk_has_own_lineage(FlakeWalk *walk)
{
	if (unlikely(!walk->has_lineages))
	{
		const FlakeSummary *summary = walk->partition->summary;
		MemoryContext caller = MemoryContextSwitchTo(walk->block_context);

		if (summary != NULL && !flake_summary_has_lineage(summary))
			walk->lineages = flake_vector_constant(&FLAKE_LINEAGE_TYPE, (Datum) 0, true,
												   walk->count, walk->block_arena);
		else
		{
			if (!walk->is_open)
				open_partition(walk);
			walk->lineages = flake_reader_lineage(walk->reader, walk->block, walk->positions,
												  walk->count, walk->block_arena);
		}
		walk->has_lineages = true;
		MemoryContextSwitchTo(caller);
	}
	return !flake_vector_is_null(&walk->lineages, walk->index);
}

uint64
flake_walk_lineage(FlakeWalk *walk)
{
	return flake_walk_has_own_lineage(walk)
			   ? (uint64) walk->lineages.ints[walk->index]
			   : flake_implied_lineage(walk->partition->ref.store_id, walk->number);
}

uint64
flake_walk_home(const FlakeWalk *walk)
{
	return walk->partition->ref.store_id;
}

void
flake_walk_end(FlakeWalk *walk)
{
	ExecDropSingleTupleTableSlot(walk->slot);
	flake_reader_close(walk->reader);
	MemoryContextDelete(walk->context);
}
