/*
 * After its head, a row has a cell for each key in normal form, and another for the key's first
 * value where that can differ (1.0 and 1.00). A cell is a word or a FlakeString.
 */
#include "postgres.h"

#include "port/pg_bitutils.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"

#include "src/base/cpu.h"
#include "src/base/datum.h"
#include "src/base/decimal.h"
#include "src/scan/aggregate/group_keys.h"

/* Keys of a fixed length up to this lie in the row. */
#define LONGEST_INLINE_KEY 16

#define COPY_STEP 32

/* A larger dictionary is given notes only once it has come twice. */
#define SMALL_DICTIONARY 256

/* What has been found out about an entry of a dictionary. */
typedef struct Note
{
	uint64 hash;	  /* or 0 */
	const char *kept; /* its copy among the table's strings, which groups share; or NULL */
} Note;

typedef struct Key
{
	FlakeGroupKey spec;
	FlakeEquality equality;
	FmgrInfo equals; /* FLAKE_EQUALITY_OTHER only */
	bool is_word;
	int null_flag;
	int offset;
	int bytes_offset; /* where a short string's bytes lie in the row, or 0 */
	int first_offset; /* equals "offset" if the normal form is the value */
	bool had_nulls;	  /* in any batch so far */

	uint64 last_dictionary;
	uint64 noted_dictionary; /* or 0 */
	Note *all_notes;
	uint32 note_capacity;

	/* For the batch at hand. With notes, the normal form keeps its dictionary. */
	Note *notes;
	FlakeVector input;
	FlakeVector normal;
} Key;

struct FlakeGroupKeys
{
	int count;
	int compared_count;		 /* the others are carried */
	FlakeHashKey *hash_keys; /* for the results of hashed_form() */
	int row_count;
	FlakeArena *arena;
	Key keys[FLEXIBLE_ARRAY_MEMBER];
};

static void
lay_out_key(Key *key, int *bytes)
{
	FlakeEquality equality = key->equality;
	int length = key->spec.type.length;
	int cell_bytes;

	key->is_word = key->spec.type.kind == FLAKE_INT || key->spec.type.kind == FLAKE_FLOAT;
	cell_bytes = key->is_word ? sizeof(int64) : sizeof(FlakeString);
	key->offset = key->first_offset = *bytes;
	if (equality == FLAKE_EQUALITY_FLOAT || equality == FLAKE_EQUALITY_PADDED ||
		equality == FLAKE_EQUALITY_NUMERIC)
		key->first_offset += cell_bytes;
	*bytes = key->first_offset + cell_bytes;
	if (!key->is_word && length > 0 && length <= LONGEST_INLINE_KEY)
	{
		key->bytes_offset = *bytes;
		*bytes += MAXALIGN(length);
	}
}

static void
prepare_comparison(Key *key, FlakeHashKey *hash_key, bool hashes)
{
	Oid function = get_opcode(key->spec.equals_operator);

	key->equality = flake_equality_of(function, key->spec.collation);
	if (key->equality == FLAKE_EQUALITY_OTHER)
	{
		fmgr_info(function, &key->equals);
		if (hashes)
			flake_hash_key_init(hash_key, key->spec.type, key->spec.equals_operator, false,
								key->spec.collation);
	}
	else
		hash_key->equality = FLAKE_EQUALITY_WORD;
}

FlakeGroupKeys *
flake_group_keys_create(const FlakeGroupKey *specs, int count, bool hashes, int *bytes)
{
	FlakeGroupKeys *keys = palloc0(offsetof(FlakeGroupKeys, keys) + sizeof(Key) * count);

	keys->count = count;
	keys->hash_keys = palloc0(sizeof(FlakeHashKey) * count);
	*bytes = MAXALIGN((FLAKE_GROUP_HASH_BITS + FLAKE_GROUP_KEY_IS_NULL + count + 7) / 8);
	for (int index = 0; index < count; index++)
	{
		Key *key = &keys->keys[index];

		key->spec = specs[index];
		key->null_flag = FLAKE_GROUP_KEY_IS_NULL + index;
		if (OidIsValid(key->spec.equals_operator))
			prepare_comparison(key, &keys->hash_keys[keys->compared_count++], hashes);
		lay_out_key(key, bytes);
	}
	return keys;
}

bool
flake_group_keys_start_with_integer(const FlakeGroupKeys *keys)
{
	return keys->count > 0 && keys->keys[0].equality == FLAKE_EQUALITY_WORD;
}

void
flake_group_keys_forget_strings(FlakeGroupKeys *keys)
{
	for (int index = 0; index < keys->count; index++)
		keys->keys[index].noted_dictionary = 0;
}

