/*
 * The stage that keeps each key's first row. When its table outgrows the allowance, the rows are
 * spread over spools by their hashes, and each spool is later reduced in the same way.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"

#include "src/base/settings.h"
#include "src/scan/explain.h"
#include "src/scan/expr/function.h"
#include "src/scan/memory/parts.h"
#include "src/scan/memory/spool.h"
#include "src/scan/parallel/channel.h"
#include "src/scan/sort/dominance.h"
#include "src/scan/sort/plan.h"
#include "src/scan/window/best_rows.h"
#include "src/scan/window/plan.h"

#define MOST_SPOOLS 32
#define ALLOWANCE_PER_SPOOL ((Size) 256 * 1024)

/*
 * A partial stage pays if it sees some rows for each key. That is judged only once it has more keys
 * than the CPU's cache holds, and than a small part of the rows that it expects.
 */
#define ROWS_PER_KEY 3
#define CACHED_KEYS 16384
#define TRIAL_SHARE 16

/* Spilled rows that are still to be reduced. */
typedef struct Share
{
	FlakeSpool *spool;
	uint64 depth;
	bool is_whole; /* spilling did not split it, so doing that again might never end */
} Share;

typedef struct FirstRows
{
	FlakeStage base;
	FlakeStage *input;
	FlakeBestRows *best;
	MemoryContext scratch;
	FlakeArena *arena;

	Share current; /* without a spool while the input is read */
	List *filling; /* the spools to which it spills */
	List *waiting; /* Shares */

	bool has_read_all;
	FlakeGroup *groups;

	/* Of a partial stage. */
	bool is_filling;		   /* and not yielding the table */
	uint64 rows_offered;	   /* to the table since its reset */
	bool passes_rows;		   /* but for those of dominant keys */
	FlakeDominance *dominance; /* or NULL */
	FlakeBatch *passed;		   /* the current block, if it is not "groups" */
} FirstRows;

/* Either a batch of the input, or the columns from a spool. */
typedef struct Offer
{
	FlakeOffer base;
	FlakeStage *input;
	FlakeBatch *batch;
	const FlakeVector *columns;
} Offer;

static const FlakeFirstRowsPlan *
plan_of(const FlakeStage *stage)
{
	return (const FlakeFirstRowsPlan *) stage->plan;
}

static Oid
column_collation(const FlakePlan *plan, int column)
{
	return exprCollation(list_nth(flake_plan_input(plan, 0)->targets, column));
}

static void
init_first_rows(FlakeStage *stage)
{
	((FirstRows *) stage)->input = flake_stage_input(stage, 0);
	if (OidIsValid(plan_of(stage)->function))
		flake_check_execute(plan_of(stage)->function, GetUserId());
}

static FlakeBestRows *
create_table(FirstRows *self)
{
	const FlakeFirstRowsPlan *plan = plan_of(&self->base);
	const FlakeType *types = self->input->target_types;
	int key_count = list_length(plan->operators);
	FlakeGroupKey *keys = palloc(sizeof(FlakeGroupKey) * key_count);
	FlakeSortKeys order = {palloc(sizeof(FlakeSortKey) * list_length(plan->order)),
						   list_length(plan->order)};

	for (int i = 0; i < key_count; i++)
		keys[i] = (FlakeGroupKey){.type = types[i],
								  .collation = column_collation(&plan->base, i),
								  .equals_operator = list_nth_oid(plan->operators, i)};
	for (int i = 0; i < order.count; i++)
	{
		const SortGroupClause *clause = list_nth(plan->order, i);
		int column = (int) clause->tleSortGroupRef - 1;

		order.keys[i] =
			flake_sort_key(clause, types[column], column_collation(&plan->base, column));
	}
	return flake_best_rows_create(types, self->input->target_count, keys, key_count, order);
}

static Size
allowance(FirstRows *self)
{
	return flake_account_allowance(&self->base.account) /
		   (plan_of(&self->base)->is_partial ? 2 : 1);
}

static void
report_memory(FirstRows *self)
{
	Size bytes = flake_best_rows_memory(self->best);
	ListCell *cell;

	foreach(cell, self->filling)
		bytes += flake_spool_memory(lfirst(cell));
	flake_account_set(&self->base.account, bytes);
}

