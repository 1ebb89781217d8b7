/*
 * A hash table that keeps, for each key, the row that sorts first. A row that wins is appended to a
 * store, which is rewritten when most of it has lost again. A group holds a word of its row's first
 * sort key, which decides most contests without a look at the store.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/lsyscache.h"

#include "src/scan/memory/parts.h"
#include "src/scan/memory/row_store.h"
#include "src/scan/window/best_rows.h"

/* A smaller store is not worth rewriting, if the allowance is large. */
#define SMALL_STORE_BYTES ((Size) 16 * 1024 * 1024)

typedef struct Best
{
	uint64 word;
	uint32 row; /* in the store, plus 1; 0 in a group that has none yet */
	bool is_null;
} Best;

struct FlakeBestRows
{
	MemoryContext context;
	const FlakeType *types;
	int column_count;
	int key_count;
	FlakeSortKeys order;
	bool has_words;
	bool words_decide; /* equal words mean that rows sort the same */

	FlakeGroupTable *table;
	int offset;
	FlakeGroupCursor cursor;

	/* Keys whose equal values are identical are only in the table. The store has the other columns.
	 */
	int first_stored;
	FlakeRowStore *store;
	Size small_store_bytes;
};

/* The state of one offer. */
typedef struct Contest
{
	const FlakeOffer *offer;
	FlakeVector *order_values; /* without lanes until they are needed */
	FlakePosition *winners;	   /* which become the store's next rows */
	uint32 stored;
	Best *losers; /* what each winner has replaced */
} Contest;

static FlakeRowStore *
create_store(const FlakeBestRows *best)
{
	MemoryContext caller = MemoryContextSwitchTo(best->context);
	FlakeRowStore *store = flake_row_store_create(best->types + best->first_stored,
												  best->column_count - best->first_stored);

	MemoryContextSwitchTo(caller);
	return store;
}

static bool
equal_means_identical(const FlakeGroupKey *key)
{
	FlakeEquality equality = flake_equality_of(get_opcode(key->equals_operator), key->collation);

	return equality == FLAKE_EQUALITY_WORD || equality == FLAKE_EQUALITY_BYTES;
}

FlakeBestRows *
flake_best_rows_create(const FlakeType *types, int column_count, const FlakeGroupKey *keys,
					   int key_count, FlakeSortKeys order)
{
	FlakeBestRows *best = palloc(sizeof(FlakeBestRows));
	FlakeOrdering ordering = order.count > 0 ? order.keys[0].ordering : FLAKE_ORDER_OTHER;
	bool is_word = ordering == FLAKE_ORDER_SIGNED || ordering == FLAKE_ORDER_UNSIGNED ||
				   ordering == FLAKE_ORDER_FLOAT;

	*best =
		(FlakeBestRows){.context = CurrentMemoryContext,
						.types = types,
						.column_count = column_count,
						.key_count = key_count,
						.order = order,
						.has_words = is_word || ordering == FLAKE_ORDER_BYTES,
						.words_decide = order.count == 0 || (order.count == 1 && is_word),
						.table = flake_group_table_create(keys, key_count, sizeof(Best), false)};
	best->offset = flake_group_states_offset(best->table);
	while (best->first_stored < key_count && equal_means_identical(&keys[best->first_stored]))
		best->first_stored++;
	best->store = create_store(best);
	return best;
}

void
flake_best_rows_reset(FlakeBestRows *best, Size allowance)
{
	flake_group_table_reset(best->table, allowance);
	flake_row_store_reset(best->store);
	best->cursor = (FlakeGroupCursor){0};
	best->small_store_bytes = Min(allowance / 4, SMALL_STORE_BYTES);
}

uint64
flake_best_rows_count(const FlakeBestRows *best)
{
	return flake_group_table_count(best->table);
}

Size
flake_best_rows_memory(const FlakeBestRows *best)
{
	return flake_group_table_memory(best->table) + flake_row_store_memory(best->store);
}

bool
flake_best_rows_is_full(const FlakeBestRows *best)
{
	return flake_row_store_count(best->store) >= FLAKE_MOST_STORED_ROWS;
}

/* An offer that was declined leaves groups without a row. */
static int
next_groups(FlakeBestRows *best, FlakeGroupCursor *cursor, FlakeGroup *groups, int most)
{
	int count = 0;
	int found;

	while (count == 0 && (found = flake_group_table_next(best->table, cursor, groups, most)) > 0)
	{
		for (int i = 0; i < found; i++)
		{
			groups[count] = groups[i];
			count += flake_state(Best, best, groups[i])->row != 0;
		}
	}
	return count;
}

int
flake_best_rows_next(FlakeBestRows *best, FlakeGroup *groups, int most)
{
	return next_groups(best, &best->cursor, groups, most);
}

FlakeVector
flake_best_rows_column(const FlakeBestRows *best, int column, FlakeRows rows)
{
	uint32 *stored;

	if (column < best->first_stored)
		return flake_group_table_key(best->table, column, rows);
	stored = flake_arena_array(rows.arena, uint32, rows.count);
	for (int i = 0; i < rows.count; i++)
		stored[i] = flake_state(Best, best, rows.groups[i])->row - 1;
	return flake_row_store_gather(best->store, column - best->first_stored, stored, rows.count,
								  false, rows.arena);
}