static Note *
notes_for(FlakeGroupKeys *keys, Key *key)
{
	const FlakeDictionary *dictionary = key->input.dictionary;
	bool came_before;

	if (dictionary == NULL || key->equality != FLAKE_EQUALITY_BYTES || key->bytes_offset > 0)
		return NULL;
	if (dictionary->id == key->noted_dictionary)
		return key->all_notes;
	came_before = dictionary->id == key->last_dictionary;
	key->last_dictionary = dictionary->id;
	if (!came_before && dictionary->count > SMALL_DICTIONARY)
		return NULL;
	if (dictionary->count > key->note_capacity)
	{
		if (key->all_notes != NULL)
			pfree(key->all_notes);
		key->note_capacity = pg_nextpower2_32(dictionary->count);
		key->all_notes =
			MemoryContextAllocHuge(GetMemoryChunkContext(keys), sizeof(Note) * key->note_capacity);
	}
	key->noted_dictionary = dictionary->id;
	return memset(key->all_notes, 0, sizeof(Note) * dictionary->count);
}

void
flake_group_keys_take(FlakeGroupKeys *keys, const FlakeVector *vectors, int count,
					  FlakeArena *arena)
{
	keys->row_count = count;
	keys->arena = arena;
	for (int index = 0; index < keys->count; index++)
	{
		Key *key = &keys->keys[index];

		key->input = key->normal = vectors[index];
		key->had_nulls |= key->input.nulls != NULL;
		key->notes = notes_for(keys, key);
		if (index >= keys->compared_count || key->notes != NULL)
			continue;
		key->normal = flake_normal_form(key->equality, &key->input, count, arena);
		if (!key->is_word)
			flake_vector_to_numeric_bytes(&key->normal, count, arena);
	}
}

/* A string is hashed by itself first, so that this can be done once for a dictionary's entry. */
static FlakeVector
hashed_form(const Key *key, int count, FlakeArena *arena)
{
	FlakeVector normal = key->normal;
	Note *notes = key->notes;
	int64 *words;

	if (key->is_word || key->equality == FLAKE_EQUALITY_OTHER)
		return normal;
	words = flake_arena_array(arena, int64, count);
	for (int row = 0; notes == NULL && row < count; row++)
		words[row] = (int64) flake_hash_string(normal.strings[row], 0);
	for (int row = 0; notes != NULL && row < count; row++)
	{
		Note *note = &notes[normal.codes[row]];

		if (note->hash == 0)
			note->hash = flake_hash_string(normal.dictionary->entries[normal.codes[row]], 0);
		words[row] = (int64) note->hash;
	}
	return (FlakeVector){.kind = FLAKE_INT, .nulls = normal.nulls, .ints = words};
}

uint64 *
flake_group_keys_hash(FlakeGroupKeys *keys)
{
	FlakeVector *normal = flake_arena_array(keys->arena, FlakeVector, keys->compared_count);
	uint64 *hashes = flake_group_hashes_alloc(keys->arena, keys->row_count);
	int count = keys->row_count;
	const uint64 *whole;

	for (int index = 0; index < keys->compared_count; index++)
		normal[index] = hashed_form(&keys->keys[index], count, keys->arena);
	whole = flake_hash_keys(keys->hash_keys, normal, keys->compared_count, count, keys->arena);
	for (int row = 0; row < count; row++)
		hashes[row] = whole[row] >> (64 - FLAKE_GROUP_HASH_BITS);
	return hashes;
}

/* Flags the NULLs, and returns the other rows. */
static FlakeKeyRows
store_nulls(const Key *key, FlakeKeyRows rows, FlakeArena *arena)
{
	FlakePosition *present = flake_positions_alloc(arena, rows.count);
	int count = 0;

	for (int index = 0; index < rows.count; index++)
	{
		int row = rows.positions[index];

		if (key->input.nulls[row])
			flake_group_set_flag(rows.groups[row], key->null_flag);
		else
			present[count++] = (FlakePosition) row;
	}
	return (FlakeKeyRows){rows.groups, present, count};
}

static void
store_words(const int64 *words, Size offset, FlakeKeyRows rows)
{
	for (int index = 0; index < rows.count; index++)
		*(int64 *) (rows.groups[rows.positions[index]] + offset) = words[rows.positions[index]];
}

static void
store_inline(const Key *key, FlakeKeyRows rows)
{
	uint32 length = key->spec.type.length;

	for (int index = 0; index < rows.count; index++)
	{
		int row = rows.positions[index];
		char *bytes = rows.groups[row] + key->bytes_offset;
		const char *from = flake_vector_string(&key->input, row).data;

		for (Size done = 0; done < length; done += sizeof(uint64))
			*(uint64 *) (bytes + done) = flake_load64(from + done);
		*(FlakeString *) (rows.groups[row] + key->offset) = (FlakeString){bytes, length};
	}
}

