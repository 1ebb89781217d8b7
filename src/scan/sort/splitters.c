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

/* Moves each row's "first" to the first node whose word is not lower, all rows a step at a time. */
static void
search_words(const Level *level, const uint64 *restrict words, const uint64 *restrict node_words,
			 const Search *search)
{
	int *restrict firsts = search->firsts;
	const int *restrict ends = search->ends;
	int count = search->count;

	for (int step = (int) pg_prevpower2_32(level->most_siblings); step > 0; step /= 2)
	{
		for (int row = 0; row < count; row++)
		{
			int first = firsts[row];
			int next = Min(first + step, ends[row]);

			firsts[row] = first + ((next - first) & -(int) (words[row] > node_words[next - 1]));
		}
	}
}

/* The same for one row, by its value. Returns whether it equals that node. */
static bool
search_values(const FlakeSortKey *key, const Level *level, const FlakeVector *vector, int row,
			  const Search *search)
{
	int *first = &search->firsts[row];

	for (int end = search->ends[row]; *first < end;)
	{
		int middle = (*first + end) / 2;
		int order = flake_key_compare(key, vector, row, &level->values, middle);

		if (order < 0)
			end = middle;
		else
			*first = middle + (order > 0);
		if (order == 0)
			return true;
	}
	return false;
}

static void
search_level(const FlakeSortKey *key, const Level *level, const FlakeVector *vector,
			 const Search *search, FlakeArena *arena)
{
	const FlakeVector *nodes = &level->values;
	FlakeSortKey word_key = *key;
	const uint64 *words;
	const uint64 *node_words;

	if (vector->kind == FLAKE_DECIMAL && nodes->kind == FLAKE_DECIMAL &&
		vector->scale == nodes->scale && key->ordering == FLAKE_ORDER_NUMERIC)
		word_key.ordering = FLAKE_ORDER_SIGNED;
	words = flake_key_words(&word_key, vector, search->count, arena);
	node_words = flake_key_words(&word_key, nodes, level->count, arena);
	memset(search->found, true, search->count);
	if (words != NULL)
	{
		search_words(level, words, node_words, search);
		for (int row = 0, count = search->count; row < count; row++)
			search->found[row] = (search->firsts[row] < search->ends[row]) &
								 (words[row] == node_words[search->firsts[row]]);
		if (vector->kind != FLAKE_BYTES && vector->nulls == NULL && nodes->nulls == NULL)
			return;
	}
	for (int row = 0; row < search->count; row++)
		search->found[row] = search->found[row] && search_values(key, level, vector, row, search);
}

/* Sets the rows' ranges so far, and goes on with those that equal a node. */
static void
descend(Level level, Search *search, int *restrict ranges)
{
	Search rows = *search;
	int count = 0;

	for (int index = 0; index < rows.count; index++)
	{
		int node = rows.firsts[index];

		ranges[rows.rows[index]] = level.first_splitters[node];
		if (!rows.found[index])
			continue;
		rows.rows[count] = rows.rows[index];
		rows.firsts[count] = level.first_children[node];
		rows.ends[count++] = level.first_children[node + 1];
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
		descend(splitters->levels[index], &search, ranges);
	}
	for (int index = 0; index < search.count; index++)
	{
		uint64 choices = search.ends[index] - search.firsts[index] + 1;

		splitters->turn += TURN_STEP;
		ranges[search.rows[index]] += (int) (splitters->turn * choices >> 32);
	}
	return ranges;
}
