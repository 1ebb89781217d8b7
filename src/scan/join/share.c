/*
 * The build side among processes. Each holds the rows that it reads until all know how many there
 * are, and then they either broadcast them or partition both sides.
 *
 * One that cannot hold its rows knows that they will be partitioned, and starts to send them. The
 * others follow when they hear from it. It must not wait for them instead, since they may be
 * waiting for it in a stage below.
 *
 * When partitioned, the rows of hot keys are copied to all, so that their probe rows can go
 * anywhere.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "src/scan/join/hot_keys.h"
#include "src/scan/join/share.h"
#include "src/scan/memory/parts.h"
#include "src/scan/operator/wire.h"
#include "src/scan/parallel/channel.h"
#include "src/scan/parallel/exchange.h"
#include "src/scan/prune/sieve.h"

/* Relative costs for each row. */
#define INDEX_COST 6.0
#define ROUTE_COST 4.0
#define COLUMN_COST 2.5

/* Beyond this, nearly every row that is indexed or fetched misses the CPU's caches. */
#define LARGE_TABLE_ROWS 2000000
#define LARGE_INDEX_COST 30.0

/* Up to this many rows, keeping the probe side evenly spread is worth more than any saving. */
#define ALWAYS_BROADCAST_ROWS 4096

#define MARKS_PER_MESSAGE 65536

typedef enum Vote
{
	VOTE_ROWS,
	VOTE_MEMORY,
	VOTE_ALLOWANCE,
	VOTE_HAS_SENT,
	VOTE_COUNT
} Vote;

typedef struct Share
{
	FlakeJoinPasses *passes;
	FlakeStage *stage;
	const FlakeJoinPlan *plan;
	int column_count;
	FlakeArena *arena;
	FlakeArena *message_arena;
	FlakeChannel *channel; /* NULL if this process reads all that it needs */
	FlakeJoinTable *held;  /* NULL once rows are sent as they come */
	FlakeHotKeys *hot;	   /* NULL if none are looked for */
	uint64 rows;		   /* that this process has read */
} Share;

/* A message is copied several times on its way, so it pays to make it small. */
static void
send_rows(Share *share, int recipient, const FlakeVector *columns, int count)
{
	for (int first = 0; first < count;)
	{
		FlakeString message;

		first = flake_wire_pack_compact(columns, share->column_count, first, count, share->arena,
										&message);
		flake_channel_send(share->channel, recipient, message);
	}
}

/* NULL if there is none. */
static const FlakeVector *
receive_rows(Share *share, int sender, bool wait, int *count)
{
	FlakeVector *columns;
	FlakeString message;

	if (!flake_channel_receive(share->channel, sender, wait, &message))
		return NULL;
	flake_arena_reset(share->message_arena);
	columns = flake_arena_array(share->message_arena, FlakeVector, share->column_count);
	*count = flake_wire_unpack(message, columns, share->column_count, share->message_arena);
	return columns;
}

/* Returns whether there were any. */
static bool
take_routed_rows(Share *share, bool wait)
{
	const FlakeVector *columns;
	bool found = false;
	int count;

	for (; (columns = receive_rows(share, FLAKE_ANY_PROCESS, wait, &count)) != NULL; found = true)
		flake_passes_add_build(share->passes, columns, count);
	return found;
}

static void
deliver(Share *share, int recipient, const FlakeVector *columns, int count)
{
	bool is_own = recipient == flake_own_process(share->stage);

	if (!is_own)
		send_rows(share, recipient, columns, count);
	if (is_own || recipient == FLAKE_ANY_PROCESS)
		flake_passes_add_build(share->passes, columns, count);
}

