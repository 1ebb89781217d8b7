/*
 * Each process aggregates its rows in a table of its own for as long as that pays and fits. What it
 * does not aggregate is routed by hash: to the process that owns it, and there to a partition.
 * Partitions are then aggregated one at a time, in a table that is small again.
 *
 * A process sees each group's partial states before its rows, and each of them in order.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/memutils.h"

#include "src/base/settings.h"
#include "src/scan/aggregate/grouping.h"
#include "src/scan/aggregate/partitions.h"
#include "src/scan/aggregate/sharing.h"
#include "src/scan/memory/parts.h"
#include "src/scan/parallel/channel.h"

/* A table of this many groups is still in the CPU's cache. */
#define CACHED_GROUPS 32768

/* A larger one must promise this many rows for each group. */
#define ROWS_PER_GROUP_TO_GROW 4

/* For fewer rows, partitions pay only if nearly all would have to be exchanged anyway. */
#define FEW_ROWS (16 * CACHED_GROUPS)

/* Refilling pays while one row in so many repeats the one before. */
#define ROWS_PER_REPEAT 3

/* A frozen table pays while it takes one row in so many, judged after each so many rows. */
#define ROWS_PER_HIT 6
#define ROWS_PER_TRIAL 65536

/* More stragglers than this for each group, over all processes, cost more than indexing it. */
#define STRAGGLERS_PER_GROUP 4
#define MOST_STRAGGLERS ((uint64) 16 * 1024 * 1024)

/* However little memory there is, each pass over a partition finishes this many groups. */
#define FEWEST_GROUPS 64

/* States that keep their rows, as array_agg's, take about this many times their bytes. */
#define STATE_BYTES_PER_ROW_BYTE 4

typedef enum Phase
{
	GROWING,
	REFILLING, /* the table is routed and emptied whenever it outgrows the cache */
	FROZEN,	   /* the table takes no new groups, whose rows are routed instead */
	ROUTING	   /* the table takes nothing */
} Phase;

typedef struct Tally
{
	uint64 rows;
	uint64 repeats; /* rows with the keys of the row before */
	uint64 groups;
	uint64 misses; /* rows that the frozen table did not take */
} Tally;

struct FlakeGrouping
{
	FlakeStage *stage;
	FlakeGroups *groups;
	FlakePartitions *partitions;
	Phase phase;
	bool is_final; /* the table has all the rows of its groups */
	bool merges;   /* the table takes what other processes send */
	Size reported_bytes;
	double expected_rows;

	Tally total;  /* since the table was empty */
	Tally judged; /* the same when the table was last judged */

	FlakeStragglers stragglers;

	FlakeGroupCursor cursor;
	FlakeGroup *batch;
	FlakeArena *outgoing;
	FlakeArena *incoming;
};

static uint64
group_count(const FlakeGrouping *grouping)
{
	return flake_group_table_count(grouping->groups->table);
}

bool
flake_grouping_may_combine(const FlakeGrouping *grouping)
{
	return grouping->groups->plan->combines &&
		   (grouping->stage->team != NULL || !grouping->groups->rounds);
}

/* The stage's sets share its allowance, and each is sure of an even part. */
static Size
memory_limit(const FlakeGrouping *grouping)
{
	const FlakeAccount *account = &grouping->stage->account;
	Size allowance = flake_account_allowance(account);
	Size others = account->used - grouping->reported_bytes;

	return Max(allowance - Min(others, allowance),
			   allowance / flake_set_count(grouping->groups->plan));
}

/* Partitions get most of what the table leaves. The rest is for the table that aggregates them. */
static void
report_memory(FlakeGrouping *grouping)
{
	FlakeAccount *account = &grouping->stage->account;
	Size table_bytes =
		flake_groups_memory(grouping->groups) + sizeof(uint32) * grouping->stragglers.capacity;
	Size bytes = table_bytes + flake_partitions_memory(grouping->partitions);
	Size limit;

	flake_account_set(account, account->used - grouping->reported_bytes + bytes);
	grouping->reported_bytes = bytes;
	limit = memory_limit(grouping);
	flake_partitions_set_limit(grouping->partitions, (limit - Min(table_bytes, limit)) / 4 * 3);
}

/* A part is left for the blocks of the partitions that come next. */
static bool
is_full(const FlakeGrouping *grouping)
{
	Size limit = memory_limit(grouping);

	return grouping->reported_bytes > limit - limit / 8 && group_count(grouping) >= FEWEST_GROUPS &&
		   flake_groups_memory(grouping->groups) > limit / 4;
}

