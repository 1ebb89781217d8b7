/*
 * The groups of an aggregation with their states.
 *
 * A message has a column for each key, one with the bytes of the states, and one for each
 * accumulator that exports more.
 */
#include "postgres.h"

#include "executor/executor.h"
#include "miscadmin.h"
#include "utils/memutils.h"

#include "src/scan/aggregate/group_cache.h"
#include "src/scan/aggregate/groups.h"
#include "src/scan/aggregate/spill.h"
#include "src/scan/kernel/kernel.h"
#include "src/scan/operator/wire.h"

/* Splitting further is futile: the hash's bits are used up, or a few huge groups are the cause. */
#define DEEPEST_SPILL_LEVEL 4

/* Groups are sorted into this many at a time for each recipient, so that messages are not tiny. */
#define GROUPS_PER_RECIPIENT 512

typedef struct Parcel
{
	int recipient;
	FlakeString message;
} Parcel;

struct FlakeGroups
{
	int key_count;
	List *accumulators;
	int states_offset;
	int state_bytes;
	int column_count;
	ExprContext *memory;
	FlakeProfile *profile;
	Size memory_limit;

	FlakeGroupTable *table;
	FlakeGroupCache *cache;
	FlakeSpill spill;
	FlakeGroup *batch; /* the one group, repeated; or the groups last put out */
	int repeated;

	FlakeGroupCursor cursor;
	bool putting_out;
	int next_foreign_partition;
	List *outbox; /* of Parcel */
	MemoryContext outbox_context;
	FlakeArena *outbox_arena;
	FlakeArena *merge_arena;
	MemoryContext scratch; /* for what accumulators leak */
};

static MemoryContext
make_context(const char *name)
{
	return AllocSetContextCreateInternal(CurrentMemoryContext, name, ALLOCSET_DEFAULT_SIZES);
}

FlakeGroups *
flake_groups_create(const FlakeGroupKey *keys, int key_count, List *accumulators,
					ExprContext *memory, FlakeProfile *profile)
{
	FlakeGroups *groups = palloc0(sizeof(FlakeGroups));
	ListCell *cell;

	groups->key_count = key_count;
	groups->accumulators = accumulators;
	groups->memory = memory;
	groups->profile = profile;
	groups->column_count = key_count + 1;
	foreach(cell, accumulators)
	{
		FlakeAccumulator *accumulator = lfirst(cell);

		accumulator->offset = groups->state_bytes;
		groups->state_bytes += (int) accumulator->methods->state_size;
		groups->column_count += accumulator->methods->export != NULL;
	}
	groups->table = flake_group_table_create(keys, key_count, groups->state_bytes);
	groups->states_offset = flake_group_states_offset(groups->table);
	foreach(cell, accumulators)
		((FlakeAccumulator *) lfirst(cell))->offset += groups->states_offset;

	groups->cache = flake_group_cache_create(groups->table, key_count);
	groups->spill.context = CurrentMemoryContext;
	groups->batch = palloc(sizeof(FlakeGroup) * FLAKE_BATCH_ROWS);
	groups->outbox_context = make_context("flake outgoing groups");
	groups->outbox_arena = flake_arena_create(CurrentMemoryContext);
	groups->merge_arena = flake_arena_create(CurrentMemoryContext);
	groups->scratch = make_context("flake aggregate scratch");
	return groups;
}

static void
empty_table(FlakeGroups *groups)
{
	ReScanExprContext(groups->memory);
	flake_group_table_reset(groups->table, groups->memory_limit);
	flake_group_cache_reset(groups->cache, groups->memory_limit);
	groups->cursor = (FlakeGroupCursor){0};
}

static void
start_states(FlakeGroups *groups, FlakeRows made)
{
	ListCell *cell;

	foreach(cell, groups->accumulators)
	{
		FlakeAccumulator *accumulator = lfirst(cell);

		if (accumulator->methods->start != NULL)
			accumulator->methods->start(accumulator, made);
	}
}

void
flake_groups_begin(FlakeGroups *groups, Size memory_limit)
{
	flake_spill_reset(&groups->spill);
	groups->memory_limit = memory_limit;
	groups->putting_out = false;
	groups->next_foreign_partition = 0;
	groups->outbox = NIL;
	empty_table(groups);
	if (groups->key_count > 0)
		return;
	flake_arena_reset(groups->merge_arena);
	start_states(
		groups, flake_group_table_find(groups->table, NULL, 1, groups->batch, groups->merge_arena));
	groups->repeated = 1;
}

void
flake_groups_set_limit(FlakeGroups *groups, Size memory_limit)
{
	if (groups->key_count > 0)
		flake_groups_begin(groups, memory_limit);
}

