/*
 * The hash table of groups.
 *
 * A row is its head, a cell for each key in normal form, a cell for each key's first value where
 * that can differ (1.0 and 1.00), and the states. A cell is a word or a FlakeString.
 */
#include "postgres.h"

#include <sys/mman.h>

#include "executor/executor.h"
#include "miscadmin.h"
#include "port/pg_bitutils.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"

#include "src/base/cpu.h"
#include "src/base/datum.h"
#include "src/base/decimal.h"
#include "src/scan/aggregate/group_table.h"

#define FIRST_SLOTS 256
#define FIRST_CHUNK_ROWS 16
#define LARGEST_CHUNK_BYTES ((Size) 16 * 1024 * 1024)
#define HUGE_PAGE_BYTES ((Size) 2 * 1024 * 1024)

/* Beyond this many slots the table leaves the CPU's cache, and probes are prefetched. */
#define CACHED_SLOTS 16384
#define PREFETCH_DISTANCE 12

/* User addresses are below 2^48 on every platform unless a program asks for more. */
#define ADDRESS_MASK ((UINT64CONST(1) << 48) - 1)
#define slot_tag(hash) (((hash) << 32) & ~ADDRESS_MASK)
#define slot_group(slot) ((FlakeGroup) (uintptr_t) ((slot) &ADDRESS_MASK))

#define NULL_HASH UINT64CONST(0x6e756c6c6b657921)

typedef struct Key
{
	FlakeGroupKey spec;
	bool is_word;
	int offset;
	int first_offset; /* equals "offset" if the normal form is the value */
	FmgrInfo hash;	  /* FLAKE_EQUALITY_OTHER only */
	FmgrInfo equals;

	/* For the batch at hand. */
	const FlakeVector *input;
	FlakeVector normal;
} Key;

typedef struct Chunk
{
	char *rows;
	Size count;
	Size capacity;
} Chunk;

struct FlakeGroupTable
{
	int key_count;
	Key *keys;
	int states_offset;
	Size row_bytes;

	MemoryContext context; /* for all below */
	FlakeArena *strings;
	List *chunks;
	Chunk *last_chunk;
	Size largest_chunk_bytes;
	Size chunk_bytes;
	uint64 count;
	void *slot_memory;
	uint64 *slots;
	uint64 slot_count;
	int shift;
};

/* Touching fresh memory costs several times less in huge pages. "block" gets what to pfree. */
static void *
allocate_large(MemoryContext context, Size bytes, void **block)
{
	char *start;

	if (bytes < HUGE_PAGE_BYTES)
		return *block = MemoryContextAlloc(context, bytes + FLAKE_PADDING);
	*block = MemoryContextAllocHuge(context, bytes + FLAKE_PADDING + HUGE_PAGE_BYTES);
	start = (char *) TYPEALIGN(HUGE_PAGE_BYTES, *block);
#ifdef MADV_HUGEPAGE
	(void) madvise(start, TYPEALIGN_DOWN(HUGE_PAGE_BYTES, bytes), MADV_HUGEPAGE);
#endif
	return start;
}

static void
resize_slots(FlakeGroupTable *table, uint64 slot_count)
{
	uint64 mask = slot_count - 1;
	ListCell *cell;

	if (table->slot_memory != NULL)
		pfree(table->slot_memory);
	table->slot_memory = NULL;
	table->slots = allocate_large(table->context, slot_count * sizeof(uint64), &table->slot_memory);
	memset(table->slots, 0, slot_count * sizeof(uint64));
	table->slot_count = slot_count;
	table->shift = 64 - pg_leftmost_one_pos64(slot_count);

	foreach(cell, table->chunks)
	{
		const Chunk *chunk = lfirst(cell);

		CHECK_FOR_INTERRUPTS();
		for (Size row = 0; row < chunk->count; row++)
		{
			const char *group = chunk->rows + row * table->row_bytes;
			const char *later = chunk->rows + Min(row + 32, chunk->count - 1) * table->row_bytes;
			uint64 hash = ((const FlakeGroupHead *) group)->hash;
			uint64 index = hash >> table->shift;

			__builtin_prefetch(
				&table->slots[((const FlakeGroupHead *) later)->hash >> table->shift]);
			while (table->slots[index] != 0)
				index = (index + 1) & mask;
			table->slots[index] = slot_tag(hash) | (uintptr_t) group;
		}
	}
}

static int
add_cell(FlakeGroupTable *table, bool is_word)
{
	int offset = table->states_offset;

	table->states_offset += is_word ? sizeof(int64) : sizeof(FlakeString);
	return offset;
}