static void
deliver_to_owners(Share *share, const FlakeVector *columns, int count)
{
	int processes = flake_processes(share->stage);
	uint64 *owners = flake_join_hash(share->passes->keys, FLAKE_BUILD, columns,
									 share->plan->strict_keys, count, share->arena);
	FlakeBuckets buckets;

	for (int row = 0; row < count; row++)
		owners[row] = flake_hash_owner(owners[row], processes);
	buckets = flake_sort_into_buckets(owners, count, processes, share->arena);
	for (int owner = 0; owner < processes; owner++)
	{
		const FlakePosition *positions = buckets.positions + buckets.starts[owner];
		int owned = buckets.starts[owner + 1] - buckets.starts[owner];

		if (owned > 0)
			deliver(
				share, owner,
				flake_vectors_gather(columns, share->column_count, positions, owned, share->arena),
				owned);
	}
}

/* To where the probe rows will be that could match them. */
static void
route(Share *share, const FlakeVector *columns, int count)
{
	if (share->plan->exchanges && share->plan->strict_keys > 0)
		deliver_to_owners(share, columns, count);
	else if (share->plan->exchanges || share->plan->base.ordered)
		deliver(share, 0, columns, count);
	else
		deliver(share, FLAKE_ANY_PROCESS, columns, count);
	take_routed_rows(share, false);
}

static void
route_held_rows(Share *share)
{
	FlakeJoinTable *held = share->held;
	const FlakeVector *columns;
	int count;

	for (uint32 first = 0; first < flake_join_table_count(held); first += count)
	{
		flake_arena_reset(share->arena);
		count = flake_join_table_read(held, first, &columns, share->arena);
		route(share, columns, count);
	}
	flake_join_table_free(held);
	share->held = NULL;
	share->passes->other_memory = 0;
}

/* Half of the memory is left for the rows that routing them would bring. */
static void
hold(Share *share, const FlakeVector *columns, int count)
{
	FlakeJoinTable *held = share->held;

	flake_join_table_append(held, columns, count);
	share->passes->other_memory = flake_row_store_memory(held->rows);
	flake_passes_account(share->passes);
	if (flake_join_table_memory(held) > flake_account_allowance(&share->stage->account) / 2 ||
		flake_join_table_count(held) >= FLAKE_MOST_STORED_ROWS || take_routed_rows(share, false))
		route_held_rows(share);
}

/* The rows without a NULL in a strict key; NULL if there are none. */
static FlakeBatch *
rows_that_can_match(Share *share, FlakeStage *build, FlakeBatch *batch)
{
	int key_count = share->plan->strict_keys;
	const bool *nulls = flake_any_null(flake_stage_targets(build, batch, 0, key_count), key_count,
									   batch->count, share->arena);
	const FlakePosition *positions;
	int count;

	if (nulls == NULL)
		return batch;
	count = flake_rows_flagged(nulls, false, batch->count, &positions, share->arena);
	return count > 0 ? flake_batch_narrow(batch, positions, count) : NULL;
}

static void
take_batch(Share *share, FlakeStage *build, FlakeBatch *batch, FlakeKeySieve *sieve)
{
	FlakeBatch *matchable = rows_that_can_match(share, build, batch);
	FlakeParts parts;

	if (sieve != NULL && matchable != NULL)
		flake_key_sieve_add(sieve,
							flake_stage_targets(build, matchable, 0, share->plan->strict_keys),
							matchable->count, share->arena);
	if (!flake_join_keeps_unmatched(share->plan->type, FLAKE_BUILD))
		batch = matchable;
	if (batch == NULL)
		return;
	parts = (FlakeParts){flake_stage_targets(build, batch, 0, share->column_count),
						 share->column_count, batch->count, batch->arena};
	share->rows += batch->count;
	while (flake_parts_next(&parts))
	{
		flake_arena_reset(share->arena);
		if (share->hot != NULL)
			flake_hot_keys_sample(share->hot, parts.columns, parts.count, share->arena);
		if (share->channel == NULL)
			flake_passes_add_build(share->passes, parts.columns, parts.count);
		else if (share->held == NULL)
			route(share, parts.columns, parts.count);
		else
			hold(share, parts.columns, parts.count);
	}
}

