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
#include "src/base/settings.h"
#include "src/scan/aggregate/group_table.h"

#define FIRST_SLOTS 256
#define FIRST_CHUNK_ROWS 16
#define LARGEST_CHUNK_BYTES ((Size) 16 * 1024 * 1024)

/* Beyond this size the table leaves the CPU's cache, and probes are prefetched. */
#define CACHED_BYTES ((Size) 256 * 1024)
#define PREFETCH_DISTANCE (FLAKE_HASHES_AHEAD / 3)

/* With more keys, their NULL flags do not fit in the word that holds the hash. */
#define MOST_PLAIN_KEYS 15

/* Keys of a fixed length up to this lie in the row. */
#define LONGEST_INLINE_KEY 16

/* User addresses are below 2^48 on every platform unless a program asks for more. */
#define ADDRESS_MASK ((UINT64CONST(1) << 48) - 1)
#define slot_tag(hash) ((hash) << 48)
#define slot_group(slot) ((FlakeGroup) (uintptr_t) ((slot) &ADDRESS_MASK))

typedef struct Key
{
	FlakeGroupKey spec;
	FlakeEquality equality;
	bool is_word;
	int offset;
	int bytes_offset; /* where a short string's bytes lie in the row, or 0 */
	int first_offset; /* equals "offset" if the normal form is the value */
	FmgrInfo equals;  /* FLAKE_EQUALITY_OTHER only */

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
	int compared_count;		 /* the others are carried */
	uint64 identifying_bits; /* of a row's first word: not the NULL flags of carried values */
	bool clustered;
	Key *keys;
	FlakeHashKey *hash_keys; /* for the normal forms */
	const Key *remote_key;	 /* one whose bytes lie outside the row, or NULL */
	int states_offset;
	Size row_bytes;

	MemoryContext context; /* for all below */
	FlakeArena *strings;
	List *chunks;
	int used_chunks;
	Chunk *last_chunk; /* of those in use */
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
	FlakeEquality equality = key->equality;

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
	else if (!key->is_word && OidIsValid(key->spec.equals_operator))
		table->remote_key = key;
}

static void
prepare_comparison(FlakeGroupTable *table, Key *key)
{
	FlakeHashKey *hash_key = &table->hash_keys[table->compared_count++];
	Oid function = get_opcode(key->spec.equals_operator);

	key->equality = flake_equality_of(function, key->spec.collation);
	if (key->equality == FLAKE_EQUALITY_OTHER)
	{
		fmgr_info(function, &key->equals);
		if (!table->clustered)
			flake_hash_key_init(hash_key, key->spec.type, key->spec.equals_operator, false,
								key->spec.collation);
	}
	else if (key->equality == FLAKE_EQUALITY_WORD || key->equality == FLAKE_EQUALITY_FLOAT)
		hash_key->equality = FLAKE_EQUALITY_WORD;
	else
		hash_key->equality = FLAKE_EQUALITY_BYTES;
}

FlakeGroupTable *
flake_group_table_create(const FlakeGroupKey *keys, int key_count, Size state_bytes, bool clustered)
{
	FlakeGroupTable *table = palloc0(sizeof(FlakeGroupTable));

	table->key_count = key_count;
	table->clustered = clustered;
	table->keys = palloc0(sizeof(Key) * key_count);
	table->hash_keys = palloc0(sizeof(FlakeHashKey) * key_count);
	table->states_offset =
		MAXALIGN((FLAKE_GROUP_HASH_BITS + FLAKE_GROUP_KEY_IS_NULL + key_count + 7) / 8);
	for (int index = 0; index < key_count; index++)
	{
		table->keys[index].spec = keys[index];
		if (OidIsValid(keys[index].equals_operator))
			prepare_comparison(table, &table->keys[index]);
		lay_out_key(table, &table->keys[index]);
	}
	table->identifying_bits =
		PG_UINT64_MAX >>
		Max(64 - FLAKE_GROUP_HASH_BITS - FLAKE_GROUP_KEY_IS_NULL - table->compared_count, 0);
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
	table->used_chunks = 0;
	table->last_chunk = NULL;
	table->largest_chunk_bytes = Min(memory_limit / 8, LARGEST_CHUNK_BYTES);
	table->chunk_bytes = 0;
	table->count = 0;
	table->slot_memory = NULL;
	resize_slots(table, FIRST_SLOTS);
}