static void
lay_out_key(FlakeGroupTable *table, Key *key)
{
	FlakeEquality equality = key->spec.equality;
	RegProcedure hash;
	RegProcedure other_side;

	key->is_word = key->spec.type.kind == FLAKE_INT || key->spec.type.kind == FLAKE_FLOAT;
	key->offset = key->first_offset = add_cell(table, key->is_word);
	if (equality == FLAKE_EQUALITY_FLOAT || equality == FLAKE_EQUALITY_PADDED ||
		equality == FLAKE_EQUALITY_NUMERIC)
		key->first_offset = add_cell(table, key->is_word);
	if (equality != FLAKE_EQUALITY_OTHER)
		return;
	if (!get_op_hash_functions(key->spec.equals_operator, &hash, &other_side))
		elog(ERROR, "could not find hash function for operator %u", key->spec.equals_operator);
	fmgr_info(hash, &key->hash);
	fmgr_info(get_opcode(key->spec.equals_operator), &key->equals);
}

FlakeGroupTable *
flake_group_table_create(const FlakeGroupKey *keys, int key_count, Size state_bytes)
{
	FlakeGroupTable *table = palloc0(sizeof(FlakeGroupTable));

	table->key_count = key_count;
	table->keys = palloc0(sizeof(Key) * key_count);
	table->states_offset = MAXALIGN(offsetof(FlakeGroupHead, key_is_null) + key_count);
	for (int index = 0; index < key_count; index++)
	{
		table->keys[index].spec = keys[index];
		lay_out_key(table, &table->keys[index]);
	}
	table->row_bytes = table->states_offset + state_bytes;
	table->context =
		AllocSetContextCreate(CurrentMemoryContext, "flake groups", ALLOCSET_DEFAULT_SIZES);
	return table;
}

int
flake_group_states_offset(const FlakeGroupTable *table)
{
	return table->states_offset;
}

void
flake_group_table_reset(FlakeGroupTable *table, Size memory_limit)
{
	MemoryContextReset(table->context);
	table->strings = flake_arena_create(table->context);
	table->chunks = NIL;
	table->last_chunk = NULL;
	table->largest_chunk_bytes = Min(memory_limit / 8, LARGEST_CHUNK_BYTES);
	table->chunk_bytes = 0;
	table->count = 0;
	table->slot_memory = NULL;
	resize_slots(table, FIRST_SLOTS);
}

uint64
flake_group_table_count(const FlakeGroupTable *table)
{
	return table->count;
}

/* At most half of the slots are used. Small tables grow faster, to be rebuilt less often. */
static uint64
slots_needed(const FlakeGroupTable *table, int more_groups)
{
	uint64 slot_count = table->slot_count;

	while ((table->count + more_groups) * 2 > slot_count)
		slot_count *= slot_count * sizeof(uint64) * 2 <= table->largest_chunk_bytes ? 4 : 2;
	return slot_count;
}

Size
flake_group_table_memory(const FlakeGroupTable *table)
{
	return table->chunk_bytes + table->strings->reserved +
		   slots_needed(table, FLAKE_BATCH_ROWS) * sizeof(uint64);
}

static pg_noinline void
add_chunk(FlakeGroupTable *table)
{
	MemoryContext caller = MemoryContextSwitchTo(table->context);
	Size bytes = Min(table->chunk_bytes, table->largest_chunk_bytes);
	Chunk *chunk = palloc0(sizeof(Chunk));
	void *block;

	bytes = Max(pg_prevpower2_size_t(bytes + 1) * 2, FIRST_CHUNK_ROWS * table->row_bytes);
	chunk->capacity = bytes / table->row_bytes;
	chunk->rows = allocate_large(table->context, bytes, &block);
	table->chunks = lappend(table->chunks, chunk);
	table->last_chunk = chunk;
	table->chunk_bytes += bytes;
	MemoryContextSwitchTo(caller);
}

static FlakeString
keep_string(FlakeGroupTable *table, const FlakeVector *vector, int row)
{
	char *bytes;

	if (vector->kind == FLAKE_BYTES)
		return flake_string_copy(flake_vector_string(vector, row), table->strings);
	bytes = flake_arena_alloc(table->strings, FLAKE_NUMERIC_BYTES);
	return (FlakeString){bytes,
						 flake_decimal_format(vector->ints[row], vector->scale,
											  flake_vector_display_scale(vector, row), bytes)};
}

