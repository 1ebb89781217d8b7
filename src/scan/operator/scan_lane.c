/*
 * Pruning one morsel: by its partition's bounds and Bloom filters, and then block by block.
 */
#include "postgres.h"

#include "port/pg_bitutils.h"

#include "src/scan/engine.h"
#include "src/scan/operator/scan_lane.h"

void
flake_lane_announce_use(const FlakeLane *lane, AttrNumber column, FlakeUse use)
{
	if (lane->walk->forecast != NULL)
		flake_forecast_note(lane->walk->forecast, flake_lane_number(lane), column, use);
}

void
flake_lane_announce_end(const FlakeLane *lane)
{
	if (lane->walk->forecast != NULL)
		flake_forecast_learn(lane->walk->forecast, flake_lane_number(lane));
}

void
flake_lane_open(FlakeLane *lane, const FlakePartition *partition, uint64 blocks)
{
	if (lane->reader == NULL)
	{
		MemoryContext caller = MemoryContextSwitchTo(lane->walk->context);

		lane->reader = flake_reader_create(lane->walk->relation);
		MemoryContextSwitchTo(caller);
	}
	if (partition->inlined != NULL)
		flake_reader_open_inline(lane->reader, &partition->ref, partition->inlined);
	else
	{
		flake_reader_open(lane->reader, &partition->ref, blocks);
		flake_reader_offer_summary(lane->reader, partition->summary);
	}
}

/* A worker has no summaries, and reads the partition's header. */
static void
get_partition_zone(void *state, AttrNumber column, FlakeZone *zone)
{
	const FlakeLane *lane = state;
	const FlakePartition *partition = lane->morsel.item->partition;
	const FlakePathColumn *path = flake_path_column(lane->walk->paths, column);

	if (partition->summary != NULL)
		flake_column_zone(lane->walk->paths, lane->walk->relation, partition, column, zone);
	else if (path != NULL)
		*zone = flake_path_zone(path, flake_reader_summary(lane->reader));
	else
		flake_reader_zone(lane->reader, column, zone);
}

static void
get_block_zone(void *state, AttrNumber column, FlakeZone *zone)
{
	const FlakeLane *lane = state;
	const FlakePathColumn *path = flake_path_column(lane->walk->paths, column);

	flake_lane_announce_use(lane, column, FLAKE_USES_ZONES);
	if (path != NULL)
		*zone = flake_path_block_zone(path, lane->reader, lane->block);
	else
		flake_reader_block_zone(lane->reader, column, lane->block, zone);
}

static uint64
look_up_path(FlakeLane *lane, const FlakePathColumn *path, const uint64 *hashes, int count)
{
	const FlakePartition *partition = lane->morsel.item->partition;
	int chunk = flake_path_bloom_chunk(
		path, partition->summary ? partition->summary : flake_reader_summary(lane->reader));

	if (chunk < 0)
		return PG_UINT64_MAX;
	flake_lane_open(lane, partition, lane->morsel.blocks);
	return flake_reader_look_up_part(lane->reader, chunk, hashes, count);
}

static uint64
look_up(void *state, AttrNumber column, const uint64 *hashes, int count)
{
	FlakeLane *lane = state;
	const FlakePartition *partition = lane->morsel.item->partition;
	const FlakePathColumn *path = flake_path_column(lane->walk->paths, column);

	if (path != NULL)
		return look_up_path(lane, path, hashes, count);
	if (partition->summary != NULL && !flake_partition_has_bloom(partition, column))
		return PG_UINT64_MAX;
	flake_lane_open(lane, partition, lane->morsel.blocks);
	return flake_reader_look_up(lane->reader, column, hashes, count);
}

uint64
flake_lane_look_up(FlakeLane *lane)
{
	return lane->morsel.blocks & flake_pruner_look_up(lane->walk->pruner, look_up, lane);
}

static void
keep_blocks(FlakeLane *lane, uint64 kept, FlakeScanCounter reason)
{
	if ((lane->morsel.blocks & ~kept) == 0)
		return;
	flake_walk_tally(lane->walk, reason, pg_popcount64(lane->morsel.blocks & ~kept));
	lane->morsel.blocks &= kept;
	flake_reader_narrow(lane->reader, kept);
}

