/*
 * lower, upper and initcap. ASCII is converted here. What becomes of another character is asked of
 * PostgreSQL once and remembered, unless it may depend on its neighbours; then PostgreSQL gets the
 * string.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/builtins.h"

#include "src/scan/kernel/text.h"

#define LETTERS 26
#define CASE_BIT 0x20
#define ASCII_CHARACTERS 128
#define PAGE_CHARACTERS 128

/* What a character becomes: as many bytes of UTF-8. */
typedef struct Conversion
{
	bool is_known;
	char bytes[3]; /* zeros if that is not all there is to it */
} Conversion;

/* A call's state, for the characters of up to three bytes. */
typedef struct Conversions
{
	Conversion *pages[(PG_UINT16_MAX + 1) / PAGE_CHARACTERS];
} Conversions;

/* The caller frees the result. */
static text *
call_postgres(FlakeString string, PGFunction function, Oid collation)
{
	text *argument = cstring_to_text_with_len(string.data, (int) string.length);
	Datum result = DirectFunctionCall1Coll(function, collation, PointerGetDatum(argument));

	pfree(argument);
	return DatumGetTextPP(result);
}

/* Writes whole blocks. False if the string is not ASCII. */
static FLAKE_INLINE bool
convert_ascii(FlakeString string, bool to_upper, char *to)
{
	int8 first = to_upper ? 'a' : 'A';
	int8 last = (int8) (first + LETTERS - 1);
	uint32 high_bits = 0;

	for (Size block = 0; block < string.length; block += FLAKE_BLOCK_BYTES)
	{
		uint32 significant = flake_first_bytes(string.length - block);

		for (Size offset = 0; offset < FLAKE_BLOCK_BYTES; offset += FLAKE_CHUNK_BYTES)
		{
			FlakeTextLanes chunk = flake_load_chunk(string.data + block + offset);

			high_bits |= (flake_chunk_mask(chunk) << offset) & significant;
			chunk ^= (chunk >= first) & (chunk <= last) & CASE_BIT;
			memcpy(to + block + offset, &chunk, sizeof(chunk));
		}
	}
	return high_bits == 0;
}

static bool
postgres_agrees(FlakeString string, PGFunction function, Oid collation, const char *ours)
{
	text *theirs = call_postgres(string, function, collation);
	bool agrees = VARSIZE_ANY_EXHDR(theirs) == string.length &&
				  memcmp(VARDATA_ANY(theirs), ours, string.length) == 0;

	pfree(theirs);
	return agrees;
}

static bool
agrees_on_ascii(Oid collation, bool to_upper)
{
	char all[ASCII_CHARACTERS + FLAKE_PADDING] = {0};
	char ours[ASCII_CHARACTERS];
	FlakeString string = {all, ASCII_CHARACTERS - 1};

	for (uint32 index = 0; index < string.length; index++)
		all[index] = (char) (index + 1);
	convert_ascii(string, to_upper, ours);
	return postgres_agrees(string, to_upper ? upper : lower, collation, ours);
}

/* The rules that look at a letter's neighbours all involve a character outside ASCII. */
bool
flake_has_ascii_case(Oid collation)
{
	return OidIsValid(collation) && agrees_on_ascii(collation, false) &&
		   agrees_on_ascii(collation, true);
}

static pg_noinline FlakeString
convert_other(FlakeKernelCall *call, FlakeString string, PGFunction function)
{
	text *converted = call_postgres(string, function, call->collation);

	string = (FlakeString){VARDATA_ANY(converted), VARSIZE_ANY_EXHDR(converted)};
	string = flake_string_copy(string, call->arena);
	pfree(converted);
	CHECK_FOR_INTERRUPTS();
	return string;
}

/*
 * Unicode's rules that look at neighbours all need a Greek letter or a combining mark. These ranges
 * have neither: Latin, Cyrillic, Latin with more accents, punctuation, and East Asian scripts.
 */
static bool
stands_alone(pg_wchar character)
{
	static const pg_wchar ranges[][2] = {{0x0080, 0x02FF}, {0x0400, 0x0482}, {0x048A, 0x052F},
										 {0x1E00, 0x1EFF}, {0x2000, 0x20CF}, {0x3000, 0x3029},
										 {0x3041, 0x3096}, {0x30A0, 0x9FFF}, {0xAC00, 0xD7A3}};

	for (Size index = 0; index < lengthof(ranges); index++)
	{
		if (character >= ranges[index][0] && character <= ranges[index][1])
			return true;
	}
	return false;
}

static const Conversion *
conversion_of(FlakeKernelCall *call, FlakeString character, bool to_upper)
{
	pg_wchar code = utf8_to_unicode((const uint8 *) character.data);
	Conversion **page = &((Conversions *) call->state)->pages[code / PAGE_CHARACTERS];
	Conversion *conversion;

	if (*page == NULL)
		*page = MemoryContextAllocZero(call->context, PAGE_CHARACTERS * sizeof(Conversion));
	conversion = &(*page)[code % PAGE_CHARACTERS];
	if (!conversion->is_known && stands_alone(code))
	{
		FlakeString converted = convert_other(call, character, to_upper ? upper : lower);

		if (converted.length == character.length)
			memcpy(conversion->bytes, converted.data, converted.length);
	}
	conversion->is_known = true;
	return conversion;
}

