/*
 * Each process aggregates its rows in a table of its own for as long as that pays and fits. What it
 * does not aggregate is routed by hash: to the process that owns it, and there to a partition.
 * Partitions are then aggregated one at a time, in a table that is small again.
 *
 * A process sees each group's partial states before its rows, and each of them in order.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "src/base/settings.h"
#include "src/scan/aggregate/grouping.h"
#include "src/scan/aggregate/partitions.h"
#include "src/scan/operator/wire.h"
#include "src/scan/parallel/channel.h"

/* A table of this many groups is still in the CPU's cache. */
#define CACHED_GROUPS 32768

/* A larger one must promise this many rows for each group, and a refilled one deliver that many. */
#define ROWS_PER_GROUP_TO_GROW 3
#define ROWS_PER_GROUP_TO_REFILL 2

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

struct FlakeGrouping
{
	FlakeStage *stage;
	FlakeGroups *groups;
	FlakePartitions *partitions;
	FlakeChannel *channels[FLAKE_FORMS]; /* NULL without a team, and after the exchange */
	Phase phase;
	bool is_final; /* the table has all the rows of its groups */
	bool merges;   /* the table takes what other processes send */
	Size reported_bytes;
	double expected_rows;

	/* Rows given to the table since it was empty, and the same when its growth was last judged. */
	uint64 rows;
	uint64 judged_rows;
	uint64 judged_groups;
	uint64 judged_repeats;

	FlakeGroupCursor cursor;
	FlakeGroup *batch;
	FlakeArena *outgoing;
	FlakeArena *incoming;
};

static void absorb(FlakeGrouping *grouping, FlakeParcel parcel);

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
			   allowance / list_length(grouping->groups->plan->set_keys));
}

static void
report_memory(FlakeGrouping *grouping)
{
	FlakeAccount *account = &grouping->stage->account;
	Size bytes =
		flake_groups_memory(grouping->groups) + flake_partitions_memory(grouping->partitions);

	flake_account_set(account, account->used - grouping->reported_bytes + bytes);
	grouping->reported_bytes = bytes;
}

/* A part is left for the buffers of the partitions that come next. */
static bool
is_full(const FlakeGrouping *grouping)
{
	Size limit = memory_limit(grouping);

	return grouping->reported_bytes > limit - limit / 8 && group_count(grouping) >= FEWEST_GROUPS &&
		   flake_groups_memory(grouping->groups) > limit / 4;
}

/* They get most of what is free now. The rest is for the table that will aggregate them. */
static void
open_partitions(FlakeGrouping *grouping)
{
	Size limit = memory_limit(grouping);

	if (!flake_partitions_are_open(grouping->partitions))
		flake_partitions_open(
			grouping->partitions, Max(grouping->expected_rows, 8.0 * (double) grouping->rows),
			Max((limit - Min(grouping->reported_bytes, limit)) / 4 * 3, limit / 8));
}

static void
put_in_partitions(FlakeGrouping *grouping, FlakeParcel parcel, const uint64 *hashes,
				  const FlakePosition *positions, int count)
{
	open_partitions(grouping);
	flake_partitions_add(grouping->partitions, parcel, hashes, positions, count);
	grouping->stage->counters.own[FLAKE_ROWS_PARTITIONED] += count;
}

static const uint64 *
hash_parcel(FlakeGrouping *grouping, FlakeParcel parcel)
{
	return flake_group_table_hash(grouping->groups->table, parcel.columns, parcel.count,
								  parcel.arena);
}

static void
send_parcel(FlakeGrouping *grouping, int recipient, FlakeParcel parcel)
{
	flake_channel_send_rows(grouping->channels[parcel.form], recipient, parcel.columns,
							grouping->groups->layouts[parcel.form].column_count, parcel.count,
							parcel.arena);
	grouping->stage->counters.own[FLAKE_ROWS_SENT] += parcel.count;
}

static FlakeSplit
split_by_owner(const FlakeGrouping *grouping, const uint64 *hashes, int count, FlakeArena *arena)
{
	int processes = flake_processes(grouping->stage);
	uint16 *owners = flake_arena_array(arena, uint16, count);

	for (int row = 0; row < count; row++)
		owners[row] = (uint16) flake_hash_owner(hashes[row], processes);
	return flake_split_rows(owners, processes, count, arena);
}

static void
route(FlakeGrouping *grouping, FlakeParcel parcel, const uint64 *hashes)
{
	FlakeSplit split;

	if (grouping->channels[parcel.form] == NULL)
	{
		put_in_partitions(grouping, parcel, hashes, NULL, parcel.count);
		return;
	}
	split = split_by_owner(grouping, hashes, parcel.count, parcel.arena);
	for (int owner = 0; owner < flake_processes(grouping->stage); owner++)
	{
		const FlakePosition *positions = split.positions + split.starts[owner];
		int count = split.starts[owner + 1] - split.starts[owner];

		if (count > 0 && owner == flake_own_process(grouping->stage))
			put_in_partitions(grouping, parcel, hashes, positions, count);
		else if (count > 0)
			send_parcel(grouping, owner,
						flake_parcel_narrow(grouping->groups->layouts, parcel, positions, count));
	}
}