void
flake_groups_end(FlakeGroups *groups)
{
	flake_spill_reset(&groups->spill);
	empty_table(groups);
	flake_arena_free(groups->outbox_arena);
	flake_arena_free(groups->merge_arena);
}

static FlakeRows
find_groups(FlakeGroups *groups, const FlakeVector *keys, int count, bool use_cache,
			FlakeArena *arena)
{
	FlakeGroup *found;
	MemoryContext caller;

	MemoryContextReset(groups->scratch);
	if (groups->key_count == 0)
	{
		for (; groups->repeated < count; groups->repeated++)
			groups->batch[groups->repeated] = groups->batch[0];
		return (FlakeRows){groups->batch, count, arena};
	}
	found = flake_arena_array(arena, FlakeGroup, count);
	caller = MemoryContextSwitchTo(groups->scratch);
	start_states(groups, use_cache
							 ? flake_group_cache_find(groups->cache, keys, count, found, arena)
							 : flake_group_table_find(groups->table, keys, count, found, arena));
	MemoryContextSwitchTo(caller);
	return (FlakeRows){found, count, arena};
}

FlakeRows
flake_groups_find(FlakeGroups *groups, const FlakeVector *keys, int count, FlakeArena *arena)
{
	return find_groups(groups, keys, count, true, arena);
}

FlakeRows
flake_rows_narrow(FlakeRows rows, const FlakePosition *positions, int count)
{
	FlakeGroup *narrowed;

	if (positions == NULL || count == rows.count)
		return (FlakeRows){rows.groups, count, rows.arena};
	narrowed = flake_arena_array(rows.arena, FlakeGroup, count);
#pragma GCC unroll 4
	for (int row = 0; row < count; row++)
		narrowed[row] = rows.groups[positions[row]];
	return (FlakeRows){narrowed, count, rows.arena};
}

void
flake_groups_update(FlakeGroups *groups, FlakeAccumulator *accumulator, FlakeRows rows,
					const FlakeVector *args)
{
	const FlakeAccumulatorMethods *methods = accumulator->methods;
	MemoryContext caller;
	FlakeVector present;

	if (!methods->wants_nulls && accumulator->args != NIL && args->nulls != NULL)
	{
		FlakePosition *positions = flake_positions_alloc(rows.arena, rows.count);
		int count = flake_select_flags(args->nulls, false, rows.count, positions);

		present = *args;
		present.nulls = NULL;
		present = flake_vector_gather(&present, positions, count, rows.arena);
		args = &present;
		rows = flake_rows_narrow(rows, groups->key_count > 0 ? positions : NULL, count);
	}
	if (rows.count == 0)
		return;
	caller = MemoryContextSwitchTo(groups->scratch);
	if (groups->key_count == 0 && methods->update_one != NULL)
		methods->update_one(accumulator, rows, args);
	else
		methods->update(accumulator, rows, args);
	MemoryContextSwitchTo(caller);
}

const FlakeGroupRows *
flake_groups_split(const FlakeGroups *groups, FlakeRows rows, int most)
{
	FlakeVector addresses = {.kind = FLAKE_INT, .lanes = rows.groups};
	FlakeGroupCursor cursor = {0};
	FlakeGroupRows *split;
	FlakeGroupRows *next;
	FlakeGroup *all;
	int count;

	if (groups->key_count == 0 || flake_group_table_count(groups->table) > (uint64) most)
		return NULL;
	all = flake_arena_array(rows.arena, FlakeGroup, most);
	count = flake_group_table_next(groups->table, &cursor, all, most);
	next = split = flake_arena_array(rows.arena, FlakeGroupRows, count + 1);
	for (int index = 0; index < count; index++)
	{
		FlakePosition *positions = flake_positions_alloc(rows.arena, rows.count);
		int64 address = (int64) (uintptr_t) all[index];

		*next = (FlakeGroupRows){
			all[index], positions,
			flake_select_range(&addresses, rows.count, address, address, positions)};
		next += next->count > 0;
	}
	next->count = 0;
	return split;
}

void
flake_groups_update_split(FlakeGroups *groups, FlakeAccumulator *accumulator,
						  const FlakeGroupRows *split, const FlakeVector *args, FlakeArena *arena)
{
	MemoryContext caller = MemoryContextSwitchTo(groups->scratch);

	for (; split->count > 0; split++)
	{
		FlakeVector input = {0};

		if (accumulator->args != NIL)
			input = flake_vector_gather(args, split->positions, split->count, arena);
		accumulator->methods->update_one(accumulator,
										 (FlakeRows){&split->group, split->count, arena}, &input);
	}
	MemoryContextSwitchTo(caller);
}