void
flake_group_table_clear(FlakeGroupTable *table)
{
	bool is_sparse = table->count * 16 < table->slot_count && table->slot_count > FIRST_SLOTS;

	for (int index = 0; index < table->used_chunks; index++)
		((Chunk *) list_nth(table->chunks, index))->count = 0;
	flake_arena_reset(table->strings);
	table->used_chunks = 0;
	table->last_chunk = NULL;
	table->count = 0;
	if (is_sparse)
		resize_slots(table, table->slot_count / 2);
	else
		memset(table->slots, 0, table->slot_count * sizeof(uint64));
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
		   (table->clustered ? 0 : slots_needed(table, flake_batch_rows) * sizeof(uint64));
}

static void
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
	table->chunk_bytes += bytes;
	MemoryContextSwitchTo(caller);
}

static pg_noinline void
start_chunk(FlakeGroupTable *table)
{
	if (table->used_chunks == list_length(table->chunks))
		add_chunk(table);
	table->last_chunk = list_nth(table->chunks, table->used_chunks++);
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
	if (key->equality == FLAKE_EQUALITY_PADDED)
		*(FlakeString *) (group + key->offset) = flake_string_unpadded(*first);
	else if (key->offset != key->first_offset)
		*(FlakeString *) (group + key->offset) = keep_string(table, &key->normal, row);
}

static FLAKE_INLINE int
compared_count(const FlakeGroupTable *table, Shape shape)
{
	return shape == ONE_PLAIN_WORD ? 1 : table->compared_count;
}