static void
receive(FlakeGrouping *grouping, bool wait)
{
	for (int form = 0; form < FLAKE_FORMS && grouping->channels[form] != NULL; form++)
	{
		int column_count = grouping->groups->layouts[form].column_count;
		FlakeArena *arena = grouping->incoming;
		FlakeString message;

		while (flake_channel_receive(grouping->channels[form], FLAKE_ANY_PROCESS, wait, &message))
		{
			FlakeParcel parcel = {.form = form, .arena = arena};
			FlakeVector *columns;

			flake_arena_reset(arena);
			parcel.columns = columns = flake_arena_array(arena, FlakeVector, column_count);
			parcel.count = flake_wire_unpack(message, columns, column_count, arena);
			if (grouping->merges)
				absorb(grouping, parcel);
			else
				put_in_partitions(grouping, parcel, hash_parcel(grouping, parcel), NULL,
								  parcel.count);
			report_memory(grouping);
			grouping->merges &= grouping->groups->is_single || !is_full(grouping);
		}
	}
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

static const uint64 *
group_hashes(FlakeRows rows)
{
	uint64 *hashes = flake_arena_array(rows.arena, uint64, rows.count);

	for (int row = 0; row < rows.count; row++)
		hashes[row] = flake_group_hash(rows.groups[row]);
	return hashes;
}

static void
empty_table(FlakeGrouping *grouping, bool keeps_memory)
{
	flake_groups_clear(grouping->groups, keeps_memory && flake_groups_memory(grouping->groups) <=
															 memory_limit(grouping) / 4);
	grouping->cursor = (FlakeGroupCursor){0};
	grouping->rows = 0;
	report_memory(grouping);
}

static void
route_table(FlakeGrouping *grouping)
{
	FlakeRows rows;

	grouping->cursor = (FlakeGroupCursor){0};
	while ((rows = next_in_table(grouping)).count > 0)
	{
		route(grouping, flake_groups_export(grouping->groups, rows), group_hashes(rows));
		receive(grouping, false);
	}
	report_memory(grouping);
	empty_table(grouping, group_count(grouping) < 2 * CACHED_GROUPS);
}

/*
 * If a share h of the latest keys was known, and keys come at random, the table has that share of
 * all groups. Runs of a key say nothing of this, and a small table serves them as well.
 */
static bool
growth_pays(FlakeGrouping *grouping)
{
	uint64 groups = group_count(grouping);
	uint64 repeats = flake_group_cache_repeats(grouping->groups->cache);
	double keys =
		(double) (grouping->rows - grouping->judged_rows - (repeats - grouping->judged_repeats));
	double known = keys - (double) (groups - grouping->judged_groups);
	double all_keys = Max(grouping->expected_rows, (double) grouping->rows) - (double) repeats;

	if (groups < Max(2 * grouping->judged_groups, CACHED_GROUPS))
		return true;
	grouping->judged_rows = grouping->rows;
	grouping->judged_groups = groups;
	grouping->judged_repeats = repeats;
	return groups < 2 * CACHED_GROUPS ||
		   all_keys * known >= ROWS_PER_GROUP_TO_GROW * (double) groups * keys;
}

static void
review_table(FlakeGrouping *grouping)
{
	bool repeats = grouping->rows >= ROWS_PER_GROUP_TO_REFILL * group_count(grouping);

	if (grouping->groups->is_single || grouping->phase == FROZEN || grouping->phase == ROUTING)
		return;
	if (!is_full(grouping) &&
		(grouping->phase == REFILLING ? group_count(grouping) < CACHED_GROUPS
									  : grouping->is_final || growth_pays(grouping)))
		return;
	if (grouping->is_final || !flake_grouping_may_combine(grouping))
		grouping->phase = FROZEN;
	else
	{
		grouping->phase = repeats ? REFILLING : ROUTING;
		route_table(grouping);
	}
}

static void
absorb_known(FlakeGrouping *grouping, FlakeParcel parcel)
{
	FlakeGroups *groups = grouping->groups;
	FlakeGroup *found = flake_arena_array(parcel.arena, FlakeGroup, parcel.count);
	const uint64 *hashes =
		flake_group_table_look_up(groups->table, parcel.columns, parcel.count, found, parcel.arena);
	FlakePosition *hits = flake_positions_alloc(parcel.arena, parcel.count);
	FlakePosition *misses = flake_positions_alloc(parcel.arena, parcel.count);
	int hit_count = 0;

	for (int row = 0; row < parcel.count; row++)
	{
		hits[hit_count] = misses[row - hit_count] = (FlakePosition) row;
		found[hit_count] = found[row];
		hit_count += found[row] != NULL;
	}
	if (hit_count > 0)
		flake_groups_update(groups, (FlakeRows){found, hit_count, parcel.arena},
							flake_parcel_narrow(groups->layouts, parcel, hits, hit_count));
	put_in_partitions(grouping, parcel, hashes, misses, parcel.count - hit_count);
}

static void
absorb(FlakeGrouping *grouping, FlakeParcel parcel)
{
	flake_groups_update(grouping->groups, flake_groups_find(grouping->groups, parcel), parcel);
	grouping->rows += parcel.count;
}

FlakeGrouping *
flake_grouping_create(FlakeStage *stage, FlakeGroups *groups)
{
	FlakeGrouping *grouping = palloc(sizeof(FlakeGrouping));
	bool is_leader = flake_own_process(stage) == 0;

	*grouping = (FlakeGrouping){
		.stage = stage,
		.groups = groups,
		.partitions = flake_partitions_create(&stage->account, groups->layouts),
		.phase = groups->plan->combines || (groups->is_single && is_leader) ? GROWING : ROUTING,
		.merges = groups->is_single,
		.expected_rows = flake_plan_input(stage->plan, 0)->rows / flake_processes(stage),
		.batch = palloc(sizeof(FlakeGroup) * FLAKE_BATCH_ROWS),
		.outgoing = flake_arena_create(CurrentMemoryContext),
		.incoming = flake_arena_create(CurrentMemoryContext)};
	for (int form = 0; form < FLAKE_FORMS && stage->team != NULL; form++)
		grouping->channels[form] = flake_channel_create(stage);
	return grouping;
}

void
flake_grouping_add(FlakeGrouping *grouping, FlakeParcel parcel)
{
	if (grouping->phase == FROZEN)
		absorb_known(grouping, parcel);
	else if (grouping->phase != ROUTING)
		absorb(grouping, parcel);
	else if (grouping->groups->is_single)
		send_parcel(grouping, 0, parcel);
	else
		route(grouping, parcel, hash_parcel(grouping, parcel));
	receive(grouping, false);
	report_memory(grouping);
	review_table(grouping);
}

static void
give_away(FlakeGrouping *grouping, int owner, FlakeRows rows)
{
	if (grouping->phase != ROUTING)
		send_parcel(grouping, owner, flake_groups_export(grouping->groups, rows));
	for (int row = 0; row < rows.count; row++)
		flake_group_set_flag(rows.groups[row], FLAKE_GROUP_IS_GONE);
}

/* The single group belongs to the leader, since its hash is 0. */
static void
give_foreign_groups(FlakeGrouping *grouping)
{
	FlakeRows rows;

	while ((rows = next_in_table(grouping)).count > 0)
	{
		FlakeSplit split = split_by_owner(grouping, group_hashes(rows), rows.count, rows.arena);

		for (int owner = 0; owner < flake_processes(grouping->stage); owner++)
		{
			int count = split.starts[owner + 1] - split.starts[owner];

			if (count > 0 && owner != flake_own_process(grouping->stage))
				give_away(grouping, owner,
						  flake_rows_narrow(rows, split.positions + split.starts[owner], count));
		}
		receive(grouping, false);
	}
}

static void
exchange(FlakeGrouping *grouping)
{
	grouping->merges |=
		!flake_partitions_are_open(grouping->partitions) && grouping->phase == GROWING;
	give_foreign_groups(grouping);
	for (int form = 0; form < FLAKE_FORMS; form++)
		flake_channel_finish(grouping->channels[form]);
	receive(grouping, true);
	memset(grouping->channels, 0, sizeof(grouping->channels));
}

void
flake_grouping_finish(FlakeGrouping *grouping)
{
	if (grouping->stage->team != NULL)
		exchange(grouping);
	if (flake_partitions_are_open(grouping->partitions) && grouping->phase != FROZEN)
		route_table(grouping);
	grouping->cursor = (FlakeGroupCursor){0};
	grouping->is_final = true;
}

/* States that grow with their rows cannot be held back by freezing the table. */
static bool
must_split(const FlakeGrouping *grouping, FlakePartitionSize size)
{
	return !grouping->groups->plan->combines && !size.resisted && size.rows > FEWEST_GROUPS &&
		   size.bytes * STATE_BYTES_PER_ROW_BYTE > (double) memory_limit(grouping);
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
	grouping->expected_rows = (double) size.rows;
	while (flake_partitions_read(grouping->partitions, &parcel))
	{
		CHECK_FOR_INTERRUPTS();
		flake_arena_reset(parcel.arena);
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