static void
store_strings(FlakeVector vector, Size offset, FlakeKeyRows rows, FlakeArena *strings)
{
	for (int index = 0; index < rows.count; index++)
	{
		int row = rows.positions[index];
		FlakeString string = flake_vector_string(&vector, row);
		char *bytes = flake_arena_alloc(strings, string.length);

		/* In fixed steps, which need no call, if the excess falls on unused memory. */
		if (likely(strings->end - strings->next >= COPY_STEP))
			for (Size done = 0; done < string.length; done += COPY_STEP)
			{
				memcpy(bytes + done, string.data + done, COPY_STEP);
				pg_compiler_barrier();
			}
		else
			memcpy(bytes, string.data, string.length);
		*(FlakeString *) (rows.groups[row] + offset) = (FlakeString){bytes, string.length};
	}
}

static void
store_noted(const Key *key, FlakeKeyRows rows, FlakeArena *strings)
{
	for (int index = 0; index < rows.count; index++)
	{
		int row = rows.positions[index];
		FlakeString string = flake_vector_string(&key->input, row);
		Note *note = &key->notes[key->input.codes[row]];

		if (note->kept == NULL)
			note->kept = flake_string_copy(string, strings).data;
		*(FlakeString *) (rows.groups[row] + key->offset) =
			(FlakeString){note->kept, string.length};
	}
}

static void
store_decimals(const FlakeVector *vector, Size offset, FlakeKeyRows rows, FlakeArena *strings)
{
	for (int index = 0; index < rows.count; index++)
	{
		int row = rows.positions[index];
		char *bytes = flake_arena_alloc(strings, FLAKE_NUMERIC_BYTES);

		*(FlakeString *) (rows.groups[row] + offset) = (FlakeString){
			bytes, flake_decimal_format(vector->ints[row], vector->scale,
										flake_vector_display_scale(vector, row), bytes)};
	}
}

static void
store_key(const Key *key, FlakeKeyRows rows, FlakeArena *strings)
{
	if (key->is_word)
		store_words(key->input.ints, key->first_offset, rows);
	else if (key->notes != NULL)
		store_noted(key, rows, strings);
	else if (key->bytes_offset > 0)
		store_inline(key, rows);
	else if (key->input.kind == FLAKE_DECIMAL)
		store_decimals(&key->input, key->first_offset, rows, strings);
	else
		store_strings(key->input, key->first_offset, rows, strings);

	if (key->equality == FLAKE_EQUALITY_FLOAT)
		store_words(key->normal.ints, key->offset, rows);
	else if (key->equality == FLAKE_EQUALITY_NUMERIC)
		store_strings(key->normal, key->offset, rows, strings);
	for (int index = 0; key->equality == FLAKE_EQUALITY_PADDED && index < rows.count; index++)
	{
		int row = rows.positions[index];
		const FlakeString *first = (const FlakeString *) (rows.groups[row] + key->first_offset);

		*(FlakeString *) (rows.groups[row] + key->offset) =
			(FlakeString){first->data, key->normal.strings[row].length};
	}
}