static void
store_key(FlakeGroupTable *table, const Key *key, FlakeGroup group, int row)
{
	FlakeString *first = (FlakeString *) (group + key->first_offset);

	if (key->is_word)
	{
		*(int64 *) (group + key->offset) = key->normal.ints[row];
		*(int64 *) (group + key->first_offset) = key->input->ints[row];
		return;
	}
	*first = keep_string(table, key->input, row);
	if (key->spec.equality == FLAKE_EQUALITY_PADDED)
		*(FlakeString *) (group + key->offset) = flake_string_unpadded(*first);
	else if (key->offset != key->first_offset)
		*(FlakeString *) (group + key->offset) = keep_string(table, &key->normal, row);
}

static FLAKE_INLINE FlakeGroup
make_group(FlakeGroupTable *table, uint64 hash, int row, bool plain_words)
{
	FlakeGroupHead *head;
	FlakeGroup group;

	if (unlikely(table->last_chunk == NULL ||
				 table->last_chunk->count == table->last_chunk->capacity))
		add_chunk(table);
	group = table->last_chunk->rows + table->last_chunk->count++ * table->row_bytes;

	/* In fixed steps, which need no call. The excess falls on the next row or the padding. */
	for (Size offset = 0; offset < table->row_bytes; offset += FLAKE_PADDING)
	{
		memset(group + offset, 0, FLAKE_PADDING);
		pg_compiler_barrier();
	}
	head = (FlakeGroupHead *) group;
	head->hash = hash;
	for (int index = 0; index < table->key_count; index++)
	{
		const Key *key = &table->keys[index];

		if (plain_words)
			*(int64 *) (group + key->offset) = key->normal.ints[row];
		else if (flake_vector_is_null(&key->normal, row))
			head->key_is_null[index] = true;
		else
			store_key(table, key, group, row);
	}
	return group;
}

static pg_noinline bool
equal_by_function(Key *key, FlakeGroup group, int row, FlakeArena *arena)
{
	FlakeVector stored = {.kind = key->normal.kind, .lanes = group + key->offset};

	return DatumGetBool(FunctionCall2Coll(
		&key->equals, key->spec.collation, flake_vector_datum(&key->spec.type, &stored, 0, arena),
		flake_vector_datum(&key->spec.type, &key->normal, row, arena)));
}

static FLAKE_INLINE bool
has_keys(FlakeGroupTable *table, FlakeGroup group, int row, bool plain_words, FlakeArena *arena)
{
	for (int index = 0; index < table->key_count; index++)
	{
		Key *key = &table->keys[index];
		const char *cell = group + key->offset;
		bool is_null = !plain_words && flake_vector_is_null(&key->normal, row);
		bool same;

		if (is_null != ((FlakeGroupHead *) group)->key_is_null[index])
			return false;
		if (is_null)
			continue;
		if (plain_words || key->is_word)
			same = *(const int64 *) cell == key->normal.ints[row];
		else
			same = flake_short_string_equal(*(const FlakeString *) cell, key->normal.strings[row]);
		if (!same && (plain_words || key->spec.equality != FLAKE_EQUALITY_OTHER ||
					  !equal_by_function(key, group, row, arena)))
			return false;
	}
	return true;
}

static void
hash_key(Key *key, uint64 *hashes, int count, FlakeArena *arena)
{
	const FlakeVector *normal = &key->normal;

	if (key->spec.equality != FLAKE_EQUALITY_OTHER && key->is_word && normal->nulls == NULL)
	{
		for (int row = 0; row < count; row++)
			hashes[row] = flake_hash_word(normal->ints[row], hashes[row]);
		return;
	}
	for (int row = 0; row < count; row++)
	{
		if (flake_vector_is_null(normal, row))
			hashes[row] = flake_hash_word(NULL_HASH, hashes[row]);
		else if (key->spec.equality == FLAKE_EQUALITY_OTHER)
			hashes[row] =
				flake_hash_word(DatumGetUInt32(FunctionCall1Coll(
									&key->hash, key->spec.collation,
									flake_vector_datum(&key->spec.type, normal, row, arena))),
								hashes[row]);
		else if (key->is_word)
			hashes[row] = flake_hash_word(normal->ints[row], hashes[row]);
		else
			hashes[row] = flake_hash_string(normal->strings[row], hashes[row]);
	}
}

