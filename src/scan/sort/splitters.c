/*
 * The splitters form a tree with a level for each key. A node stands for those that agree up to
 * its key, so a key that all of them share costs a row one comparison.
 */
#include "postgres.h"

#include "port/pg_bitutils.h"

#include "src/scan/expr/batch.h"
#include "src/scan/sort/splitters.h"

/* 2^32 divided by the golden ratio, whose multiples spread evenly. */
#define TURN_STEP 0x9e3779b9

/* The arrays have an entry for each node, and one for the end. */
typedef struct Level
{
	FlakeVector values;
	int count;
	int *first_splitters;
	int *first_children; /* in the next level; after the last key, these are splitters too */
	int most_siblings;
} Level;

struct FlakeSplitters
{
	FlakeSortKeys keys;
	Level *levels;
	uint32 turn;
};

/* The rows that equal some splitters in all keys so far, and the nodes below those. */
typedef struct Search
{
	int count;
	FlakePosition *rows;
	int *firsts;
	int *ends;
	bool *found; /* the row equals the node that its "first" has come to */
} Search;

/* Makes the nodes of one key, and links those of the level above to them. */
static Level
make_level(const FlakeSortKey *key, const FlakeVector *values, Level *above, FlakeArena *arena)
{
	int splitter_count = above->first_splitters[above->count];
	FlakePosition *positions = flake_positions_alloc(arena, splitter_count);
	Level level = {.first_splitters = flake_arena_array(arena, int, splitter_count + 1)};

	above->first_children = flake_arena_array(arena, int, above->count + 1);
	for (int parent = 0; parent < above->count; parent++)
	{
		int first = above->first_splitters[parent];

		above->first_children[parent] = level.count;
		for (int row = first; row < above->first_splitters[parent + 1]; row++)
		{
			if (row > first && flake_key_compare(key, values, row - 1, values, row) == 0)
				continue;
			positions[level.count] = (FlakePosition) row;
			level.first_splitters[level.count++] = row;
		}
		level.most_siblings = Max(level.most_siblings, level.count - above->first_children[parent]);
	}
	above->first_children[above->count] = level.count;
	level.first_splitters[level.count] = splitter_count;
	level.first_children = level.first_splitters;
	level.values = flake_vector_gather(values, positions, level.count, arena);
	return level;
}

FlakeSplitters *
flake_splitters_create(FlakeSortKeys keys, const FlakeVector *values, int count, FlakeArena *arena)
{
	FlakeSplitters *splitters = flake_arena_array(arena, FlakeSplitters, 1);
	Level root = {.count = 1, .first_splitters = (int[]){0, count}};
	Level *levels = flake_arena_array(arena, Level, keys.count);

	for (int key = 0; key < keys.count; key++)
		levels[key] =
			make_level(&keys.keys[key], &values[key], key > 0 ? &levels[key - 1] : &root, arena);
	*splitters = (FlakeSplitters){.keys = keys, .levels = levels};
	return splitters;
}

/* Moves each row's "first" to the first node that is not before it, all rows a step at a time. */
static void
search_level(const FlakeSortKey *key, const Level *level, const FlakeVector *vector, Search *search,
			 FlakeArena *arena)
{
	const FlakeVector *nodes = &level->values;
	FlakeSortKey word_key = *key;
	const uint64 *words;
	const uint64 *node_words;
	bool words_suffice;

	if (vector->kind == FLAKE_DECIMAL && nodes->kind == FLAKE_DECIMAL &&
		vector->scale == nodes->scale && key->ordering == FLAKE_ORDER_NUMERIC)
		word_key.ordering = FLAKE_ORDER_SIGNED;
	words = flake_key_words(&word_key, vector, search->count, arena);
	node_words = flake_key_words(&word_key, nodes, level->count, arena);
	words_suffice = words && vector->kind != FLAKE_BYTES && !vector->nulls && !nodes->nulls;

	memset(search->found, false, search->count);
	for (int step = (int) pg_prevpower2_32(level->most_siblings); step > 0; step /= 2)
	{
		int *restrict firsts = search->firsts;
		const int *restrict ends = search->ends;
		bool *restrict found = search->found;
		int count = search->count;

		for (int row = 0; row < count; row++)
		{
			int node = Min(firsts[row] + step, ends[row]) - 1;
			int order =
				words ? (words[row] > node_words[node]) - (words[row] < node_words[node]) : 0;

			if (!words_suffice && order == 0)
				order = flake_key_compare(key, vector, row, nodes, node);
			firsts[row] += (node + 1 - firsts[row]) & -(int) (order > 0);
			found[row] |= order == 0;
		}
	}
}

/* Sets the rows' ranges so far, and goes on with those that equal a node. */
static void
descend(const Level *level, Search *search, int *ranges)
{
	int count = 0;

	for (int index = 0; index < search->count; index++)
	{
		int node = search->firsts[index];

		ranges[search->rows[index]] = level->first_splitters[node];
		if (!search->found[index])
			continue;
		search->rows[count] = search->rows[index];
		search->firsts[count] = level->first_children[node];
		search->ends[count++] = level->first_children[node + 1];
	}
	search->count = count;
}

const int *
flake_find_ranges(FlakeSplitters *splitters, const FlakeVector *columns, int count,
				  FlakeArena *arena)
{
	int *ranges = flake_arena_array(arena, int, count);
	Search search = {count, flake_positions_alloc(arena, count),
					 flake_arena_array(arena, int, count), flake_arena_array(arena, int, count),
					 flake_arena_array(arena, bool, count)};

	for (int row = 0; row < count; row++)
	{
		search.rows[row] = (FlakePosition) row;
		search.firsts[row] = 0;
		search.ends[row] = splitters->levels->count;
	}
	for (int index = 0; index < splitters->keys.count && search.count > 0; index++)
	{
		const FlakeSortKey *key = &splitters->keys.keys[index];
		FlakeVector vector = flake_vector_gather(
			&columns[key->column], search.count < count ? search.rows : NULL, search.count, arena);

		search_level(key, &splitters->levels[index], &vector, &search, arena);
		descend(&splitters->levels[index], &search, ranges);
	}
	for (int index = 0; index < search.count; index++)
	{
		uint64 choices = search.ends[index] - search.firsts[index] + 1;

		splitters->turn += TURN_STEP;
		ranges[search.rows[index]] += (int) (splitters->turn * choices >> 32);
	}
	return ranges;
}
