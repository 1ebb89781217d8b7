/*
 * Collecting words. While they are few, they are kept once each. After that they go into a bitmap
 * wherever that takes less room than a list, and into a list otherwise.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "port/pg_bitutils.h"
#include "utils/memutils.h"

#include "src/format/integers.h"
#include "src/scan/parallel/channel.h"
#include "src/scan/prune/key_set.h"
#include "src/scan/prune/pool.h"

#define FEW_VALUES 1024
#define SLOT_BITS 11

/* In elements. The first is cheap to clear, and few words outside its range meet a set bit. */
#define TINY_BITMAP 1024
#define SMALL_BITMAP ((uint64) 64 * 1024) /* stays in the cache */

/* Sorted keys go through a sparse bitmap in order, which beats a smaller Bloom filter. */
#define BITMAP_ELEMENTS_PER_ROW 4
#define SIEVED_ROWS_PER_ELEMENT 8

#define BLOOM_ROWS_PER_ELEMENT 6
#define SMALL_BLOOM 2048

/* However few rows are expected to be sieved, so many keys are cheap to collect. */
#define CHEAP_ROWS 65536

/* What processes tell each other first. The few values follow, and then their strings' bytes. */
typedef struct Outline
{
	uint64 rows;
	int64 min;
	int64 max;
	int value_count; /* -1 once they are many */
	bool gave_up;
} Outline;

struct FlakeKeySet
{
	MemoryContext context;
	FlakeKeySetLimits limits;
	Outline outline;

	int64 *values;
	FlakeString *strings; /* or NULL */
	FlakeArena *arena;
	uint16 *slots; /* a hash table of indexes of values, from 1 */

	FlakeKeyFilter bitmap;
	int64 *list;
	Size list_length;
	Size list_capacity;

	FlakeKeyFilter filter;
};

FlakeKeySet *
flake_key_set_create(FlakeKeySetLimits limits, bool keeps_strings)
{
	FlakeKeySet *set = palloc0(sizeof(FlakeKeySet));

	set->context = CurrentMemoryContext;
	set->limits = limits;
	set->outline = (Outline){.min = PG_INT64_MAX, .max = PG_INT64_MIN};
	set->values = palloc(sizeof(int64) * FEW_VALUES);
	set->strings = keeps_strings ? palloc(sizeof(FlakeString) * FEW_VALUES) : NULL;
	set->arena = flake_arena_create(CurrentMemoryContext);
	set->slots = palloc0(sizeof(uint16) << SLOT_BITS);
	set->bitmap.form = FLAKE_FILTER_BITMAP;
	return set;
}

Size
flake_key_set_bytes(const FlakeKeySet *set)
{
	return sizeof(uint64) * (set->list_capacity + set->bitmap.length + set->filter.length);
}

static void
free_bits(FlakeKeyFilter *filter)
{
	if (filter->bits != NULL)
		pfree(filter->bits);
	filter->bits = NULL;
	filter->length = 0;
}

static void
free_many(FlakeKeySet *set)
{
	free_bits(&set->bitmap);
	if (set->list != NULL)
		pfree(set->list);
	set->list = NULL;
	set->list_length = set->list_capacity = 0;
}

static void
allocate_bits(const FlakeKeySet *set, FlakeKeyFilter *filter, Size least_length)
{
	filter->length = pg_nextpower2_64(Max(least_length, 2));
	filter->bits = MemoryContextAllocZero(set->context, sizeof(uint64) * filter->length);
}

/* Of a bitmap for this range. */
static uint64
elements_between(int64 min, int64 max)
{
	return (uint64) ((max >> 6) - (min >> 6)) + 1;
}

static void
insert_all(FlakeKeyFilter *filter, const int64 *words, Size count)
{
	for (Size first = 0; first < count; first += FLAKE_PARTITION_ROWS)
	{
		CHECK_FOR_INTERRUPTS();
		flake_key_filter_insert(filter, words + first, Min(count - first, FLAKE_PARTITION_ROWS));
	}
}

/* Into a filter that is still empty. */
static void
insert_bitmap(FlakeKeyFilter *filter, const FlakeKeyFilter *bitmap)
{
	for (int64 number = bitmap->min >> 6; bitmap->bits != NULL && number <= bitmap->max >> 6;
		 number++)
	{
		uint64 bits = *flake_bitmap_element(bitmap, number);
		int64 words[64];
		int count = 0;

		if (filter->form == FLAKE_FILTER_BITMAP)
		{
			*flake_bitmap_element(filter, number) = bits;
			continue;
		}
		for (; bits != 0; bits &= bits - 1)
			words[count++] = number * 64 + pg_rightmost_one_pos64(bits);
		insert_all(filter, words, count);
	}
}