/* "plain_words" promises integer keys without NULLs in this batch. Returns how many are new. */
static FLAKE_INLINE int
probe(FlakeGroupTable *table, const uint64 *hashes, int count, FlakeGroup *groups,
	  FlakeGroup *new_groups, bool plain_words, FlakeArena *arena)
{
	uint64 *slots = table->slots;
	uint64 mask = table->slot_count - 1;
	int shift = table->shift;
	bool prefetch = table->slot_count > CACHED_SLOTS;
	int new_count = 0;

	for (int row = 0; row < count; row++)
	{
		uint64 hash = hashes[row];
		uint64 index = hash >> shift;

		if (prefetch)
		{
			uint64 soon = hashes[row + PREFETCH_DISTANCE];
			uint64 slot = slots[soon >> shift];

			__builtin_prefetch(&slots[hashes[row + 2 * PREFETCH_DISTANCE] >> shift]);
			__builtin_prefetch((slot & ~ADDRESS_MASK) == slot_tag(soon) ? slot_group(slot)
																		: (FlakeGroup) table);
		}
		for (;; index = (index + 1) & mask)
		{
			uint64 slot = slots[index];

			if (slot == 0)
			{
				groups[row] = new_groups[new_count++] = make_group(table, hash, row, plain_words);
				slots[index] = slot_tag(hash) | (uintptr_t) groups[row];
				break;
			}
			groups[row] = slot_group(slot);
			if ((slot & ~ADDRESS_MASK) == slot_tag(hash) &&
				has_keys(table, groups[row], row, plain_words, arena))
				break;
		}
	}
	return new_count;
}

FlakeRows
flake_group_table_find(FlakeGroupTable *table, const FlakeVector *keys, int count,
					   FlakeGroup *groups, FlakeArena *arena)
{
	uint64 *hashes = flake_arena_zeroed(arena, sizeof(uint64) * (count + 2 * PREFETCH_DISTANCE));
	FlakeGroup *new_groups = flake_arena_array(arena, FlakeGroup, count);
	bool plain_words = true;
	int new_count;

	for (int index = 0; index < table->key_count; index++)
	{
		Key *key = &table->keys[index];

		key->input = &keys[index];
		key->normal = flake_normal_form(key->spec.equality, key->input, count, arena);
		if (!key->is_word)
			flake_vector_to_numeric_bytes(&key->normal, count, arena);
		hash_key(key, hashes, count, arena);
		plain_words &= key->spec.equality == FLAKE_EQUALITY_WORD && key->normal.nulls == NULL;
	}
	if (slots_needed(table, count) > table->slot_count)
		resize_slots(table, slots_needed(table, count));
	new_count = plain_words ? probe(table, hashes, count, groups, new_groups, true, arena)
							: probe(table, hashes, count, groups, new_groups, false, arena);
	table->count += new_count;
	return (FlakeRows){new_groups, new_count, arena};
}

int
flake_group_table_next(const FlakeGroupTable *table, FlakeGroupCursor *cursor, FlakeGroup *groups,
					   int most)
{
	int count = 0;

	while (count < most && cursor->chunk < list_length(table->chunks))
	{
		const Chunk *chunk = list_nth(table->chunks, cursor->chunk);
		Size row = cursor->row;

		CHECK_FOR_INTERRUPTS();
		for (; count < most && row < chunk->count; row++)
		{
			groups[count] = chunk->rows + row * table->row_bytes;
			count += !((FlakeGroupHead *) groups[count])->is_gone;
		}
		cursor->row = row;
		if (row == chunk->count)
			*cursor = (FlakeGroupCursor){.chunk = cursor->chunk + 1};
	}
	return count;
}

FlakeVector
flake_group_table_key(const FlakeGroupTable *table, int index, FlakeRows rows)
{
	const Key *key = &table->keys[index];
	bool *nulls = flake_arena_array(rows.arena, bool, rows.count);
	void *lanes = flake_arena_array(rows.arena, FlakeString, rows.count);
	FlakeVector vector = {.kind = key->is_word ? key->spec.type.kind : FLAKE_BYTES, .lanes = lanes};

	for (int row = 0; row < rows.count; row++)
	{
		const char *cell = rows.groups[row] + key->first_offset;

		nulls[row] = ((const FlakeGroupHead *) rows.groups[row])->key_is_null[index];
		if (key->is_word)
			((int64 *) lanes)[row] = *(const int64 *) cell;
		else
			((FlakeString *) lanes)[row] =
				nulls[row] ? flake_empty_string : *(const FlakeString *) cell;
	}
	if (memchr(nulls, true, rows.count) != NULL)
		vector.nulls = nulls;
	if (key->spec.type.kind == FLAKE_DECIMAL)
		flake_vector_to_decimal(&vector, rows.count, rows.arena);
	return vector;
}
