/*
 * ANALYZE. PostgreSQL samples pages of the file, which say nothing about where rows are. So the
 * first page that it picks yields a sample of the whole table, and the others yield no row. Each
 * accounts for an equal share of the rows, which makes the total that it extrapolates exact.
 */
#include "postgres.h"

#include "access/relscan.h"
#include "catalog/pg_attribute.h"
#include "commands/progress.h"
#include "commands/vacuum.h"
#include "common/pg_prng.h"
#include "miscadmin.h"
#include "port/pg_bitutils.h"
#include "storage/bufmgr.h"
#include "utils/backend_status.h"
#include "utils/snapmgr.h"
#include "utils/syscache.h"

#include "src/am/callbacks.h"
#include "src/am/crypt/table_key.h"
#include "src/am/reader.h"
#include "src/am/table.h"
#include "src/am/upkeep/settle.h"

/* What PostgreSQL wants for each unit of the statistics target. */
#define ROWS_PER_TARGET 300

/* Bounds the blocks that are read. More would hide the distinct values of a clustered column. */
#define MIN_ROWS_PER_BLOCK 10

/* Two stages: evenly spaced blocks, then random rows of each chosen block. */
typedef struct FlakeSample
{
	double rows_per_page;
	double dead_rows_per_page;
	double block_chance;
	double row_chance;
	double block_credit;
	double row_credit;
	bool page_counted;
} FlakeSample;

static int
statistics_target(Relation relation)
{
	int target = default_statistics_target;

	for (AttrNumber number = 1; number <= RelationGetNumberOfAttributes(relation); number++)
	{
		HeapTuple attribute = SearchSysCacheAttNum(RelationGetRelid(relation), number);
		bool is_null;
		Datum value;

		if (!HeapTupleIsValid(attribute))
			continue;
		value = SysCacheGetAttr(ATTNUM, attribute, Anum_pg_attribute_attstattarget, &is_null);
		if (!is_null)
			target = Max(target, DatumGetInt16(value));
		ReleaseSysCache(attribute);
	}
	return target;
}

static void
begin_sample(FlakeRowScan *scan)
{
	Relation relation = scan->base.rs_rd;
	MemoryContext caller = MemoryContextSwitchTo(scan->context);
	FlakeSample *sample = palloc0(sizeof(FlakeSample));

	/* As PostgreSQL counted them, before the manifest has any buffered rows written. */
	BlockNumber pages = RelationGetNumberOfBlocks(relation);
	double wanted = (double) ROWS_PER_TARGET * statistics_target(relation);
	double chance;

	scan->manifest = flake_table_manifest_quietly(relation, SnapshotSelf);
	chance = Min(wanted / Max(scan->manifest->rows, 1), 1);

	/* PostgreSQL would store some of the sample's values. Without one, it only counts the rows. */
	if (flake_is_encrypted(RelationGetRelid(relation)))
		chance = 0;
	sample->rows_per_page = (double) scan->manifest->rows / pages;
	sample->dead_rows_per_page = (double) flake_count_dead_rows(relation) / pages;
	sample->row_chance = Max(chance, (double) MIN_ROWS_PER_BLOCK / FLAKE_BATCH_ROWS);
	sample->block_chance = chance / sample->row_chance;
	sample->block_credit = pg_prng_double(&pg_global_prng_state);
	sample->row_credit = pg_prng_double(&pg_global_prng_state);
	scan->sample = sample;
	MemoryContextSwitchTo(caller);
}

/* Rounds amounts to whole numbers that add up to their sum. */
static int
take_whole(double *credit, double amount)
{
	int whole = (int) (*credit + amount);

	*credit += amount - whole;
	return whole;
}

static uint64
choose_blocks(FlakeSample *sample, const FlakePartition *partition)
{
	uint64 blocks = 0;

	for (int block = 0; block < flake_blocks_of(partition->ref.rows); block++)
		if (take_whole(&sample->block_credit, sample->block_chance) > 0)
			blocks |= UINT64CONST(1) << block;
	return blocks;
}