static void
drop_losers(FlakeBestRows *best)
{
	FlakeArena *arena = flake_arena_create(CurrentMemoryContext);
	FlakeVector *columns = palloc(sizeof(FlakeVector) * best->column_count);
	FlakeGroup *groups = palloc(sizeof(FlakeGroup) * FLAKE_BATCH_ROWS);
	FlakeRowStore *store = create_store(best);
	FlakeGroupCursor cursor = {0};
	uint32 row = 0;
	int count;

	while ((count = next_groups(best, &cursor, groups, FLAKE_BATCH_ROWS)) > 0)
	{
		CHECK_FOR_INTERRUPTS();
		flake_arena_reset(arena);
		for (int column = best->first_stored; column < best->column_count; column++)
			columns[column] =
				flake_best_rows_column(best, column, (FlakeRows){groups, count, arena});
		flake_row_store_append(store, columns + best->first_stored, NULL, count);
		for (int i = 0; i < count; i++)
			flake_state(Best, best, groups[i])->row = ++row;
	}
	flake_row_store_free(best->store);
	best->store = store;
}

static const FlakeVector *
order_values(const FlakeBestRows *best, Contest *contest, int key)
{
	const FlakeOffer *offer = contest->offer;

	if (contest->order_values[key].lanes == NULL)
		contest->order_values[key] =
			offer->load(offer, best->order.keys[key].column, NULL, offer->count);
	return &contest->order_values[key];
}

/* Does the row at "position" sort before a row that has won earlier, maybe in the same offer? */
static pg_noinline bool
sorts_before(const FlakeBestRows *best, Contest *contest, int position, uint32 row)
{
	for (int index = 0; index < best->order.count; index++)
	{
		const FlakeSortKey *key = &best->order.keys[index];
		const FlakeVector *values = order_values(best, contest, index);
		FlakeVector holder;
		int order;

		if (row >= contest->stored)
			holder = flake_vector_slice(values, contest->winners[row - contest->stored]);
		else
			holder = flake_row_store_slice(best->store, key->column - best->first_stored, row, 1,
										   contest->offer->arena);
		order = flake_key_compare(key, values, position, &holder, 0);
		if (order != 0)
			return order < 0;
	}
	return false;
}

/* Returns the number of winners. */
static int
hold_contest(const FlakeBestRows *best, Contest *contest, const FlakeGroup *groups)
{
	const FlakeOffer *offer = contest->offer;
	const uint64 *words = NULL;
	const bool *nulls = NULL;
	int count = 0;

	if (best->has_words)
	{
		words = flake_key_words(best->order.keys, order_values(best, contest, 0), offer->count,
								offer->arena);
		nulls = contest->order_values->nulls;
	}
	for (int position = 0; position < offer->count; position++)
	{
		Best *state = flake_state(Best, best, groups[position]);
		Best rival = {words ? words[position] : 0, contest->stored + count + 1,
					  nulls != NULL && nulls[position]};
		bool wins = (state->row == 0) | (rival.word < state->word);

		if (!wins && rival.word == state->word &&
			(!best->words_decide || rival.is_null != state->is_null))
			wins = sorts_before(best, contest, position, state->row - 1);
		if (!wins)
			continue;
		contest->losers[count] = *state;
		*state = rival;
		contest->winners[count++] = (FlakePosition) position;
	}
	return count;
}

bool
flake_best_rows_offer(FlakeBestRows *best, const FlakeOffer *offer)
{
	FlakeArena *arena = offer->arena;
	FlakeVector *columns = flake_arena_array(arena, FlakeVector, best->column_count);
	FlakeGroup *groups = flake_arena_array(arena, FlakeGroup, offer->count);
	Contest contest = {offer, flake_arena_zeroed(arena, sizeof(FlakeVector) * best->order.count),
					   flake_positions_alloc(arena, offer->count),
					   flake_row_store_count(best->store),
					   flake_arena_array(arena, Best, offer->count)};
	int count;

	for (int column = 0; column < best->key_count; column++)
		columns[column] = offer->load(offer, column, NULL, offer->count);
	if (!offer->is_part && flake_needs_parts(columns, best->key_count, offer->count))
		return false;
	flake_group_table_find(best->table, columns, NULL, offer->count, groups, arena);
	count = hold_contest(best, &contest, groups);
	if (count == 0)
		return true;
	for (int column = best->first_stored; column < best->column_count; column++)
		columns[column] = offer->load(offer, column, contest.winners, count);
	if (!offer->is_part && flake_needs_parts(columns + best->first_stored,
											 best->column_count - best->first_stored, count))
	{
		while (count-- > 0)
			*flake_state(Best, best, groups[contest.winners[count]]) = contest.losers[count];
		return false;
	}
	flake_row_store_append(best->store, columns + best->first_stored, NULL, count);
	if (contest.stored + count >= 2 * flake_best_rows_count(best) &&
		(flake_row_store_memory(best->store) > best->small_store_bytes ||
		 flake_best_rows_is_full(best)))
		drop_losers(best);
	return true;
}