static void
absorb(FlakeGrouping *grouping, FlakeParcel parcel)
{
	FlakeGroups *groups = grouping->groups;

	flake_groups_update(groups, flake_groups_find(groups, parcel), parcel);
	grouping->total.rows += parcel.count;
	grouping->total.groups = group_count(grouping);
	if (groups->cache != NULL)
		grouping->total.repeats = flake_group_cache_repeats(groups->cache);
}

static void
receive(FlakeGrouping *grouping, bool wait)
{
	FlakeParcel parcel = {.arena = grouping->incoming};

	while (grouping->merges && flake_partitions_receive(grouping->partitions, wait, &parcel))
	{
		absorb(grouping, parcel);
		report_memory(grouping);
		grouping->merges = !is_full(grouping);
	}
	if (!grouping->merges)
		flake_partitions_file_received(grouping->partitions, wait);
	report_memory(grouping);
}

static FlakeRows
next_in_table(FlakeGrouping *grouping)
{
	flake_arena_reset(grouping->outgoing);
	return (FlakeRows){grouping->batch,
					   flake_group_table_next(grouping->groups->table, &grouping->cursor,
											  grouping->batch, flake_batch_rows),
					   grouping->outgoing};
}

static void
empty_table(FlakeGrouping *grouping, bool keeps_memory)
{
	flake_groups_clear(grouping->groups, keeps_memory && flake_groups_memory(grouping->groups) <=
															 memory_limit(grouping) / 4);
	grouping->cursor = (FlakeGroupCursor){0};
	grouping->total = grouping->judged = (Tally){0};
	report_memory(grouping);
}

static void
route_groups(FlakeGrouping *grouping, FlakeRows rows)
{
	FlakeParcel parcel = flake_groups_export(grouping->groups, rows);
	uint64 *hashes = flake_group_hashes_alloc(rows.arena, rows.count);

	for (int row = 0; row < rows.count; row++)
		hashes[row] = flake_group_hash(rows.groups[row]);
	parcel.hashes = hashes;
	flake_partitions_add(grouping->partitions, parcel);
}

static void
route_table(FlakeGrouping *grouping)
{
	FlakeRows rows;

	grouping->cursor = (FlakeGroupCursor){0};
	while ((rows = next_in_table(grouping)).count > 0)
	{
		route_groups(grouping, rows);
		receive(grouping, false);
	}
	empty_table(grouping, group_count(grouping) < 4 * CACHED_GROUPS);
}

/*
 * If a share h of the latest keys was known, and keys come at random, the table has that share of
 * all groups. Runs of a key say nothing of this, and a small table serves them as well.
 */
static bool
growth_pays(FlakeGrouping *grouping)
{
	Tally now = grouping->total;
	Tally before = grouping->judged;
	double keys = (double) (now.rows - before.rows - (now.repeats - before.repeats));
	double known = keys - (double) (now.groups - before.groups);
	double all_rows = Max(grouping->expected_rows, (double) now.rows);
	double all_keys = all_rows * (1 - (double) now.repeats / (double) now.rows);

	if (now.groups < Max(2 * before.groups, CACHED_GROUPS / 2) ||
		flake_group_table_ascent(grouping->groups->table) != NULL)
		return true;
	grouping->judged = now;
	if (all_rows < FEW_ROWS && (grouping->stage->team == NULL || known * ROWS_PER_HIT >= keys))
		return true;
	return now.groups < CACHED_GROUPS ||
		   all_keys * known >= ROWS_PER_GROUP_TO_GROW * (double) now.groups * keys;
}

static void
review_frozen_table(FlakeGrouping *grouping)
{
	uint64 rows = grouping->total.rows - grouping->judged.rows;
	uint64 hits = rows - (grouping->total.misses - grouping->judged.misses);

	if (rows < ROWS_PER_TRIAL)
		return;
	grouping->judged = grouping->total;
	if (hits * ROWS_PER_HIT < rows && !grouping->is_final && flake_grouping_may_combine(grouping))
	{
		grouping->phase = ROUTING;
		route_table(grouping);
	}
}

static void
review_table(FlakeGrouping *grouping)
{
	if (!is_full(grouping) &&
		(grouping->phase == REFILLING ? group_count(grouping) < CACHED_GROUPS
									  : grouping->is_final || growth_pays(grouping)))
		return;
	grouping->judged = grouping->total;
	grouping->phase = FROZEN;
	if (grouping->total.repeats * ROWS_PER_REPEAT >= grouping->total.rows && !grouping->is_final &&
		flake_grouping_may_combine(grouping))
	{
		grouping->phase = REFILLING;
		route_table(grouping);
	}
}