FlakeVector
flake_groups_key(const FlakeGroups *groups, int key, FlakeRows rows)
{
	return flake_group_table_key(groups->table, key, rows);
}

/* Appends the messages for these groups to "parcels", and marks the groups gone. */
static List *
pack_groups(FlakeGroups *groups, FlakeRows rows, int recipient, List *parcels)
{
	FlakeVector *columns = flake_arena_array(rows.arena, FlakeVector, groups->column_count);
	FlakeString *states = flake_arena_array(rows.arena, FlakeString, rows.count);
	FlakeVector *column = columns;
	ListCell *cell;

	for (int key = 0; key < groups->key_count; key++)
		*column++ = flake_groups_key(groups, key, rows);
	for (int row = 0; row < rows.count; row++)
	{
		states[row] = (FlakeString){rows.groups[row] + groups->states_offset, groups->state_bytes};
		flake_group_set_flag(rows.groups[row], FLAKE_GROUP_IS_GONE);
	}
	*column++ = (FlakeVector){.kind = FLAKE_BYTES, .strings = states};
	foreach(cell, groups->accumulators)
	{
		FlakeAccumulator *accumulator = lfirst(cell);

		if (accumulator->methods->export != NULL)
			*column++ = accumulator->methods->export(accumulator, rows);
	}

	for (int first = 0; first < rows.count;)
	{
		Parcel *parcel = palloc(sizeof(Parcel));

		parcel->recipient = recipient;
		first = flake_wire_pack(columns, groups->column_count, first, rows.count, rows.arena,
								&parcel->message);
		parcels = lappend(parcels, parcel);
	}
	return parcels;
}

/*
 * Packs the next groups at "cursor" for one of "recipients" each, by their hash partition at the
 * spill level. Those for "self" stay. Sets "parcels" and returns false at the table's end.
 */
static bool
pack_next_groups(FlakeGroups *groups, FlakeGroupCursor *cursor, int recipients, int self,
				 FlakeArena *arena, List **parcels)
{
	int most = Max(recipients * GROUPS_PER_RECIPIENT, FLAKE_BATCH_ROWS);
	FlakeGroup *unsorted = flake_arena_array(arena, FlakeGroup, most);
	int count = flake_group_table_next(groups->table, cursor, unsorted, most);
	FlakeGroup *sorted = flake_arena_array(arena, FlakeGroup, count);
	uint8 *destinations = flake_arena_array(arena, uint8, count);
	uint8 recipient_of[FLAKE_HASH_PARTITIONS];
	int ends[FLAKE_HASH_PARTITIONS + 1] = {0};
	int first = 0;

	for (int partition = 0; partition < FLAKE_HASH_PARTITIONS; partition++)
		recipient_of[partition] = (uint8) (partition % recipients);
	for (int index = 0; index < count; index++)
	{
		uint64 hash = flake_group_hash(unsorted[index]);

		destinations[index] = recipient_of[flake_hash_partition(hash, groups->spill.level)];
		ends[destinations[index] + 1]++;
	}
	for (int recipient = 1; recipient < FLAKE_HASH_PARTITIONS; recipient++)
		ends[recipient] += ends[recipient - 1];
	for (int index = 0; index < count; index++)
		sorted[ends[destinations[index]]++] = unsorted[index];

	*parcels = NIL;
	for (int recipient = 0; first < count; recipient++)
	{
		while (first < ends[recipient])
		{
			FlakeRows rows = {sorted + first, Min(ends[recipient] - first, FLAKE_BATCH_ROWS),
							  arena};

			if (recipient != self)
				*parcels = pack_groups(groups, rows, recipient, *parcels);
			first += rows.count;
		}
	}
	return count > 0;
}

static void
spill_table(FlakeGroups *groups)
{
	MemoryContext caller = MemoryContextSwitchTo(groups->scratch);
	FlakeGroupCursor cursor = {0};
	List *parcels;
	ListCell *cell;

	while (pack_next_groups(groups, &cursor, FLAKE_HASH_PARTITIONS, -1,
							flake_arena_create(groups->scratch), &parcels))
	{
		foreach(cell, parcels)
		{
			const Parcel *parcel = lfirst(cell);

			flake_spill_write(&groups->spill, parcel->recipient, parcel->message);
			groups->profile->counters.spilled_bytes += parcel->message.length;
		}
		MemoryContextReset(groups->scratch);
	}
	MemoryContextSwitchTo(caller);
	empty_table(groups);
}