static void
choose_rows(FlakeRowScan *scan)
{
	FlakeRowGroup *group = &scan->group;
	const FlakePosition *visible;
	int count = flake_block_visible_rows(group->partition->ref.rows, group->partition->hidden,
										 group->block, scan->arena, &visible);
	int wanted = take_whole(&scan->sample->row_credit, count * scan->sample->row_chance);
	FlakePosition *chosen = flake_arena_array(scan->arena, FlakePosition, wanted);

	group->count = 0;
	for (int i = 0; i < count && group->count < wanted; i++)
		if (pg_prng_double(&pg_global_prng_state) * (count - i) < wanted - group->count)
			chosen[group->count++] = visible != NULL ? visible[i] : (FlakePosition) i;
	group->positions = chosen;
	group->serial = 0;
}

static bool
next_group(FlakeRowScan *scan)
{
	FlakeRowGroup *group = &scan->group;

	CHECK_FOR_INTERRUPTS();
	while (group->blocks == 0)
	{
		if (scan->partition + 1 >= scan->manifest->count)
			return false;
		group->partition = &scan->manifest->partitions[++scan->partition];
		group->blocks = choose_blocks(scan->sample, group->partition);
	}
	group->block = pg_rightmost_one_pos64(group->blocks);
	flake_arena_reset(scan->arena);
	choose_rows(scan);
	scan->index = 0;
	return true;
}

static bool
next_page(TableScanDesc base, FLAKE_SAMPLED_PAGE)
{
	FlakeRowScan *scan = (FlakeRowScan *) base;

	if (!flake_skip_sampled_page())
		return false;
	if (scan->sample == NULL)
		begin_sample(scan);
	scan->sample->page_counted = false;
	return true;
}

static bool
next_row(TableScanDesc base, TransactionId oldest_xmin, double *live_rows, double *dead_rows,
		 TupleTableSlot *slot)
{
	FlakeRowScan *scan = (FlakeRowScan *) base;

	if (!scan->sample->page_counted)
	{
		*live_rows += scan->sample->rows_per_page;
		*dead_rows += scan->sample->dead_rows_per_page;
	}
	scan->sample->page_counted = true;

	while (scan->index >= scan->group.count)
	{
		scan->group.blocks &= ~(UINT64CONST(1) << scan->group.block);
		if (!next_group(scan))
		{
			ExecClearTuple(slot);
			return false;
		}
	}
	flake_slot_store(slot, base->rs_rd, &scan->group, scan->index++);
	return true;
}

/* Is ANALYZE dividing a parent's sample among its children? Only its progress report tells. */
static bool
is_weighing_children(void)
{
	return MyBEEntry != NULL && MyBEEntry->st_progress_command == PROGRESS_COMMAND_ANALYZE &&
		   MyBEEntry->st_progress_param[PROGRESS_ANALYZE_PHASE] ==
			   PROGRESS_ANALYZE_PHASE_ACQUIRE_SAMPLE_ROWS_INH &&
		   MyBEEntry->st_progress_param[PROGRESS_ANALYZE_CHILD_TABLES_TOTAL] == 0;
}

/*
 * By its file alone, a child whose partitions are objects or shared would get no part of the
 * sample, and its rows would not be counted. Every other caller may go on to read the pages.
 */
static uint64
relation_size(Relation relation, ForkNumber fork)
{
	uint64 bytes = table_block_relation_size(relation, fork);
	uint64 other_rows;

	if (fork != MAIN_FORKNUM || !is_weighing_children())
		return bytes;
	return Max(bytes, Min(flake_table_planning_manifest(relation, &other_rows)->bytes,
						  (uint64) MaxBlockNumber * BLCKSZ));
}

void
flake_add_analyze_callbacks(TableAmRoutine *routine)
{
	routine->relation_size = relation_size;
	routine->scan_analyze_next_block = next_page;
	routine->scan_analyze_next_tuple = next_row;
}
