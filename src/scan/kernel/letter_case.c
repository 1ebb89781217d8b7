/*
 * lower and upper. ASCII strings are converted here, and each other one by PostgreSQL.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/builtins.h"

#include "src/scan/kernel/text.h"

#define LETTERS 26
#define CASE_BIT 0x20
#define ASCII_CHARACTERS 128

/* The caller frees the result. */
static text *
call_postgres(FlakeString string, bool to_upper, Oid collation)
{
	text *argument = cstring_to_text_with_len(string.data, (int) string.length);
	Datum result =
		DirectFunctionCall1Coll(to_upper ? upper : lower, collation, PointerGetDatum(argument));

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
agrees_on_ascii(Oid collation, bool to_upper)
{
	char all[ASCII_CHARACTERS + FLAKE_PADDING] = {0};
	char ours[ASCII_CHARACTERS];
	FlakeString string = {all, ASCII_CHARACTERS - 1};
	text *theirs;
	bool agrees;

	for (uint32 index = 0; index < string.length; index++)
		all[index] = (char) (index + 1);
	convert_ascii(string, to_upper, ours);
	theirs = call_postgres(string, to_upper, collation);
	agrees = flake_string_equal((FlakeString){ours, string.length},
								(FlakeString){VARDATA_ANY(theirs), VARSIZE_ANY_EXHDR(theirs)});
	pfree(theirs);
	return agrees;
}

/* The rules that look at a letter's neighbours all involve a character outside ASCII. */
bool
flake_has_ascii_case(Oid collation)
{
	return OidIsValid(collation) && agrees_on_ascii(collation, false) &&
		   agrees_on_ascii(collation, true);
}

static pg_noinline FlakeString
convert_other(FlakeKernelCall *call, FlakeString string, bool to_upper)
{
	text *converted = call_postgres(string, to_upper, call->collation);

	string = (FlakeString){VARDATA_ANY(converted), VARSIZE_ANY_EXHDR(converted)};
	string = flake_string_copy(string, call->arena);
	pfree(converted);
	CHECK_FOR_INTERRUPTS();
	return string;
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

		if (likely(convert_ascii(string, to_upper, next)))
		{
			result[row] = (FlakeString){next, string.length};
			next += string.length;
		}
		else if (nulls != NULL && nulls[row])
			result[row] = flake_empty_string;
		else
			result[row] = convert_other(call, string, to_upper);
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

static const FlakeKernelEntry entries[] = {
	{F_LOWER_TEXT, change_case, false},
	{F_UPPER_TEXT, change_case, true},
};

const FlakeKernelFamily flake_letter_case_kernels = {entries, lengthof(entries),
													 flake_has_ascii_case};
