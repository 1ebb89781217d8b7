/*
 * Functions that bring values into the form of a key: padding, translating and converting.
 */
#include "postgres.h"

#include "src/scan/kernel/text.h"

/* In translate()'s table. No text has this byte. */
#define DELETED '\0'

/* Writes so many characters of the repeated filling, which has "period" of them. */
static FLAKE_INLINE char *
append_filling(char *to, FlakeString filling, int64 period, int64 characters, bool utf8)
{
	if (filling.length == 1)
		return (char *) memset(to, *filling.data, characters) + characters;
	for (; characters > 0; characters -= period)
		to = flake_append(
			to, (FlakeString){filling.data, flake_prefix_length(filling, characters, utf8)});
	return to;
}

/* The variant is true for lpad. */
static FLAKE_INLINE bool
pad_body(FlakeKernelCall *call)
{
	bool utf8 = flake_is_utf8();
	const int64 *lengths = call->args[1].ints;
	FlakeString *result = flake_result_strings(call);
	uint64 most_bytes = flake_total_length(call->args[0].strings, call->count);
	char *next;

	for (int row = 0; row < call->count && most_bytes <= FLAKE_MAX_RESULT_BYTES; row++)
		most_bytes += Max(lengths[row], 0) * (uint64) call->args[2].strings[row].length;
	if ((next = flake_result_bytes(call, most_bytes)) == NULL)
		return false;
	for (int row = 0; row < call->count; row++)
	{
		FlakeString string = call->args[0].strings[row];
		FlakeString filling = call->args[2].strings[row];
		int64 period = flake_count_characters(filling, utf8);
		int64 missing = lengths[row] - flake_count_characters(string, utf8);
		const char *start = next;

		if (missing <= 0 || period == 0)
		{
			result[row] =
				(FlakeString){string.data, flake_prefix_length(string, lengths[row], utf8)};
			continue;
		}
		if (call->variant)
			next = flake_append(append_filling(next, filling, period, missing, utf8), string);
		else
			next = append_filling(flake_append(next, string), filling, period, missing, utf8);
		result[row] = flake_string_between(start, next);
	}
	return true;
}

FLAKE_KERNEL(pad, pad_body(call))

/* For constant sets of ASCII characters. Of a character that is listed twice, the first counts. */
static bool
translate(FlakeKernelCall *call)
{
	const FlakeString *strings = call->args[0].strings;
	FlakeString from = call->args[1].strings[0];
	FlakeString to = call->args[2].strings[0];
	FlakeString *result = flake_result_strings(call);
	char table[PG_UINT8_MAX + 1];
	char *next;

	if (!call->args[1].constant || !call->args[2].constant || !flake_is_ascii(from) ||
		!flake_is_ascii(to) ||
		(next = flake_result_bytes(call, flake_total_length(strings, call->count))) == NULL)
		return false;
	for (int byte = 0; byte <= PG_UINT8_MAX; byte++)
		table[byte] = (char) byte;
	for (uint32 index = from.length; index-- > 0;)
		table[(uint8) from.data[index]] = (char) (index < to.length ? to.data[index] : DELETED);
	for (int row = 0; row < call->count; row++)
	{
		FlakeString string = strings[row];
		const char *start = next;

		for (uint32 index = 0; index < string.length; index++)
		{
			char byte = table[(uint8) string.data[index]];

			*next = byte;
			next += byte != DELETED;
		}
		result[row] = flake_string_between(start, next);
	}
	return true;
}

/* To the database's own encoding, for which PostgreSQL only checks the text. */
static bool
convert_to(FlakeKernelCall *call)
{
	FlakeString encoding = call->args[1].strings[0];

	if (!call->args[1].constant || flake_vector_is_null(&call->args[1], 0) ||
		pg_char_to_encoding(encoding.data) != GetDatabaseEncoding())
		return false;
	for (int row = 0; row < call->count; row++)
	{
		FlakeString string = call->args[0].strings[row];

		if (!flake_is_ascii(string) && !pg_verifymbstr(string.data, (int) string.length, true))
			return false;
	}
	return flake_kernel_identity(call);
}

static bool
spell_boolean(FlakeKernelCall *call)
{
	static const char words[2][sizeof("false") + FLAKE_PADDING] = {"false", "true"};
	const FlakeString spellings[] = {{words[0], strlen("false")}, {words[1], strlen("true")}};
	FlakeString *result = flake_result_strings(call);

	for (int row = 0; row < call->count; row++)
		result[row] = spellings[call->args[0].ints[row] != 0];
	return true;
}

static const FlakeKernelEntry conversion_entries[] = {
	{F_TRANSLATE, translate},
	{F_CONVERT_TO, convert_to},
	{F_TEXT_BOOL, spell_boolean},
};

static const FlakeKernelEntry padding_entries[] = {
	{F_LPAD_TEXT_INT4_TEXT, pad, true},
	{F_RPAD_TEXT_INT4_TEXT, pad, false},
};

const FlakeKernelFamily flake_conversion_kernels = {conversion_entries,
													lengthof(conversion_entries), NULL};
const FlakeKernelFamily flake_padding_kernels = {padding_entries, lengthof(padding_entries),
												 flake_knows_encoding};