static FlakeParcel
narrow_parcel(const FlakeGroups *groups, FlakeParcel parcel, const FlakePosition *positions,
			  int count)
{
	uint64 *hashes = flake_group_hashes_alloc(parcel.arena, count);

	for (int row = 0; row < count; row++)
		hashes[row] = parcel.hashes[positions[row]];
	parcel.columns = flake_vectors_gather(parcel.columns, groups->layouts[parcel.form].column_count,
										  positions, count, parcel.arena);
	parcel.hashes = hashes;
	parcel.count = count;
	return parcel;
}

static void
absorb_known(FlakeGrouping *grouping, FlakeParcel parcel)
{
	FlakeGroups *groups = grouping->groups;
	FlakeGroup *found = flake_arena_array(parcel.arena, FlakeGroup, parcel.count);
	FlakePosition *hits = flake_positions_alloc(parcel.arena, parcel.count);
	FlakePosition *misses = flake_positions_alloc(parcel.arena, parcel.count);
	int hit_count = 0;

	parcel.hashes = flake_group_table_look_up(groups->table, parcel.columns, parcel.hashes,
											  parcel.count, found, parcel.arena);
	for (int row = 0; row < parcel.count; row++)
	{
		hits[hit_count] = misses[row - hit_count] = (FlakePosition) row;
		found[hit_count] = found[row];
		hit_count += found[row] != NULL;
	}
	if (hit_count > 0)
		flake_groups_update(groups, (FlakeRows){found, hit_count, parcel.arena},
							narrow_parcel(groups, parcel, hits, hit_count));
	flake_partitions_add(grouping->partitions,
						 narrow_parcel(groups, parcel, misses, parcel.count - hit_count));
	grouping->total.rows += parcel.count;
	grouping->total.misses += parcel.count - hit_count;
}

/* Returns it with its hashes. That of the single group is 0, so it belongs to the leader. */
static FlakeParcel
route_parcel(FlakeGrouping *grouping, FlakeParcel parcel)
{
	if (parcel.hashes == NULL)
		parcel.hashes = flake_group_table_hash(grouping->groups->table, parcel.columns,
											   parcel.count, parcel.arena);
	flake_partitions_add(grouping->partitions, parcel);
	return parcel;
}

/* Only a team may take a group's rows out of their order. */
static bool
straggles(const FlakeGrouping *grouping, FlakeParcel parcel)
{
	const FlakeAscent *ascent = flake_group_table_ascent(grouping->groups->table);
	uint64 rows = grouping->stragglers.rows + parcel.count;

	return ascent != NULL && grouping->phase == GROWING && !grouping->is_final &&
		   grouping->stage->team != NULL && grouping->groups->plan->combines && parcel.count > 0 &&
		   group_count(grouping) >= CACHED_GROUPS && rows <= MOST_STRAGGLERS &&
		   rows * flake_processes(grouping->stage) <=
			   STRAGGLERS_PER_GROUP * group_count(grouping) &&
		   !flake_ascent_admits(ascent, parcel.columns, parcel.count);
}

static void
route_stragglers(FlakeGrouping *grouping, FlakeParcel parcel)
{
	flake_stragglers_add(&grouping->stragglers, route_parcel(grouping, parcel),
						 GetMemoryChunkContext(grouping));
}

/* What cannot be combined must reach its owner as rows, and growing states a table that has room.
 */
static Phase
first_phase(const FlakeStage *stage, const FlakeGroups *groups)
{
	if (groups->plan->combines)
		return GROWING;
	if (groups->is_single)
		return flake_own_process(stage) == 0 ? GROWING : ROUTING;
	return stage->team != NULL || groups->states_grow ? ROUTING : GROWING;
}

FlakeGrouping *
flake_grouping_create(FlakeStage *stage, FlakeGroups *groups)
{
	FlakeGrouping *grouping = palloc(sizeof(FlakeGrouping));

	*grouping = (FlakeGrouping){.stage = stage,
								.groups = groups,
								.partitions = flake_partitions_create(stage, groups->layouts),
								.phase = first_phase(stage, groups),
								.merges = groups->is_single,
								.expected_rows =
									flake_plan_input(stage->plan, 0)->rows / flake_processes(stage),
								.batch = palloc(sizeof(FlakeGroup) * FLAKE_BATCH_ROWS),
								.outgoing = flake_arena_create(CurrentMemoryContext),
								.incoming = flake_arena_create(CurrentMemoryContext)};
	report_memory(grouping);
	return grouping;
}

