/*
 * A cheap guess at a collation's order.
 *
 * Collations first compare base letters, and look at accents and case only to break ties. So the
 * characters that occur are sorted by the collation itself, those with the same base letter get the
 * same weight, and a string's key is its weights. That is several times faster than strxfrm(), and
 * serves every provider. It is wrong where characters combine, as "ch" does in Czech.
 */
#include "postgres.h"

#include "mb/pg_wchar.h"
#include "miscadmin.h"

#include "src/base/collation.h"
#include "src/scan/sort/alphabet.h"
#include "src/scan/sort/distinct.h"

#define ASCII_CHARACTERS 128
#define MOST_CHARACTERS PG_UINT16_MAX

/* Placing a character takes about as many comparisons as the guess saves for this many strings. */
#define STRINGS_PER_CHARACTER 3

typedef struct Alphabet
{
	int encoding;
	FlakeDistinct characters;
	uint32 ascii[ASCII_CHARACTERS]; /* each one's number plus 1, or 0 */
	uint16 *weights;				/* by number; 0 for one that is ignored */
	bool has_wide_weights;
} Alphabet;

static uint32
add_character(Alphabet *alphabet, FlakeString character)
{
	uint32 number;

	flake_distinct_add(&alphabet->characters, &character, 1, &number);
	return number;
}

/* The number of the character at "offset", which is moved past it. */
static inline uint32
read_character(Alphabet *alphabet, FlakeString string, uint32 *offset)
{
	const char *start = string.data + *offset;
	uint8 byte = (uint8) *start;
	uint32 length = 1;

	if (likely(byte < ASCII_CHARACTERS))
	{
		if (unlikely(alphabet->ascii[byte] == 0))
			alphabet->ascii[byte] = add_character(alphabet, (FlakeString){start, length}) + 1;
		*offset += length;
		return alphabet->ascii[byte] - 1;
	}
	length = Min((uint32) pg_encoding_mblen(alphabet->encoding, start), string.length - *offset);
	*offset += length;
	return add_character(alphabet, (FlakeString){start, length});
}

static bool
collect_characters(Alphabet *alphabet, const FlakeString *strings, uint32 count, uint32 most)
{
	for (const FlakeString *string = strings; string < strings + count; string++)
	{
		CHECK_FOR_INTERRUPTS();
		for (uint32 offset = 0; offset < Min(string->length, FLAKE_GUESSED_BYTES);)
			read_character(alphabet, *string, &offset);
		if (alphabet->characters.count > most)
			return false;
	}
	return true;
}

static FlakeString
guess_key(Alphabet *alphabet, FlakeString string, FlakeArena *arena)
{
	uint32 end = Min(string.length, FLAKE_GUESSED_BYTES);
	bool is_wide = alphabet->has_wide_weights;
	uint8 *key = flake_arena_alloc(arena, (Size) end << is_wide);
	uint32 length = 0;

	for (uint32 offset = 0; offset < end;)
	{
		uint16 weight = alphabet->weights[read_character(alphabet, string, &offset)];

		if (weight == 0)
			continue;
		if (is_wide)
			key[length++] = weight >> BITS_PER_BYTE;
		key[length++] = (uint8) weight;
	}
	return (FlakeString){(const char *) key, length};
}

FlakeString *
flake_guess_sort_keys(const FlakeString *strings, uint32 count, Oid collation, FlakeArena *arena)
{
	uint32 most = Min(count / STRINGS_PER_CHARACTER, MOST_CHARACTERS);
	Alphabet alphabet = {.encoding = GetDatabaseEncoding(),
						 .characters = flake_distinct_create(most + FLAKE_GUESSED_BYTES, arena)};
	FlakeString *keys;

	if (!collect_characters(&alphabet, strings, count, most))
		return NULL;
	alphabet.weights = flake_arena_array(arena, uint16, alphabet.characters.count);
	alphabet.has_wide_weights =
		flake_collation_weigh(alphabet.characters.strings, (uint16) alphabet.characters.count,
							  collation, alphabet.weights) > PG_UINT8_MAX;
	keys = flake_arena_array(arena, FlakeString, count);
	for (uint32 index = 0; index < count; index++)
	{
		CHECK_FOR_INTERRUPTS();
		keys[index] = guess_key(&alphabet, strings[index], arena);
	}
	return keys;
}