static void
read_input(Share *share)
{
	FlakeStage *build = flake_stage_input(share->stage, FLAKE_BUILD);
	FlakeKeySieve *sieve = NULL;
	FlakeBatch *batch;

	if (share->plan->sieve != 0)
		sieve = flake_key_sieve_begin(share->stage, share->plan->sieve, build->target_types);
	flake_stage_open(build, false);
	while ((batch = flake_stage_next(build)) != NULL)
	{
		flake_arena_reset(share->arena);
		take_batch(share, build, batch, sieve);
	}
	flake_stage_close(build);
	if (share->channel != NULL)
	{
		flake_channel_finish(share->channel);
		take_routed_rows(share, true);
	}
	if (sieve != NULL)
		flake_key_sieve_publish(sieve, share->channel == NULL);
}

/* Those that the sieve lets through are about those that match, which the join's estimate tells. */
static double
probe_rows(const FlakeJoinPlan *plan, double build_rows)
{
	double rows = flake_plan_input(&plan->base, FLAKE_PROBE)->rows;
	double misjudged = build_rows / Max(flake_plan_input(&plan->base, FLAKE_BUILD)->rows, 1);

	if (plan->sieve == 0 || flake_join_filters(plan->type, FLAKE_BUILD))
		return rows;
	return Min(rows, Max(plan->base.rows * misjudged, build_rows));
}

/* Every process comes to the same answer, here and in the next. */
static bool
can_broadcast(const Share *share, const uint64 *votes)
{
	return share->held != NULL && votes[VOTE_HAS_SENT] == 0 &&
		   votes[VOTE_ROWS] <= FLAKE_MOST_STORED_ROWS &&
		   votes[VOTE_MEMORY] <= votes[VOTE_ALLOWANCE] / flake_processes(share->stage);
}

static bool
prefers_broadcast(const Share *share, const uint64 *votes)
{
	int processes = flake_processes(share->stage);
	double rows = (double) votes[VOTE_ROWS];
	double index_cost = rows > LARGE_TABLE_ROWS ? LARGE_INDEX_COST : INDEX_COST;
	double build_cost = COLUMN_COST * share->column_count;
	double probe_cost = COLUMN_COST * share->plan->probe_columns;

	if (rows <= ALWAYS_BROADCAST_ROWS || share->plan->strict_keys == 0)
		return true;
	return rows * (processes - 1) * (index_cost + build_cost) <=
		   rows * (ROUTE_COST + 2 * build_cost) +
			   probe_rows(share->plan, rows) * (ROUTE_COST + 2 * probe_cost);
}

static uint32
take_broadcast_rows(Share *share, int sender, bool wait)
{
	const FlakeVector *columns;
	uint32 rows = 0;
	int count;

	for (; (columns = receive_rows(share, sender, wait, &count)) != NULL; rows += count)
		flake_join_table_append(share->held, columns, count);
	return rows;
}

/* The held table becomes the pass's. Only marks need to know where each of its rows came from. */
static const uint32 *
broadcast(Share *share)
{
	int processes = flake_processes(share->stage);
	int own = flake_own_process(share->stage);
	int next = (own + 1) % processes;
	bool marks = flake_join_marks(share->plan->type);
	uint32 *origins = palloc0(sizeof(uint32) * processes);
	const FlakeVector *columns;
	int count;

	origins[own] = flake_join_table_count(share->held);
	for (uint32 first = 0; first < origins[own]; first += count)
	{
		flake_arena_reset(share->arena);
		count = flake_join_table_read(share->held, first, &columns, share->arena);
		count = (int) Min((uint32) count, origins[own] - first);
		send_rows(share, FLAKE_ANY_PROCESS, columns, count);
		origins[next] += take_broadcast_rows(share, marks ? next : FLAKE_ANY_PROCESS, false);
	}
	flake_channel_finish(share->channel);
	for (int sender = next; sender != own; sender = (sender + 1) % processes)
		origins[sender] += take_broadcast_rows(share, marks ? sender : FLAKE_ANY_PROCESS, true);

	flake_join_table_free(share->passes->table);
	share->passes->table = share->held;
	share->passes->other_memory = 0;
	return marks ? origins : NULL;
}