static void
widen_bitmap(FlakeKeySet *set, uint64 elements)
{
	FlakeKeyFilter *bitmap = &set->bitmap;

	if (elements > bitmap->length)
	{
		FlakeKeyFilter old = *bitmap;

		allocate_bits(set, bitmap, elements);
		insert_bitmap(bitmap, &old);
		free_bits(&old);
	}
	bitmap->min = set->outline.min;
	bitmap->max = set->outline.max;
}

static void
append_to_list(FlakeKeySet *set, const int64 *words, int count)
{
	if (set->list_length + count > set->list_capacity)
	{
		set->list_capacity = set->list_length * 3 / 2 + FLAKE_BATCH_ROWS;
		set->list = set->list
						? repalloc_huge(set->list, sizeof(int64) * set->list_capacity)
						: MemoryContextAlloc(set->context, sizeof(int64) * set->list_capacity);
	}
	memcpy(set->list + set->list_length, words, sizeof(int64) * count);
	set->list_length += count;
}

static uint64
most_rows(const FlakeKeySet *set, Size bytes_per_row)
{
	return Min(Max(set->limits.sieved_rows, CHEAP_ROWS), set->limits.bytes / bytes_per_row);
}

static void
add_many(FlakeKeySet *set, const int64 *words, int count)
{
	Outline *outline = &set->outline;
	uint64 elements = elements_between(outline->min, outline->max);

	outline->gave_up |= outline->rows > most_rows(set, sizeof(int64));
	if (outline->gave_up)
		free_many(set);
	else if (elements <= outline->rows + TINY_BITMAP)
	{
		widen_bitmap(set, elements);
		flake_key_filter_insert(&set->bitmap, words, count);
	}
	else
		append_to_list(set, words, count);
}

/* False if there is no room. Strings are compared too, since those of one word may differ. */
static inline bool
add_value(FlakeKeySet *set, int64 word, FlakeString string)
{
	uint32 slot = (uint32) (flake_hash_word(word, 0) >> (64 - SLOT_BITS));
	int index;

	string.length = Min(string.length, FLAKE_KEY_STRING_BYTES);
	for (; (index = set->slots[slot] - 1) >= 0; slot = (slot + 1) % (1 << SLOT_BITS))
	{
		if (set->values[index] == word &&
			(set->strings == NULL || flake_string_equal(set->strings[index], string)))
			return true;
	}
	if (set->outline.value_count == FEW_VALUES)
		return false;
	index = set->outline.value_count++;
	set->slots[slot] = (uint16) (index + 1);
	set->values[index] = word;
	if (set->strings != NULL)
		set->strings[index] = flake_string_copy(string, set->arena);
	return true;
}

static void
become_many(FlakeKeySet *set)
{
	add_many(set, set->values, set->outline.value_count);
	set->outline.value_count = -1;
}

static void
widen_outline(Outline *outline, uint64 rows, int64 min, int64 max)
{
	outline->rows += rows;
	outline->min = Min(outline->min, min);
	outline->max = Max(outline->max, max);
}

void
flake_key_set_add(FlakeKeySet *set, const int64 *words, const FlakeVector *strings, int count)
{
	FlakeBounds range = flake_integers_range(words, count);
	int row = 0;

	widen_outline(&set->outline, count, range.low, range.high);
	if (set->outline.value_count >= 0)
	{
		while (row < count &&
			   add_value(set, words[row],
						 set->strings ? flake_vector_string(strings, row) : flake_empty_string))
			row++;
		if (row == count)
			return;
		become_many(set);
	}
	add_many(set, words + row, count - row);
}

static FlakeString
describe(FlakeKeySet *set)
{
	int count = Max(set->outline.value_count, 0);
	Size most = sizeof(Outline) + count * (sizeof(int64) + 1 + FLAKE_KEY_STRING_BYTES);
	char *start = flake_arena_alloc(set->arena, most);
	char *next = start + sizeof(Outline) + sizeof(int64) * count;

	memcpy(start, &set->outline, sizeof(Outline));
	memcpy(start + sizeof(Outline), set->values, sizeof(int64) * count);
	for (int index = 0; set->strings != NULL && index < count; index++)
	{
		*next++ = (char) set->strings[index].length;
		memcpy(next, set->strings[index].data, set->strings[index].length);
		next += set->strings[index].length;
	}
	return (FlakeString){start, (uint32) (next - start)};
}

