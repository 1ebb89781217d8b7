/*
 * The hash table of groups.
 *
 * A row is its head, a cell for each key in normal form, a cell for each key's first value where
 * that can differ (1.0 and 1.00), and the states. A cell is a word or a FlakeString.
 */
#include "postgres.h"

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

/* Beyond this size the table leaves the CPU's cache, and probes are prefetched. */
#define CACHED_BYTES ((Size) 256 * 1024)
#define PREFETCH_DISTANCE 12

/* With more keys, their NULL flags do not fit in the word that holds the hash. */
#define MOST_PLAIN_KEYS 15

/* Keys of a fixed length up to this lie in the row. */
#define LONGEST_INLINE_KEY 16

/* User addresses are below 2^48 on every platform unless a program asks for more. */
#define ADDRESS_MASK ((UINT64CONST(1) << 48) - 1)
#define slot_tag(hash) ((hash) << 48)
#define slot_group(slot) ((FlakeGroup) (uintptr_t) ((slot) &ADDRESS_MASK))

#define NULL_HASH UINT64CONST(0x6e756c6c6b657921)

typedef struct Key
{
	FlakeGroupKey spec;
	bool is_word;
	int offset;
	int bytes_offset; /* where a short string's bytes lie in the row, or 0 */
	int first_offset; /* equals "offset" if the normal form is the value */
	FmgrInfo hash;	  /* FLAKE_EQUALITY_OTHER only */
	FmgrInfo equals;

	/* For the batch at hand. */
	const FlakeVector *input;
	FlakeVector normal;
} Key;

/* What the keys of a batch are. Plain words are integers without NULLs. */
typedef enum Shape
{
	ONE_PLAIN_WORD,
	PLAIN_WORDS,
	ANY_KEYS
} Shape;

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
	const Key *remote_key; /* one whose bytes lie outside the row, or NULL */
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