static bool
is_overflowing(FirstRows *self)
{
	return flake_best_rows_is_full(self->best) ||
		   (flake_best_rows_memory(self->best) > allowance(self) &&
			flake_best_rows_count(self->best) > 1 && !self->current.is_whole);
}

static FlakeVector
load_from_batch(FlakeStage *input, FlakeBatch *batch, int column, const FlakePosition *positions,
				int count)
{
	return *flake_stage_target(
		input, positions ? flake_batch_narrow(batch, positions, count) : batch, column);
}

static FlakeVector
load_offered(const FlakeOffer *base, int column, const FlakePosition *positions, int count)
{
	const Offer *offer = (const Offer *) base;

	if (offer->batch != NULL)
		return load_from_batch(offer->input, offer->batch, column, positions, count);
	return flake_vector_gather(&offer->columns[column], positions, count, base->arena);
}

static bool
make_offer(FirstRows *self, Offer offer, int count)
{
	bool is_taken;

	offer.base = (FlakeOffer){count, load_offered, self->arena, offer.batch == NULL};
	offer.input = self->input;
	flake_arena_reset(self->arena);
	MemoryContextSwitchTo(self->scratch);
	is_taken = flake_best_rows_offer(self->best, &offer.base);
	MemoryContextSwitchTo(self->base.context);
	MemoryContextReset(self->scratch);
	report_memory(self);
	return is_taken;
}

static void
spill_groups(FirstRows *self, FlakeRows rows)
{
	int column_count = self->input->target_count;
	FlakeVector *columns = flake_arena_array(rows.arena, FlakeVector, column_count);
	FlakePosition *positions = flake_positions_alloc(rows.arena, rows.count);
	uint8 *destinations = flake_arena_alloc(rows.arena, rows.count);
	ListCell *cell;

	for (int column = 0; column < column_count; column++)
		columns[column] = flake_best_rows_column(self->best, column, rows);
	for (int i = 0; i < rows.count; i++)
		destinations[i] = (uint8) flake_hash_owner(
			flake_hash_word(flake_group_hash(rows.groups[i]), self->current.depth),
			list_length(self->filling));
	foreach(cell, self->filling)
	{
		int count = 0;

		for (int i = 0; i < rows.count; i++)
		{
			positions[count] = (FlakePosition) i;
			count += destinations[i] == foreach_current_index(cell);
		}
		if (count > 0)
			flake_spool_append(lfirst(cell), columns, positions, count);
	}
}

static void
spill_table(FirstRows *self)
{
	int count;

	if (self->filling == NIL)
		for (Size i = Min(Max(allowance(self) / ALLOWANCE_PER_SPOOL, 4), MOST_SPOOLS); i > 0; i--)
			self->filling = lappend(
				self->filling, flake_spool_create(&self->base.account, self->input->target_types,
												  self->input->target_count, 0));
	while ((count = flake_best_rows_next(self->best, self->groups, FLAKE_BATCH_ROWS)) > 0)
	{
		CHECK_FOR_INTERRUPTS();
		flake_arena_reset(self->arena);
		spill_groups(self, (FlakeRows){self->groups, count, self->arena});
	}
	flake_best_rows_reset(self->best, allowance(self));
}

/* If any rows of the current share were spilled, the others follow them. */
static void
finish_share(FirstRows *self)
{
	int before = list_length(self->waiting);

	if (self->filling != NIL)
		spill_table(self);
	for (; self->filling != NIL; self->filling = list_delete_last(self->filling))
	{
		FlakeSpool *spool = llast(self->filling);
		Share *share;

		if (flake_spool_rows(spool) == 0)
		{
			flake_spool_free(spool);
			continue;
		}
		flake_spool_flush(spool);
		share = palloc(sizeof(Share));
		*share = (Share){spool, self->current.depth + 1};
		self->waiting = lappend(self->waiting, share);
	}
	if (list_length(self->waiting) == before + 1)
		((Share *) llast(self->waiting))->is_whole = true;
	report_memory(self);
}