static void
prune_block(FlakeLane *lane, bool by_conditions, bool by_joins)
{
	const FlakeScanWalk *walk = lane->walk;
	uint64 others = ~(UINT64CONST(1) << lane->block);

	if (by_conditions &&
		!flake_pruner_test(walk->pruner, get_block_zone, lane, &lane->proven[lane->block]))
		keep_blocks(lane, others, FLAKE_BLOCKS_BY_MIN_MAX);
	else if (by_joins && !flake_sieves_meet_zones(walk->stage->sieves, get_block_zone, lane))
		keep_blocks(lane, others, FLAKE_BLOCKS_BY_JOIN);
	else if (walk->top_n != NULL)
	{
		lane->places[lane->block] = flake_top_n_best_place(walk->top_n, get_block_zone, lane);
		if (flake_top_n_excludes(walk->top_n, &lane->places[lane->block]))
			keep_blocks(lane, others, FLAKE_BLOCKS_BY_TOP_N);
	}
}

void
flake_lane_prune(FlakeLane *lane)
{
	FlakeScanWalk *walk = lane->walk;
	uint64 proven = lane->morsel.item->proven;
	uint64 claimed = lane->morsel.blocks;
	bool has_several = lane->morsel.item->partition->ref.rows > FLAKE_BATCH_ROWS;
	bool by_conditions = has_several && flake_pruner_has_work(walk->pruner, proven);
	bool by_joins = has_several && flake_sieves_have_filters(walk->stage->sieves);

	for (uint64 left = claimed; left != 0; left &= left - 1)
	{
		lane->block = pg_rightmost_one_pos64(left);
		lane->proven[lane->block] = proven;
		prune_block(lane, by_conditions, by_joins);
	}
	walk->blocks_get_pruned = lane->morsel.blocks != claimed;
	lane->pruned = true;
}

bool
flake_lane_ends_top_n(FlakeLane *lane)
{
	FlakeScanWalk *walk = lane->walk;
	FlakePlace best;

	if (walk->top_n == NULL || walk->top_n->bound == NULL)
		return false;
	best = flake_top_n_best_place(walk->top_n, get_partition_zone, lane);
	if (!flake_top_n_excludes(walk->top_n, &best))
		return false;
	flake_walk_tally(walk, FLAKE_PARTITIONS_BY_TOP_N,
					 lane->starts_partition + flake_morsel_claim_rest(walk->list));
	return true;
}

bool
flake_lane_may_join(FlakeLane *lane)
{
	const FlakeSieves *sieves = lane->walk->stage->sieves;
	uint64 blocks = lane->morsel.item->blocks;

	if (!flake_sieves_meet_zones(sieves, get_partition_zone, lane))
		flake_walk_tally(lane->walk, FLAKE_PARTITIONS_BY_JOIN, lane->starts_partition);
	else if ((blocks &= flake_sieves_look_up(sieves, look_up, lane)) == 0)
	{
		flake_walk_tally(lane->walk, FLAKE_PARTITIONS_BY_BLOOM, lane->starts_partition);
		flake_lane_announce_end(lane);
	}
	else
	{
		keep_blocks(lane, blocks, FLAKE_BLOCKS_BY_BLOOM);
		return true;
	}
	return false;
}

bool
flake_lane_take_block(FlakeLane *lane)
{
	const FlakeSifter *top_n = lane->walk->top_n;

	if (!lane->claimed || lane->morsel.blocks == 0)
		return false;
	lane->block = pg_rightmost_one_pos64(lane->morsel.blocks);
	for (uint64 left = top_n ? lane->morsel.blocks : 0; left != 0; left &= left - 1)
	{
		int block = pg_rightmost_one_pos64(left);

		if (flake_place_compare(&top_n->site->order, &lane->places[block],
								&lane->places[lane->block]) < 0)
			lane->block = block;
	}
	if (top_n != NULL && flake_top_n_excludes(top_n, &lane->places[lane->block]))
	{
		keep_blocks(lane, 0, FLAKE_BLOCKS_BY_TOP_N);
		return false;
	}
	lane->morsel.blocks &= ~(UINT64CONST(1) << lane->block);
	return true;
}
