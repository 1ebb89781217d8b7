/*
 * Finds where partitions and groups of peers start.
 */
#include "postgres.h"

#include "nodes/nodeFuncs.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"

#include "src/base/cpu.h"
#include "src/base/datum.h"
#include "src/scan/expr/equality.h"
#include "src/scan/operator/wire.h"
#include "src/scan/window/levels.h"

typedef struct Key
{
	int column;
	FlakeLevel level; /* of a row in which it changes */
	const FlakeType *type;
	FlakeEquality equality;
	FmgrInfo equals;
	Oid collation;
	NullableDatum last; /* in the batch before */
} Key;

struct FlakeLevelFinder
{
	FlakeStage *input;
	List *keys;
	bool has_last;
	FlakeArena *last_arena;
};

static void
add_keys(FlakeLevelFinder *finder, const FlakePlan *plan, List *clauses, FlakeLevel level)
{
	ListCell *cell;

	foreach(cell, clauses)
	{
		const SortGroupClause *clause = lfirst(cell);
		Key *key = palloc0(sizeof(Key));

		key->column = (int) clause->tleSortGroupRef - 1;
		key->level = level;
		key->type = &finder->input->target_types[key->column];
		key->collation = exprCollation(list_nth(plan->columns, key->column));
		fmgr_info(get_opcode(clause->eqop), &key->equals);
		key->equality = flake_equality_of(key->equals.fn_oid, key->collation);
		finder->keys = lappend(finder->keys, key);
	}
}

FlakeLevelFinder *
flake_level_finder_create(FlakeStage *stage, List *partition_keys, List *order_keys)
{
	FlakeLevelFinder *finder = palloc0(sizeof(FlakeLevelFinder));

	finder->input = flake_stage_input(stage, 0);
	finder->last_arena = flake_arena_create(CurrentMemoryContext);
	add_keys(finder, stage->plan, partition_keys, FLAKE_LEVEL_PARTITION);
	add_keys(finder, stage->plan, order_keys, FLAKE_LEVEL_PEERS);
	return finder;
}

static NullableDatum
value_at(const Key *key, const FlakeVector *vector, int row, FlakeArena *arena)
{
	if (flake_vector_is_null(vector, row))
		return (NullableDatum){.isnull = true};
	return (NullableDatum){flake_vector_datum(key->type, vector, row, arena), false};
}

static bool
values_differ(Key *key, NullableDatum left, NullableDatum right)
{
	if (left.isnull || right.isnull)
		return left.isnull != right.isnull;
	return !DatumGetBool(FunctionCall2Coll(&key->equals, key->collation, left.value, right.value));
}

static FLAKE_INLINE bool
compare_words(const FlakeVector *vector, int count, int64 level, int64 *restrict levels)
{
	const int64 *words = vector->ints;
	const bool *nulls = vector->nulls;

	if (nulls == NULL)
		for (int row = 1; row < count; row++)
			levels[row] |= -(int64) (words[row] != words[row - 1]) & level;
	else
		for (int row = 1; row < count; row++)
			levels[row] |= -(int64) ((nulls[row] != nulls[row - 1]) |
									 (!nulls[row] & (words[row] != words[row - 1]))) &
						   level;
	return true;
}

FLAKE_DISPATCH(bool, mark_words, (const FlakeVector *vector, int count, int64 level, int64 *levels),
			   (vector, count, level, levels), compare_words(vector, count, level, levels))

static inline bool
strings_differ(const FlakeVector *vector, int row, bool padded)
{
	FlakeString left;
	FlakeString right;

	if (vector->nulls != NULL && (vector->nulls[row] || vector->nulls[row - 1]))
		return vector->nulls[row] != vector->nulls[row - 1];
	if (vector->dictionary != NULL && vector->codes[row] == vector->codes[row - 1])
		return false;
	left = flake_vector_string(vector, row - 1);
	right = flake_vector_string(vector, row);
	return padded ? !flake_string_equal(flake_string_unpadded(left), flake_string_unpadded(right))
				  : !flake_string_equal(left, right);
}