static void
offer_in_parts(FirstRows *self, FlakeBatch *batch)
{
	int column_count = self->input->target_count;
	FlakeParts parts = {flake_stage_targets(self->input, batch, 0, column_count), column_count,
						batch->count, batch->arena};

	while (flake_parts_next(&parts))
	{
		if (is_overflowing(self))
			spill_table(self);
		make_offer(self, (Offer){.columns = parts.columns}, parts.count);
	}
}

static void
reduce_input(FirstRows *self)
{
	FlakeBatch *batch;

	while ((batch = flake_stage_next(self->input)) != NULL)
	{
		if (is_overflowing(self))
			spill_table(self);
		if (!make_offer(self, (Offer){.batch = batch}, batch->count))
			offer_in_parts(self, batch);
	}
	self->has_read_all = true;
	flake_stage_close(self->input);
	finish_share(self);
}

static void
reduce_next_share(FirstRows *self)
{
	FlakeSpoolReader *reader;
	Offer offer = {0};
	int count;

	self->current = *(Share *) llast(self->waiting);
	pfree(llast(self->waiting));
	self->waiting = list_delete_last(self->waiting);
	reader = flake_spool_read(self->current.spool);
	while ((count = flake_spool_next(reader, &offer.columns)) > 0)
	{
		CHECK_FOR_INTERRUPTS();
		if (is_overflowing(self))
			spill_table(self);
		make_offer(self, offer, count);
	}
	flake_spool_free(self->current.spool);
	self->current.spool = NULL;
	finish_share(self);
}

static bool
table_pays(const FirstRows *self)
{
	return self->rows_offered >= ROWS_PER_KEY * flake_best_rows_count(self->best);
}

/* It goes on until the table is full, or shows that it does not pay. */
static bool
may_fill_on(FirstRows *self)
{
	double expected = self->input->plan->rows / flake_processes(&self->base);
	double trial_keys = Max(expected / TRIAL_SHARE, CACHED_KEYS);

	return !is_overflowing(self) && (self->passes_rows || table_pays(self) ||
									 (double) flake_best_rows_count(self->best) < trial_keys);
}

/* Returns the rows that the table does not take, or NULL. */
static FlakeBatch *
thin_out(FirstRows *self, FlakeBatch *batch)
{
	FlakeBatch *offered = self->passes_rows ? NULL : batch;
	FlakeBatch *others = self->passes_rows ? batch : NULL;

	if (self->passes_rows && self->dominance != NULL)
		offered = flake_take_dominant_rows(self->dominance, self->input, &others);
	if (offered == NULL || !make_offer(self, (Offer){.batch = offered}, offered->count))
		return batch;
	self->rows_offered += offered->count;
	return others;
}

/* For a partial stage. Returns rows to pass on, or NULL when it is the table's turn. */
static FlakeBatch *
reduce_some_input(FirstRows *self)
{
	if (!self->is_filling)
		self->rows_offered = 0;
	self->is_filling = true;
	while (may_fill_on(self))
	{
		FlakeBatch *batch = flake_stage_next(self->input);

		self->has_read_all = batch == NULL;
		if (batch == NULL)
			break;
		if ((batch = thin_out(self, batch)) != NULL)
			return batch;
	}
	self->is_filling = false;
	self->passes_rows |= !table_pays(self);
	return NULL;
}

static FlakeDominance *
create_dominance(const FirstRows *self)
{
	const FlakeFirstRowsPlan *plan = plan_of(&self->base);
	int count = list_length(plan->operators);
	FlakeClusterKeys keys = {palloc(sizeof(FlakeHashKey) * count), palloc(sizeof(int) * count),
							 count};

	if (self->base.team == NULL || flake_skew_handling == FLAKE_SKEW_OFF)
		return NULL;
	for (int i = 0; i < count; i++)
	{
		keys.columns[i] = i;
		flake_hash_key_init(&keys.keys[i], self->input->target_types[i],
							list_nth_oid(plan->operators, i), false,
							column_collation(&plan->base, i));
	}
	return flake_dominance_create(keys, flake_processes(&self->base));
}