void
flake_groups_keep_limit(FlakeGroups *groups)
{
	FlakeCounters *counters = &groups->profile->counters;
	Size bytes;

	if (groups->key_count == 0)
		return;
	bytes = flake_group_table_memory(groups->table) +
			MemoryContextMemAllocated(groups->memory->ecxt_per_tuple_memory, true);
	counters->group_bytes = Max(counters->group_bytes, bytes);
	if (bytes > groups->memory_limit && flake_group_table_count(groups->table) > 1 &&
		groups->spill.level <= DEEPEST_SPILL_LEVEL)
		spill_table(groups);
}

/* The table goes first: merging may spill it meanwhile, and then its groups are in the files. */
static bool
refill_outbox(FlakeGroups *groups, int self, int owners)
{
	Parcel *parcel = palloc(sizeof(Parcel));

	if (groups->next_foreign_partition == 0 &&
		pack_next_groups(groups, &groups->cursor, owners, self, groups->outbox_arena,
						 &groups->outbox))
		return true;
	while (!flake_spill_read(&groups->spill, groups->outbox_arena, &parcel->message))
	{
		int partition = groups->next_foreign_partition;

		if (partition == FLAKE_HASH_PARTITIONS)
			return false;
		if (partition % owners != self)
			flake_spill_take(&groups->spill, partition);
		groups->next_foreign_partition++;
	}
	parcel->recipient = (groups->next_foreign_partition - 1) % owners;
	groups->outbox = list_make1(parcel);
	return true;
}

bool
flake_groups_next_foreign(FlakeGroups *groups, int self, int owners, int *recipient,
						  FlakeString *message)
{
	MemoryContext caller = MemoryContextSwitchTo(groups->outbox_context);
	bool found = owners > 1 || self != 0;

	while (found && groups->outbox == NIL)
	{
		CHECK_FOR_INTERRUPTS();
		MemoryContextReset(groups->outbox_context);
		flake_arena_reset(groups->outbox_arena);
		found = refill_outbox(groups, self, owners);
	}
	MemoryContextSwitchTo(caller);
	if (!found)
		return false;
	*recipient = ((Parcel *) llast(groups->outbox))->recipient;
	*message = ((Parcel *) llast(groups->outbox))->message;
	groups->outbox = list_delete_last(groups->outbox);
	return true;
}

static void
merge_message(FlakeGroups *groups, FlakeString message)
{
	FlakeArena *arena = groups->merge_arena;
	FlakeVector *columns = flake_arena_array(arena, FlakeVector, groups->column_count);
	int count = flake_wire_unpack(message, columns, groups->column_count, arena);
	FlakeRows rows = find_groups(groups, columns, count, false, arena);
	FlakeGroup *others = flake_arena_array(arena, FlakeGroup, count);
	const FlakeVector *column = &columns[groups->key_count];
	MemoryContext caller = MemoryContextSwitchTo(groups->scratch);
	ListCell *cell;

	for (int row = 0; row < count; row++)
		others[row] = unconstify(char *, column->strings[row].data) - groups->states_offset;
	foreach(cell, groups->accumulators)
	{
		FlakeAccumulator *accumulator = lfirst(cell);

		column += accumulator->methods->export != NULL;
		if (accumulator->methods->combine != NULL)
			accumulator->methods->combine(accumulator, rows, others, column);
		else
			flake_groups_update(groups, accumulator, rows, column);
	}
	MemoryContextSwitchTo(caller);
	flake_groups_keep_limit(groups);
}

void
flake_groups_merge(FlakeGroups *groups, FlakeString message)
{
	flake_arena_reset(groups->merge_arena);
	merge_message(groups, message);
}

/* Fills the table from the next spill file, or from a part of it that fits. */
static bool
load_spilled(FlakeGroups *groups)
{
	do
	{
		FlakeString message;

		if (groups->spill.has_files)
			spill_table(groups);
		if (!flake_spill_take_next(&groups->spill))
			return false;
		empty_table(groups);
		for (;;)
		{
			CHECK_FOR_INTERRUPTS();
			flake_arena_reset(groups->merge_arena);
			if (!flake_spill_read(&groups->spill, groups->merge_arena, &message))
				break;
			merge_message(groups, message);
		}
	} while (groups->spill.has_files);
	return true;
}

FlakeRows
flake_groups_next(FlakeGroups *groups)
{
	FlakeRows rows = {.groups = groups->batch};

	if (!groups->putting_out)
	{
		groups->putting_out = true;
		groups->cursor = (FlakeGroupCursor){0};
		if (groups->spill.has_files)
			load_spilled(groups);
	}
	do
		rows.count =
			flake_group_table_next(groups->table, &groups->cursor, groups->batch, FLAKE_BATCH_ROWS);
	while (rows.count == 0 && load_spilled(groups));
	return rows;
}