/* For all rows but the first, sets the bit of the key's level where it changes. */
static void
mark_changes(Key *key, FlakeVector vector, int count, int64 *levels, FlakeArena *arena)
{
	if (key->equality == FLAKE_EQUALITY_OTHER)
	{
		NullableDatum before = value_at(key, &vector, 0, arena);

		for (int row = 1; row < count; row++)
		{
			NullableDatum value = value_at(key, &vector, row, arena);

			if (levels[row] == FLAKE_LEVEL_NONE && values_differ(key, before, value))
				levels[row] = key->level;
			before = value;
		}
		return;
	}
	if (key->equality == FLAKE_EQUALITY_FLOAT ||
		(key->equality == FLAKE_EQUALITY_NUMERIC && vector.kind == FLAKE_BYTES))
		vector = flake_normal_form(key->equality, &vector, count, arena);
	if (vector.kind != FLAKE_BYTES)
		mark_words(&vector, count, key->level, levels);
	else
		for (int row = 1; row < count; row++)
			levels[row] |= strings_differ(&vector, row, key->equality == FLAKE_EQUALITY_PADDED)
							   ? key->level
							   : 0;
}

const int64 *
flake_find_levels(FlakeLevelFinder *finder, FlakeBatch *batch, MemoryContext scratch)
{
	MemoryContext caller = MemoryContextSwitchTo(scratch);
	int64 *levels = flake_arena_zeroed(batch->arena, sizeof(int64) * batch->count);
	ListCell *cell;

	levels[0] = finder->has_last ? FLAKE_LEVEL_NONE : FLAKE_LEVEL_PARTITION;
	foreach(cell, finder->keys)
	{
		Key *key = lfirst(cell);
		const FlakeVector *vector = flake_stage_target(finder->input, batch, key->column);

		if (levels[0] == FLAKE_LEVEL_NONE &&
			values_differ(key, key->last, value_at(key, vector, 0, batch->arena)))
			levels[0] = key->level;
		mark_changes(key, *vector, batch->count, levels, batch->arena);
	}

	flake_arena_reset(finder->last_arena);
	foreach(cell, finder->keys)
	{
		Key *key = lfirst(cell);

		key->last = value_at(key, flake_stage_target(finder->input, batch, key->column),
							 batch->count - 1, finder->last_arena);
	}
	finder->has_last = true;
	MemoryContextSwitchTo(caller);
	MemoryContextReset(scratch);
	return levels;
}

const int64 *
flake_levels_starting_with(FlakeLevel first, const int64 *levels, int count, FlakeArena *arena)
{
	int64 *copy = memcpy(flake_arena_array(arena, int64, count), levels, sizeof(int64) * count);

	copy[0] = first;
	return copy;
}

FlakeString
flake_pack_level_keys(const FlakeLevelFinder *finder, const FlakePageCursor *cursor, int position,
					  FlakeArena *arena)
{
	int count = list_length(finder->keys);
	FlakeVector *values = flake_arena_array(arena, FlakeVector, count);
	FlakeString message;

	for (int index = 0; index < count; index++)
		values[index] = *flake_page_column(cursor, ((Key *) list_nth(finder->keys, index))->column);
	flake_wire_pack(values, count, position, position + 1, arena, &message);
	return message;
}

FlakeLevel
flake_level_after(const FlakeLevelFinder *finder, FlakeString before, FlakeString row,
				  FlakeArena *arena)
{
	int count = list_length(finder->keys);
	FlakeVector *left = flake_arena_array(arena, FlakeVector, count);
	FlakeVector *right = flake_arena_array(arena, FlakeVector, count);

	flake_wire_unpack(before, left, count, arena);
	flake_wire_unpack(row, right, count, arena);
	for (int index = 0; index < count; index++)
	{
		Key *key = list_nth(finder->keys, index);

		if (values_differ(key, value_at(key, &left[index], 0, arena),
						  value_at(key, &right[index], 0, arena)))
			return key->level;
	}
	return FLAKE_LEVEL_NONE;
}