static void
open_first_rows(FlakeStage *stage)
{
	FirstRows *self = (FirstRows *) stage;

	self->best = create_table(self);
	self->scratch =
		AllocSetContextCreate(stage->context, "flake first rows", ALLOCSET_DEFAULT_SIZES);
	self->arena = flake_arena_create(stage->context);
	self->groups = palloc(sizeof(FlakeGroup) * FLAKE_BATCH_ROWS);
	self->current = (Share){0};
	self->has_read_all = false;
	self->is_filling = false;
	self->passes_rows = stage->team == NULL;
	self->dominance = plan_of(stage)->is_partial ? create_dominance(self) : NULL;
	flake_stage_open(self->input, false);
	flake_best_rows_reset(self->best, allowance(self));
	if (!plan_of(stage)->is_partial)
		reduce_input(self);
}

static int
advance_first_rows(FlakeStage *stage)
{
	FirstRows *self = (FirstRows *) stage;

	for (self->passed = NULL; self->passed == NULL;)
	{
		if (!self->is_filling)
		{
			int count = flake_best_rows_next(self->best, self->groups, flake_batch_rows);

			if (count > 0 || (self->has_read_all && self->waiting == NIL))
				return count;
			flake_best_rows_reset(self->best, allowance(self));
		}
		if (self->waiting != NIL)
			reduce_next_share(self);
		else
			self->passed = reduce_some_input(self);
	}
	return self->passed->count;
}

static FlakeVector
load_first_rows(FlakeStage *stage, int column, const FlakePosition *positions, int count,
				FlakeArena *arena)
{
	FirstRows *self = (FirstRows *) stage;
	FlakeGroup *groups;

	if (self->passed != NULL)
		return load_from_batch(self->input, self->passed, column, positions, count);
	groups = flake_arena_array(arena, FlakeGroup, count);
	for (int i = 0; i < count; i++)
		groups[i] = self->groups[flake_position(positions, i)];
	return flake_best_rows_column(self->best, column, (FlakeRows){groups, count, arena});
}

static void
close_first_rows(FlakeStage *stage)
{
	FirstRows *self = (FirstRows *) stage;
	ListCell *cell;

	if (self->current.spool != NULL)
		flake_spool_free(self->current.spool);
	foreach(cell, self->filling)
		flake_spool_free(lfirst(cell));
	foreach(cell, self->waiting)
		flake_spool_free(((Share *) lfirst(cell))->spool);
	self->current.spool = NULL;
	self->filling = self->waiting = NIL;
}

static void
explain_first_rows(FlakeExplain *explain, FlakeStage *stage)
{
	const FlakeFirstRowsPlan *plan = plan_of(stage);
	List *keys = NIL;
	List *order = NIL;
	ListCell *cell;

	if (plan->is_partial && stage->counters.peak_bytes == 0)
		return;
	for (int column = 0; column < list_length(plan->operators); column++)
		keys = lappend(keys, flake_explain_column(explain, &plan->base, column));
	foreach(cell, plan->order)
		order = lappend(order, flake_explain_sort_key(explain, &plan->base, lfirst(cell)));
	flake_explain_operator(explain, plan->is_partial ? "Partial First Rows" : "First Rows",
						   &stage->counters.source);
	flake_explain_list(explain, "Key", keys);
	flake_explain_list(explain, "Order Key", order);
	flake_explain_memory(explain, stage);
}

static int
trace_first_rows(const FlakePlan *plan, int column, int input)
{
	List *operators = ((const FlakeFirstRowsPlan *) plan)->operators;

	if (column >= list_length(operators) ||
		flake_equality_of(get_opcode(list_nth_oid(operators, column)),
						  column_collation(plan, column)) == FLAKE_EQUALITY_OTHER)
		return -1;
	return column;
}

const FlakePlanKind flake_first_rows_kind = {
	.node_members = {offsetof(FlakeFirstRowsPlan, operators), offsetof(FlakeFirstRowsPlan, order)},
	.streaming = FLAKE_STREAMS_NONE,
	.row_cost = 0.5,
	.stage_size = sizeof(FirstRows),
	.init = init_first_rows,
	.open = open_first_rows,
	.advance = advance_first_rows,
	.load = load_first_rows,
	.close = close_first_rows,
	.explain = explain_first_rows,
	.trace = trace_first_rows,
};