void
flake_group_keys_store(FlakeGroupKeys *keys, FlakeKeyRows rows, FlakeArena *strings)
{
	for (const Key *key = keys->keys; key < keys->keys + keys->count; key++)
		store_key(key, key->input.nulls ? store_nulls(key, rows, keys->arena) : rows, strings);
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
has_key(Key *key, FlakeGroup group, int row, FlakeArena *arena)
{
	const char *cell = group + key->offset;
	bool is_null = flake_vector_is_null(&key->normal, row);

	if (is_null || flake_group_flag(group, key->null_flag))
		return is_null && flake_group_flag(group, key->null_flag);
	if (key->is_word ? *(const int64 *) cell == key->normal.ints[row]
					 : flake_string_equal(*(const FlakeString *) cell,
										  flake_vector_string(&key->normal, row)))
		return true;
	return key->equality == FLAKE_EQUALITY_OTHER && equal_by_function(key, group, row, arena);
}

bool
flake_group_keys_match(FlakeGroupKeys *keys, FlakeGroup group, int row)
{
	for (int index = 0; index < keys->compared_count; index++)
	{
		if (!has_key(&keys->keys[index], group, row, keys->arena))
			return false;
	}
	return true;
}

/* Without branches, which NULLs would make unpredictable. */
static FLAKE_INLINE bool
compare_words(const Key *key, FlakeKeyRows rows, bool *differs, bool with_nulls)
{
	const FlakeVector normal = key->normal;
	Size offset = key->offset;
	int null_flag = key->null_flag;
	bool any = false;

	for (int index = 0; index < rows.count; index++)
	{
		int row = rows.positions[index];
		bool is_null = with_nulls && flake_vector_is_null(&normal, row);
		bool was_null = with_nulls && flake_group_flag(rows.groups[row], null_flag);
		bool other_value = *(const int64 *) (rows.groups[row] + offset) != normal.ints[row];

		if (unlikely((is_null ^ was_null) | (other_value & !is_null)))
			any = differs[row] = true;
	}
	return any;
}

static void
prefetch_strings(Size offset, FlakeKeyRows rows)
{
	for (int index = 0; index < rows.count; index++)
	{
		const FlakeString *string =
			(const FlakeString *) (rows.groups[rows.positions[index]] + offset);

		__builtin_prefetch(string->data);
		__builtin_prefetch(string->data + string->length);
	}
}

static bool
compare_others(Key *key, FlakeKeyRows rows, bool *differs, FlakeArena *arena)
{
	bool any = false;

	for (int index = 0; index < rows.count; index++)
	{
		int row = rows.positions[index];

		if (unlikely(!has_key(key, rows.groups[row], row, arena)))
			any = differs[row] = true;
	}
	return any;
}

/* A group whose bytes are found equal is pointed to the shared copy, to be quick the next time. */
static bool
compare_noted(Key *key, FlakeKeyRows rows, bool *differs, FlakeArena *arena)
{
	const FlakeVector normal = key->normal;
	const FlakeString *entries = normal.dictionary->entries;
	Note *notes = key->notes;
	Size offset = key->offset;
	bool any = false;

	for (int index = 0; index < rows.count; index++)
	{
		int row = rows.positions[index];
		FlakeString *cell = (FlakeString *) (rows.groups[row] + offset);
		Note *note = &notes[normal.codes[row]];
		bool is_null = flake_vector_is_null(&normal, row);

		if (likely(cell->data == note->kept && cell->length == entries[normal.codes[row]].length &&
				   note->kept != NULL && !is_null))
			continue;
		if (!has_key(key, rows.groups[row], row, arena))
			any = differs[row] = true;
		else if (!is_null)
			cell->data = note->kept = note->kept != NULL ? note->kept : cell->data;
	}
	return any;
}

bool
flake_group_keys_compare(FlakeGroupKeys *keys, FlakeKeyRows rows, bool prefetch, bool *differs)
{
	bool any = false;

	for (Key *key = keys->keys; key < keys->keys + keys->compared_count; key++)
	{
		if (prefetch && !key->is_word && key->bytes_offset == 0)
			prefetch_strings(key->offset, rows);
		if (key->notes != NULL)
			any |= compare_noted(key, rows, differs, keys->arena);
		else if (!key->is_word || key->equality == FLAKE_EQUALITY_OTHER)
			any |= compare_others(key, rows, differs, keys->arena);
		else if (key->had_nulls)
			any |= compare_words(key, rows, differs, true);
		else
			any |= compare_words(key, rows, differs, false);
	}
	return any;
}

static const bool *
load_nulls(const Key *key, FlakeRows rows)
{
	bool *nulls = flake_arena_array(rows.arena, bool, rows.count);
	int null_flag = key->null_flag;

	for (int row = 0; row < rows.count; row++)
		nulls[row] = flake_group_flag(rows.groups[row], null_flag);
	return memchr(nulls, true, rows.count) != NULL ? nulls : NULL;
}

FlakeVector
flake_group_keys_load(const FlakeGroupKeys *keys, int index, FlakeRows rows)
{
	const Key *key = &keys->keys[index];
	void *lanes = flake_arena_array(rows.arena, FlakeString, rows.count);
	FlakeVector vector = {.kind = key->is_word ? key->spec.type.kind : FLAKE_BYTES,
						  .nulls = key->had_nulls ? load_nulls(key, rows) : NULL,
						  .lanes = lanes};
	Size offset = key->first_offset;

	if (key->is_word)
		for (int row = 0; row < rows.count; row++)
			((int64 *) lanes)[row] = *(const int64 *) (rows.groups[row] + offset);
	else
		for (int row = 0; row < rows.count; row++)
			((FlakeString *) lanes)[row] = flake_vector_is_null(&vector, row)
											   ? flake_empty_string
											   : *(const FlakeString *) (rows.groups[row] + offset);
	if (key->spec.type.kind == FLAKE_DECIMAL)
		flake_vector_to_decimal(&vector, rows.count, rows.arena);
	return vector;
}