/* Finishes what convert_ascii() has written. False if some character does not allow that. */
static pg_noinline bool
convert_characters(FlakeKernelCall *call, FlakeString string, bool to_upper, char *to)
{
	if (!flake_is_utf8())
		return false;
	if (call->state == NULL)
		call->state = MemoryContextAllocZero(call->context, sizeof(Conversions));
	for (uint32 offset = 0; offset < string.length;)
	{
		const char *next = string.data + offset;
		const Conversion *conversion;
		FlakeString character;

		if (!IS_HIGHBIT_SET(*next))
		{
			offset +=
				__builtin_ctz(flake_chunk_mask(flake_load_chunk(next)) | 1U << FLAKE_CHUNK_BYTES);
			continue;
		}
		character =
			flake_string_between(next, flake_next_character(next, flake_string_end(string), true));
		if (character.length > sizeof(conversion->bytes) ||
			character.length != (uint32) pg_utf_mblen((const uint8 *) next))
			return false;
		conversion = conversion_of(call, character, to_upper);
		if (conversion->bytes[0] == 0)
			return false;
		for (uint32 index = 0; index < character.length; index++)
			to[offset++] = conversion->bytes[index];
	}
	return true;
}

static FLAKE_INLINE const FlakeString *
convert_strings(FlakeKernelCall *call, const FlakeString *strings, const bool *nulls, int count,
				bool to_upper)
{
	FlakeString *result = flake_arena_array(call->arena, FlakeString, count);
	char *next = flake_result_bytes(call, flake_total_length(strings, count));

	if (next == NULL)
		return NULL;
	for (int row = 0; row < count; row++)
	{
		FlakeString string = strings[row];

		if (likely(convert_ascii(string, to_upper, next)) ||
			convert_characters(call, string, to_upper, next))
		{
			result[row] = (FlakeString){next, string.length};
			next += string.length;
		}
		else if (nulls != NULL && nulls[row])
			result[row] = flake_empty_string;
		else
			result[row] = convert_other(call, string, to_upper ? upper : lower);
	}
	return result;
}

const FlakeString *
flake_lower_strings(FlakeKernelCall *call, const FlakeString *strings, const bool *nulls, int count)
{
	return convert_strings(call, strings, nulls, count, false);
}

/* The variant is true for upper. */
static bool
change_case(FlakeKernelCall *call)
{
	call->result.strings = convert_strings(call, call->args[0].strings, call->result.nulls,
										   call->count, call->variant);
	return call->result.strings != NULL;
}

/* A word is a run of letters and digits. */
static inline void
capitalize_ascii(FlakeString string, char *to)
{
	bool is_in_word = false;

	for (uint32 index = 0; index < string.length; index++)
	{
		int byte = (uint8) string.data[index];
		bool is_letter = (uint8) ((byte | CASE_BIT) - 'a') < LETTERS;

		if (is_letter)
			byte = is_in_word ? byte | CASE_BIT : byte & ~CASE_BIT;
		to[index] = (char) byte;
		is_in_word = is_letter || (byte >= '0' && byte <= '9');
	}
}

/* ICU's words go on after an apostrophe, for one. This tries each character inside a word. */
static bool
has_plain_words(Oid collation)
{
	char all[3 * ASCII_CHARACTERS];
	char ours[sizeof(all)];
	FlakeString string = {all, 0};

	for (int byte = 1; byte < ASCII_CHARACTERS; byte++)
	{
		all[string.length++] = (char) byte;
		all[string.length++] = 'i';
		all[string.length++] = 'J';
	}
	capitalize_ascii(string, ours);
	return postgres_agrees(string, initcap, collation, ours);
}

/* The state says whether the collation has plain words. */
static bool
capitalize(FlakeKernelCall *call)
{
	const FlakeString *strings = call->args[0].strings;
	FlakeString *result = flake_result_strings(call);
	char *next = flake_result_bytes(call, flake_total_length(strings, call->count));

	if (next == NULL)
		return false;
	if (call->state == NULL)
	{
		bool is_plain = has_plain_words(call->collation);

		call->state =
			memcpy(MemoryContextAlloc(call->context, sizeof(bool)), &is_plain, sizeof(bool));
	}
	for (int row = 0; row < call->count; row++)
	{
		if (flake_vector_is_null(&call->result, row))
			result[row] = flake_empty_string;
		else if (!*(bool *) call->state || !flake_is_ascii(strings[row]))
			result[row] = convert_other(call, strings[row], initcap);
		else
		{
			capitalize_ascii(strings[row], next);
			result[row] = (FlakeString){next, strings[row].length};
			next += strings[row].length;
		}
	}
	return true;
}

static const FlakeKernelEntry entries[] = {
	{F_INITCAP, capitalize},
	{F_LOWER_TEXT, change_case, false},
	{F_UPPER_TEXT, change_case, true},
};

const FlakeKernelFamily flake_letter_case_kernels = {entries, lengthof(entries),
													 flake_has_ascii_case};