static void
count_once(const Share *share, FlakeJoinCounter counter, uint64 amount)
{
	if (flake_own_process(share->stage) == 0)
		share->stage->counters.own[counter] += amount;
}

/* Returns how many rows of the table have a hot key. With "sends", the others get them too. */
static uint64
visit_hot_rows(Share *share, bool sends)
{
	const FlakeJoinTable *table = share->passes->table;
	uint64 total = 0;
	int count;

	for (uint32 first = 0; first < flake_join_table_count(table); first += count)
	{
		const FlakeVector *columns;
		const FlakePosition *positions;
		const uint64 *hashes;
		int hot;

		flake_arena_reset(share->arena);
		count = flake_join_table_read(table, first, &columns, share->arena);
		hashes = flake_join_hash(share->passes->keys, FLAKE_BUILD, columns,
								 share->plan->strict_keys, count, share->arena);
		hot = flake_rows_flagged(flake_hot_keys_test(share->hot, hashes, count, share->arena), true,
								 count, &positions, share->arena);
		if (sends && hot > 0)
			send_rows(
				share, FLAKE_ANY_PROCESS,
				flake_vectors_gather(columns, share->column_count, positions, hot, share->arena),
				hot);
		total += hot;
	}
	return total;
}

/* No process has spilled, and each has room for the others' hot rows. */
static bool
hot_rows_fit(Share *share)
{
	const FlakeJoinTable *table = share->passes->table;
	Size memory = flake_join_table_memory(table);
	uint64 own_bytes =
		memory / Max(flake_join_table_count(table), 1) * visit_hot_rows(share, false);
	uint64 all_bytes = own_bytes;
	uint64 refusals;

	flake_all_sum(share->stage, &all_bytes, 1);
	refusals = share->passes->has_spilled ||
			   memory + all_bytes - own_bytes > flake_account_allowance(&share->stage->account);
	flake_all_sum(share->stage, &refusals, 1);
	return refusals == 0;
}

/* Rows are taken only after all are sent, since they may make the table spill. */
static void
replicate_hot_rows(Share *share)
{
	share->channel = flake_channel_create(share->stage);
	share->stage->counters.own[FLAKE_JOIN_HOT_ROWS] += visit_hot_rows(share, true);
	flake_channel_finish(share->channel);
	take_routed_rows(share, true);
	flake_exchange_spread(flake_stage_input(share->stage, FLAKE_PROBE), flake_hot_keys_test,
						  share->hot);
}

static FlakeBuildOutcome
distribute(Share *share)
{
	uint64 votes[VOTE_COUNT] = {[VOTE_ROWS] = share->rows,
								[VOTE_MEMORY] =
									share->held ? flake_join_table_memory(share->held) : 0,
								[VOTE_ALLOWANCE] = flake_account_allowance(&share->stage->account),
								[VOTE_HAS_SENT] = share->held == NULL};
	FlakeBuildOutcome outcome = {0};
	bool marks = flake_join_marks(share->plan->type);
	bool broadcasts;
	bool is_skewed;

	flake_all_sum(share->stage, votes, VOTE_COUNT);
	count_once(share, FLAKE_JOIN_BUILD_ROWS, votes[VOTE_ROWS]);
	outcome.is_empty = votes[VOTE_ROWS] == 0;
	if (!share->plan->exchanges)
	{
		count_once(share, FLAKE_JOIN_BROADCASTS, !share->plan->base.ordered);
		return outcome;
	}
	if (outcome.is_empty && !flake_join_keeps_unmatched(share->plan->type, FLAKE_PROBE))
		return outcome;
	share->channel = flake_channel_create(share->stage);
	broadcasts = can_broadcast(share, votes) && prefers_broadcast(share, votes);
	is_skewed = !broadcasts && share->hot != NULL && flake_hot_keys_agree(share->hot, share->arena);

	/* Marks are pooled only for a whole table. */
	if (broadcasts || (is_skewed && marks && can_broadcast(share, votes)))
	{
		count_once(share, FLAKE_JOIN_BROADCASTS, 1);
		outcome.origins = broadcast(share);
		flake_exchange_skip(flake_stage_input(share->stage, FLAKE_PROBE));
		return outcome;
	}
	count_once(share, FLAKE_JOIN_PARTITIONINGS, 1);
	if (share->held != NULL)
		route_held_rows(share);
	flake_channel_finish(share->channel);
	take_routed_rows(share, true);
	if (is_skewed && !marks && hot_rows_fit(share))
		replicate_hot_rows(share);
	return outcome;
}