/* Adds another process's few values. False if they become too many. */
static bool
add_described(FlakeKeySet *set, const char *description)
{
	int count = ((const Outline *) description)->value_count;
	const int64 *values = (const int64 *) (description + sizeof(Outline));
	const char *next = (const char *) (values + Max(count, 0));

	for (int index = 0; index < count; index++)
	{
		FlakeString string = flake_empty_string;

		if (set->strings != NULL)
		{
			string = (FlakeString){next + 1, (uint8) next[0]};
			next += 1 + string.length;
		}
		if (!add_value(set, values[index], string))
			return false;
	}
	return count >= 0;
}

/* Afterwards all processes have the same outline, and the same values if those are few. */
static void
pool_outlines(FlakeKeySet *set, FlakeStage *stage)
{
	FlakeString *descriptions = flake_all_gather(stage, describe(set), set->arena);
	bool are_few = set->outline.value_count >= 0;

	for (int process = 0; process < flake_processes(stage); process++)
	{
		const Outline *other = (const Outline *) descriptions[process].data;

		if (process == flake_own_process(stage))
			continue;
		widen_outline(&set->outline, other->rows, other->min, other->max);
		set->outline.gave_up |= other->gave_up;
		are_few = are_few && add_described(set, descriptions[process].data);
	}
	if (!are_few && set->outline.value_count > 0)
		append_to_list(set, set->values, set->outline.value_count);
	if (!are_few)
		set->outline.value_count = -1;
}

/* "rows" is at least the number of distinct words. */
static void
choose_form(FlakeKeySet *set, uint64 rows)
{
	FlakeKeyFilter *filter = &set->filter;
	uint64 elements = elements_between(filter->min, filter->max);
	uint64 worth_clearing = rows + set->limits.sieved_rows / SIEVED_ROWS_PER_ELEMENT;
	uint64 most = Min(Max(SMALL_BITMAP, rows * BITMAP_ELEMENTS_PER_ROW), worth_clearing);

	if (elements <= Max(TINY_BITMAP, Min(most, set->limits.bytes / sizeof(uint64) / 2)))
	{
		filter->form = FLAKE_FILTER_BITMAP;
		allocate_bits(set, filter, Max(elements, TINY_BITMAP));
	}
	else
	{
		filter->form = FLAKE_FILTER_BLOOM;
		allocate_bits(set, filter, Max(rows / BLOOM_ROWS_PER_ELEMENT, Min(rows, SMALL_BLOOM)));
	}
}

static int
compare_words(const void *left, const void *right)
{
	return (*(const int64 *) left > *(const int64 *) right) -
		   (*(const int64 *) left < *(const int64 *) right);
}

static int
compare_strings(const void *left, const void *right)
{
	return flake_string_compare(*(const FlakeString *) left, *(const FlakeString *) right);
}

static void
finish_few(FlakeKeySet *set)
{
	FlakeKeyFilter *filter = &set->filter;
	int count = set->outline.value_count;

	qsort(set->values, count, sizeof(int64), compare_words);
	if (set->strings != NULL)
		qsort(set->strings, count, sizeof(FlakeString), compare_strings);
	filter->value_count = count;
	filter->words = set->values;
	filter->strings = set->strings;
	if (count == 0)
		return;
	choose_form(set, count);
	insert_all(filter, set->values, count);
}

static bool
is_whole_range(const FlakeKeyFilter *filter)
{
	return filter->form == FLAKE_FILTER_BITMAP &&
		   pg_popcount((const char *) filter->bits, (int) (sizeof(uint64) * filter->length)) ==
			   (uint64) filter->max - filter->min + 1;
}

const FlakeKeyFilter *
flake_key_set_finish(FlakeKeySet *set, FlakeStage *pooling)
{
	FlakeKeyFilter *filter = &set->filter;
	const Outline *outline = &set->outline;

	if (pooling != NULL)
		pool_outlines(set, pooling);
	*filter =
		(FlakeKeyFilter){.form = FLAKE_FILTER_RANGE, .min = outline->min, .max = outline->max};
	if (outline->value_count >= 0)
		finish_few(set);
	else if (!outline->gave_up && outline->rows <= most_rows(set, sizeof(int16)))
	{
		choose_form(set, outline->rows);
		insert_bitmap(filter, &set->bitmap);
		insert_all(filter, set->list, set->list_length);
		free_many(set);
		if (pooling != NULL)
			flake_pool_bits(pooling, filter->bits, filter->length);
	}
	free_many(set);
	if (is_whole_range(filter))
	{
		filter->form = FLAKE_FILTER_RANGE;
		free_bits(filter);
	}
	return filter;
}