static void
resize_slots(FlakeGroupTable *table, uint64 slot_count)
{
	uint64 mask = slot_count - 1;
	ListCell *cell;

	if (table->slot_memory != NULL)
		pfree(table->slot_memory);
	table->slot_memory = NULL;
	table->slots =
		flake_alloc_large(table->context, slot_count * sizeof(uint64), &table->slot_memory);
	memset(table->slots, 0, slot_count * sizeof(uint64));
	table->slot_count = slot_count;
	table->shift = FLAKE_GROUP_HASH_BITS - pg_leftmost_one_pos64(slot_count);

	foreach(cell, table->chunks)
	{
		const Chunk *chunk = lfirst(cell);

		CHECK_FOR_INTERRUPTS();
		for (Size row = 0; row < chunk->count; row++)
		{
			const char *group = chunk->rows + row * table->row_bytes;
			const char *later = chunk->rows + Min(row + 32, chunk->count - 1) * table->row_bytes;
			uint64 hash = flake_group_hash(group);
			uint64 index = hash >> table->shift;

			__builtin_prefetch(&table->slots[flake_group_hash(later) >> table->shift]);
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
	if (!key->is_word && key->spec.type.length > 0 && key->spec.type.length <= LONGEST_INLINE_KEY)
	{
		key->bytes_offset = table->states_offset;
		table->states_offset += MAXALIGN(key->spec.type.length);
	}
	else if (!key->is_word)
		table->remote_key = key;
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
	table->states_offset =
		MAXALIGN((FLAKE_GROUP_HASH_BITS + FLAKE_GROUP_KEY_IS_NULL + key_count + 7) / 8);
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

/* At most two thirds of the slots are used. Small tables grow faster, to be rebuilt less often. */
static uint64
slots_needed(const FlakeGroupTable *table, int more_groups)
{
	uint64 slot_count = table->slot_count;

	while ((table->count + more_groups) * 3 > slot_count * 2)
		slot_count *= slot_count * sizeof(uint64) * 8 <= table->largest_chunk_bytes ? 4 : 2;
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
	chunk->rows = flake_alloc_large(table->context, bytes, &block);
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
	if (key->bytes_offset > 0)
	{
		memcpy(group + key->bytes_offset, key->normal.strings[row].data, key->spec.type.length);
		*first = (FlakeString){group + key->bytes_offset, key->spec.type.length};
		return;
	}
	*first = keep_string(table, key->input, row);
	if (key->spec.equality == FLAKE_EQUALITY_PADDED)
		*(FlakeString *) (group + key->offset) = flake_string_unpadded(*first);
	else if (key->offset != key->first_offset)
		*(FlakeString *) (group + key->offset) = keep_string(table, &key->normal, row);
}

static FLAKE_INLINE int
key_count(const FlakeGroupTable *table, Shape shape)
{
	return shape == ONE_PLAIN_WORD ? 1 : table->key_count;
}

static FLAKE_INLINE FlakeGroup
make_group(FlakeGroupTable *table, uint64 hash, int row, Shape shape)
{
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
	*(uint64 *) group = hash;
	for (int index = 0; index < key_count(table, shape); index++)
	{
		const Key *key = &table->keys[index];

		if (shape != ANY_KEYS)
			*(int64 *) (group + key->offset) = key->normal.ints[row];
		else if (flake_vector_is_null(&key->normal, row))
			flake_group_set_flag(group, FLAKE_GROUP_KEY_IS_NULL + index);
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
has_plain_keys(const FlakeGroupTable *table, FlakeGroup group, uint64 hash, int row, Shape shape)
{
	const int64 *cells = (const int64 *) group;
	bool same = cells[0] == (int64) hash;

	for (int index = 0; index < key_count(table, shape); index++)
		same &= cells[1 + index] == table->keys[index].normal.ints[row];
	return same;
}

static FLAKE_INLINE bool
has_keys(FlakeGroupTable *table, FlakeGroup group, int row, FlakeArena *arena)
{
	for (int index = 0; index < table->key_count; index++)
	{
		Key *key = &table->keys[index];
		const char *cell = group + key->offset;
		bool is_null = flake_vector_is_null(&key->normal, row);
		bool same;

		if (is_null != flake_group_flag(group, FLAKE_GROUP_KEY_IS_NULL + index))
			return false;
		if (is_null)
			continue;
		if (key->is_word)
			same = *(const int64 *) cell == key->normal.ints[row];
		else
			same = flake_string_equal(*(const FlakeString *) cell, key->normal.strings[row]);
		if (!same && (key->spec.equality != FLAKE_EQUALITY_OTHER ||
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

/* The row that the first probe for this hash finds, or else one that is cached. */
static FLAKE_INLINE const char *
likely_group(const FlakeGroupTable *table, uint64 hash, const char *otherwise)
{
	uint64 slot = table->slots[hash >> table->shift];

	return (slot & ~ADDRESS_MASK) == slot_tag(hash) && slot != 0 ? slot_group(slot) : otherwise;
}

/* A probe misses the cache on its slot, its row and its string in turn. Starts each ahead of time.
 */
static FLAKE_INLINE void
prefetch_probes(const FlakeGroupTable *table, const uint64 *hashes, Shape shape)
{
	const char *first = ((const Chunk *) linitial(table->chunks))->rows;
	const char *group = likely_group(table, hashes[2 * PREFETCH_DISTANCE], first);

	__builtin_prefetch(&table->slots[hashes[3 * PREFETCH_DISTANCE] >> table->shift]);
	__builtin_prefetch(group);
	__builtin_prefetch(group + table->row_bytes - 1);
	if (shape == ANY_KEYS && table->remote_key != NULL)
	{
		const FlakeString *string =
			(const FlakeString *) (likely_group(table, hashes[PREFETCH_DISTANCE], first) +
								   table->remote_key->offset);

		__builtin_prefetch(string->data);
		__builtin_prefetch(string->data + string->length);
	}
}

/* Returns how many groups are new. */
static FLAKE_INLINE int
probe(FlakeGroupTable *table, const uint64 *hashes, FlakeGroup *groups, FlakeRows made, Shape shape)
{
	FlakeGroup *new_groups = unconstify(FlakeGroup *, made.groups);
	uint64 *slots = table->slots;
	uint64 mask = table->slot_count - 1;
	int shift = table->shift;
	bool prefetch = table->chunk_bytes > CACHED_BYTES;
	int new_count = 0;

	for (int row = 0; row < made.count; row++)
	{
		uint64 hash = hashes[row];
		FlakeGroup group;

		if (prefetch)
			prefetch_probes(table, &hashes[row], shape);
		for (uint64 index = hash >> shift;; index = (index + 1) & mask)
		{
			uint64 slot = slots[index];

			if (slot == 0)
			{
				group = new_groups[new_count++] = make_group(table, hash, row, shape);
				slots[index] = slot_tag(hash) | (uintptr_t) group;
				break;
			}
			group = slot_group(slot);
			if ((slot & ~ADDRESS_MASK) == slot_tag(hash) &&
				(shape == ANY_KEYS ? has_keys(table, group, row, made.arena)
								   : has_plain_keys(table, group, hash, row, shape)))
				break;
		}
		groups[row] = group;
	}
	return new_count;
}

FlakeRows
flake_group_table_find(FlakeGroupTable *table, const FlakeVector *keys, int count,
					   FlakeGroup *groups, FlakeArena *arena)
{
	uint64 *hashes = flake_arena_zeroed(arena, sizeof(uint64) * (count + 3 * PREFETCH_DISTANCE));
	FlakeRows made = {flake_arena_array(arena, FlakeGroup, count), count, arena};
	bool plain = table->key_count <= MOST_PLAIN_KEYS;

	for (int index = 0; index < table->key_count; index++)
	{
		Key *key = &table->keys[index];

		key->input = &keys[index];
		key->normal = flake_normal_form(key->spec.equality, key->input, count, arena);
		if (!key->is_word)
			flake_vector_to_numeric_bytes(&key->normal, count, arena);
		hash_key(key, hashes, count, arena);
		plain &= key->spec.equality == FLAKE_EQUALITY_WORD && key->normal.nulls == NULL;
	}
	for (int row = 0; row < count; row++)
		hashes[row] >>= 64 - FLAKE_GROUP_HASH_BITS;
	if (slots_needed(table, count) > table->slot_count)
		resize_slots(table, slots_needed(table, count));

	if (!plain)
		made.count = probe(table, hashes, groups, made, ANY_KEYS);
	else if (table->key_count == 1)
		made.count = probe(table, hashes, groups, made, ONE_PLAIN_WORD);
	else
		made.count = probe(table, hashes, groups, made, PLAIN_WORDS);
	table->count += made.count;
	return made;
}

void
flake_group_table_prefetch(const FlakeGroupTable *table, const FlakeGroup *groups, int count)
{
	if (table->chunk_bytes <= CACHED_BYTES)
		return;
	for (int row = 0; row < count; row++)
	{
		__builtin_prefetch(groups[row] + table->states_offset);
		__builtin_prefetch(groups[row] + table->row_bytes - 1);
	}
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
			count += !flake_group_flag(groups[count], FLAKE_GROUP_IS_GONE);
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

		nulls[row] = flake_group_flag(rows.groups[row], FLAKE_GROUP_KEY_IS_NULL + index);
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