/* A sieve may let more rows pass in one process than in another. */
static bool
is_same_everywhere(const FlakePlan *replicated)
{
	ListCell *cell;

	check_stack_depth();
	foreach(cell, replicated->inputs)
		if (!is_same_everywhere(lfirst(cell)))
			return false;
	return replicated->sieves == NIL;
}

FlakeBuildOutcome
flake_join_read_build(FlakeJoinPasses *passes)
{
	FlakeStage *stage = passes->stage;
	FlakeStage *build = flake_stage_input(stage, FLAKE_BUILD);
	Share share = {.passes = passes,
				   .stage = stage,
				   .plan = (const FlakeJoinPlan *) stage->plan,
				   .column_count = build->target_count,
				   .arena = flake_arena_create(CurrentMemoryContext),
				   .message_arena = flake_arena_create(CurrentMemoryContext)};
	FlakeBuildOutcome outcome = {0};

	if (stage->team != NULL && !build->plan->replicated)
		share.channel = flake_channel_create(stage);
	if (share.channel != NULL && share.plan->exchanges)
	{
		share.held = flake_join_table_create(stage, passes->keys, CurrentMemoryContext);
		share.hot = flake_hot_keys_create(stage, passes->keys);
	}
	read_input(&share);
	if (share.channel != NULL)
		outcome = distribute(&share);
	else
	{
		outcome.is_empty =
			share.rows == 0 && (stage->team == NULL || is_same_everywhere(build->plan));
		count_once(&share, FLAKE_JOIN_BUILD_ROWS, share.rows);
		count_once(&share, FLAKE_JOIN_REPLICATIONS, stage->team != NULL);
	}
	flake_arena_free(share.arena);
	flake_arena_free(share.message_arena);
	return outcome;
}

static void
send_marks(FlakeChannel *channel, int recipient, const bool *marks, uint32 count)
{
	for (uint32 first = 0; first < count; first += MARKS_PER_MESSAGE)
		flake_channel_send(
			channel, recipient,
			(FlakeString){(const char *) marks + first, Min(count - first, MARKS_PER_MESSAGE)});
}

static void
receive_marks(FlakeChannel *channel, int sender, bool *restrict marks)
{
	FlakeString message;

	for (; flake_channel_receive(channel, sender, true, &message); marks += message.length)
		for (uint32 row = 0; row < message.length; row++)
			marks[row] |= ((const bool *) message.data)[row];
}

uint32
flake_join_pool_marks(FlakeJoinTable *table, const uint32 *origins)
{
	FlakeChannel *channel = flake_channel_create(table->stage);
	int processes = flake_processes(table->stage);
	int own = flake_own_process(table->stage);
	uint32 first = origins[own];

	for (int other = (own + 1) % processes; other != own; other = (other + 1) % processes)
	{
		send_marks(channel, other, table->marks + first, origins[other]);
		first += origins[other];
	}
	flake_channel_finish(channel);
	for (int other = (own + 1) % processes; other != own; other = (other + 1) % processes)
		receive_marks(channel, other, table->marks);
	return origins[own];
}