static FLAKE_INLINE FlakeGroup
make_group(FlakeGroupTable *table, uint64 hash, int row, Shape shape)
{
	FlakeGroup group;
	int index = 0;

	if (unlikely(table->last_chunk == NULL ||
				 table->last_chunk->count == table->last_chunk->capacity))
		start_chunk(table);
	group = table->last_chunk->rows + table->last_chunk->count++ * table->row_bytes;

	/* In fixed steps, which need no call. The excess falls on the next row or the padding. */
	for (Size offset = 0; offset < table->row_bytes; offset += FLAKE_PADDING)
	{
		memset(group + offset, 0, FLAKE_PADDING);
		pg_compiler_barrier();
	}
	*(uint64 *) group = hash;
	for (; shape != ANY_KEYS && index < compared_count(table, shape); index++)
		((int64 *) group)[1 + index] = table->keys[index].normal.ints[row];
	for (; index < table->key_count; index++)
	{
		const Key *key = &table->keys[index];

		if (flake_vector_is_null(&key->normal, row))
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
	bool same = (cells[0] & table->identifying_bits) == hash;

	for (int index = 0; index < compared_count(table, shape); index++)
		same &= cells[1 + index] == table->keys[index].normal.ints[row];
	return same;
}

static FLAKE_INLINE bool
has_keys(FlakeGroupTable *table, FlakeGroup group, int row, FlakeArena *arena)
{
	for (int index = 0; index < table->compared_count; index++)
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
		if (!same &&
			(key->equality != FLAKE_EQUALITY_OTHER || !equal_by_function(key, group, row, arena)))
			return false;
	}
	return true;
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
probe(FlakeGroupTable *table, const uint64 *hashes, FlakeGroup *groups, FlakeRows made, Shape shape,
	  bool inserts)
{
	FlakeGroup *new_groups = unconstify(FlakeGroup *, made.groups);
	uint64 *slots = table->slots;
	uint64 mask = table->slot_count - 1;
	int shift = table->shift;
	bool prefetch = table->count * table->row_bytes > CACHED_BYTES;
	int new_count = 0;

	for (int row = 0; prefetch && row < FLAKE_HASHES_AHEAD; row++)
		__builtin_prefetch(&slots[hashes[row] >> shift]);
	for (int row = 0; row < made.count; row++)
	{
		uint64 hash = hashes[row];
		FlakeGroup group;

		if (prefetch)
			prefetch_probes(table, &hashes[row], shape);
		for (uint64 index = hash >> shift;; index = (index + 1) & mask)
		{
			uint64 slot = slots[index];

			group = NULL;
			if (slot == 0 && !inserts)
				break;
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

/* Notes the keys of a batch and their normal forms. */
static Shape
take_keys(FlakeGroupTable *table, const FlakeVector *keys, int count, FlakeArena *arena)
{
	bool plain = table->key_count <= MOST_PLAIN_KEYS;

	for (int index = 0; index < table->key_count; index++)
	{
		Key *key = &table->keys[index];

		key->input = &keys[index];
		key->normal = flake_normal_form(key->equality, key->input, count, arena);
		if (index >= table->compared_count)
			continue;
		if (!key->is_word)
			flake_vector_to_numeric_bytes(&key->normal, count, arena);
		plain &= key->equality == FLAKE_EQUALITY_WORD && key->normal.nulls == NULL;
	}
	if (!plain)
		return ANY_KEYS;
	return table->compared_count == 1 ? ONE_PLAIN_WORD : PLAIN_WORDS;
}

static uint64 *
hash_keys(FlakeGroupTable *table, int count, FlakeArena *arena)
{
	FlakeVector *normal = flake_arena_array(arena, FlakeVector, table->compared_count);
	uint64 *hashes = flake_group_hashes_alloc(arena, count);
	const uint64 *whole;

	for (int index = 0; index < table->compared_count; index++)
		normal[index] = table->keys[index].normal;
	whole = flake_hash_keys(table->hash_keys, normal, table->compared_count, count, arena);
	for (int row = 0; row < count; row++)
		hashes[row] = whole[row] >> (64 - FLAKE_GROUP_HASH_BITS);
	return hashes;
}

static FLAKE_INLINE int
probe_shape(FlakeGroupTable *table, const uint64 *hashes, FlakeGroup *groups, FlakeRows made,
			Shape shape, bool inserts)
{
	if (shape == ONE_PLAIN_WORD)
		return probe(table, hashes, groups, made, ONE_PLAIN_WORD, inserts);
	if (shape == PLAIN_WORDS)
		return probe(table, hashes, groups, made, PLAIN_WORDS, inserts);
	return probe(table, hashes, groups, made, ANY_KEYS, inserts);
}

static FlakeGroup
last_group(const FlakeGroupTable *table)
{
	const Chunk *chunk = table->last_chunk;

	return chunk ? chunk->rows + (chunk->count - 1) * table->row_bytes : NULL;
}

static int
follow_clusters(FlakeGroupTable *table, FlakeGroup *groups, FlakeRows made)
{
	FlakeGroup *new_groups = unconstify(FlakeGroup *, made.groups);
	FlakeGroup group = last_group(table);
	int new_count = 0;

	for (int row = 0; row < made.count; row++)
	{
		if (group == NULL || !has_keys(table, group, row, made.arena))
			group = new_groups[new_count++] = make_group(table, 0, row, ANY_KEYS);
		groups[row] = group;
	}
	return new_count;
}

int
flake_group_table_continuing(FlakeGroupTable *table, const FlakeVector *keys, int count,
							 FlakeArena *arena)
{
	FlakeGroup group = last_group(table);
	int row = 0;

	take_keys(table, keys, count, arena);
	while (group != NULL && row < count && has_keys(table, group, row, arena))
		row++;
	return row;
}

uint64 *
flake_group_table_hash(FlakeGroupTable *table, const FlakeVector *keys, int count,
					   FlakeArena *arena)
{
	take_keys(table, keys, count, arena);
	return hash_keys(table, count, arena);
}

const uint64 *
flake_group_table_look_up(FlakeGroupTable *table, const FlakeVector *keys, const uint64 *hashes,
						  int count, FlakeGroup *groups, FlakeArena *arena)
{
	Shape shape = take_keys(table, keys, count, arena);

	if (hashes == NULL)
		hashes = hash_keys(table, count, arena);
	probe_shape(table, hashes, groups, (FlakeRows){NULL, count, arena}, shape, false);
	return hashes;
}

FlakeRows
flake_group_table_find(FlakeGroupTable *table, const FlakeVector *keys, const uint64 *hashes,
					   int count, FlakeGroup *groups, FlakeArena *arena)
{
	FlakeRows made = {flake_arena_array(arena, FlakeGroup, count), count, arena};
	Shape shape = take_keys(table, keys, count, arena);

	if (table->clustered)
		made.count = follow_clusters(table, groups, made);
	else
	{
		if (slots_needed(table, count) > table->slot_count)
			resize_slots(table, slots_needed(table, count));
		made.count = probe_shape(table, hashes ? hashes : hash_keys(table, count, arena), groups,
								 made, shape, true);
	}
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

	while (count < most && cursor->chunk < table->used_chunks)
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