void
flake_grouping_add(FlakeGrouping *grouping, FlakeParcel parcel)
{
	if (grouping->phase == ROUTING)
		route_parcel(grouping, parcel);
	else if (grouping->phase == FROZEN)
		absorb_known(grouping, parcel);
	else if (straggles(grouping, parcel))
		route_stragglers(grouping, parcel);
	else
		absorb(grouping, parcel);
	receive(grouping, false);
	if (grouping->phase == FROZEN)
		review_frozen_table(grouping);
	else if (grouping->phase != ROUTING && !grouping->groups->is_single)
		review_table(grouping);
}

/* Moves the groups that belong to another process to the front, and returns how many they are. */
static int
select_foreign(FlakeGrouping *grouping, FlakeRows rows)
{
	int processes = flake_processes(grouping->stage);
	int self = flake_own_process(grouping->stage);
	int count = 0;

	for (int row = 0; row < rows.count; row++)
	{
		grouping->batch[count] = rows.groups[row];
		count += flake_hash_owner(flake_group_hash(rows.groups[row]), processes) != self;
	}
	return count;
}

/* Skips those that nobody else can have. */
static FlakeRows
next_to_exchange(FlakeGrouping *grouping, const FlakeSharing *sharing)
{
	int64 key;

	if (sharing == NULL)
		return next_in_table(grouping);
	if (!flake_sharing_next_key(sharing, &key))
		return (FlakeRows){0};
	flake_group_table_seek(grouping->groups->table, &grouping->cursor, key, grouping->outgoing);
	return next_in_table(grouping);
}

/* "sharing" is NULL unless all processes had their keys in ascending order. */
static void
exchange_groups(FlakeGrouping *grouping, FlakeSharing *sharing)
{
	FlakeRows rows;

	while ((rows = next_to_exchange(grouping, sharing)).count > 0)
	{
		rows.count =
			sharing ? flake_sharing_select(sharing, grouping->groups->table, rows, grouping->batch)
					: select_foreign(grouping, rows);
		if (rows.count > 0 && grouping->phase != ROUTING)
			route_groups(grouping, rows);
		for (int row = 0; row < rows.count; row++)
			flake_group_set_flag(rows.groups[row], FLAKE_GROUP_IS_GONE);
		receive(grouping, false);
	}
	flake_partitions_finish_sending(grouping->partitions);
	receive(grouping, true);
}

/* Returns whether the table's groups are sure to have nothing in the partitions. */
static bool
exchange(FlakeGrouping *grouping)
{
	const FlakeGroupTable *table = grouping->groups->table;
	FlakeSharing *sharing = NULL;

	/* This depends only on the plan, so all processes agree. */
	if (flake_group_table_may_ascend(table) && grouping->groups->plan->combines)
		sharing = flake_sharing_exchange(
			grouping->stage, grouping->phase == GROWING ? flake_group_table_ascent(table) : NULL,
			&grouping->stragglers);
	grouping->merges |= sharing == NULL && grouping->phase == GROWING &&
						!flake_partitions_have_rows(grouping->partitions);
	exchange_groups(grouping, sharing);
	flake_sharing_end(sharing, &grouping->stragglers);
	return sharing != NULL;
}

void
flake_grouping_finish(FlakeGrouping *grouping)
{
	bool is_apart = grouping->stage->team != NULL ? exchange(grouping) : grouping->phase == FROZEN;

	if (!is_apart && flake_partitions_have_rows(grouping->partitions))
		route_table(grouping);
	grouping->cursor = (FlakeGroupCursor){0};
	grouping->is_final = true;
	grouping->merges = false;
}

/* States that grow with their rows cannot be held back by freezing the table. */
static bool
must_split(const FlakeGrouping *grouping, FlakePartitionSize size)
{
	return grouping->groups->states_grow && !size.resisted && size.rows > FEWEST_GROUPS &&
		   size.bytes * STATE_BYTES_PER_ROW_BYTE > memory_limit(grouping);
}

static bool
aggregate_next_partition(FlakeGrouping *grouping)
{
	FlakeParcel parcel = {.arena = grouping->incoming};
	FlakePartitionSize size;

	if (!flake_partitions_take(grouping->partitions, &size))
		return false;
	empty_table(grouping, true);
	grouping->phase = must_split(grouping, size) ? ROUTING : GROWING;
	while (flake_partitions_read(grouping->partitions, &parcel))
	{
		CHECK_FOR_INTERRUPTS();
		flake_grouping_add(grouping, parcel);
	}
	return true;
}

FlakeRows
flake_grouping_next(FlakeGrouping *grouping)
{
	FlakeRows rows;

	do
		rows = next_in_table(grouping);
	while (rows.count == 0 && aggregate_next_partition(grouping));
	if (rows.count == 0)
		empty_table(grouping, false);
	return rows;
}

void
flake_grouping_end(FlakeGrouping *grouping)
{
	flake_partitions_end(grouping->partitions);
}
