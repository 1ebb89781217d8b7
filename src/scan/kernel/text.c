/*
 * String functions that need no collation: lengths, slices, trimming and joining. A slice is a view
 * of its argument and copies nothing.
 */
#include "postgres.h"

#include "src/scan/kernel/text.h"

/* The variant of a trim. */
#define LEADING 1
#define TRAILING 2

bool
flake_knows_encoding(Oid collation)
{
	return flake_is_utf8() || pg_database_encoding_max_length() == 1;
}

static bool
byte_length(FlakeKernelCall *call)
{
	int count = call->count;
	const FlakeString *strings = call->args[0].strings;
	int64 *restrict result = flake_result_ints(call);

	for (int row = 0; row < count; row++)
		result[row] = strings[row].length;
	return true;
}

static FLAKE_INLINE bool
length_body(FlakeKernelCall *call, bool padded)
{
	int count = call->count;
	bool utf8 = flake_is_utf8();
	const FlakeString *strings = call->args[0].strings;
	int64 *restrict result = flake_result_ints(call);

	for (int row = 0; row < count; row++)
		result[row] = flake_count_characters(
			padded ? flake_string_unpadded(strings[row]) : strings[row], utf8);
	return true;
}

FLAKE_KERNEL(character_length, length_body(call, false))
FLAKE_KERNEL(unpadded_length, length_body(call, true))

static bool
first_code_point(FlakeKernelCall *call)
{
	bool utf8 = flake_is_utf8();
	int64 *result = flake_result_ints(call);

	for (int row = 0; row < call->count; row++)
	{
		FlakeString string = call->args[0].strings[row];
		const unsigned char *bytes = (const unsigned char *) string.data;

		if (string.length == 0)
			result[row] = 0;
		else
			result[row] = utf8 && IS_HIGHBIT_SET(*bytes) ? (int32) utf8_to_unicode(bytes) : *bytes;
	}
	return true;
}

static FLAKE_INLINE FlakeString
take_characters(FlakeString string, int64 characters, bool utf8)
{
	return (FlakeString){string.data, flake_prefix_length(string, characters, utf8)};
}

static FLAKE_INLINE FlakeString
drop_characters(FlakeString string, int64 characters, bool utf8)
{
	uint32 dropped = flake_prefix_length(string, characters, utf8);

	return (FlakeString){string.data + dropped, string.length - dropped};
}

/* Places before the first character count towards the length. */
static FLAKE_INLINE bool
substring_body(FlakeKernelCall *call, bool has_length, bool utf8)
{
	int count = call->count;
	const FlakeString *strings = call->args[0].strings;
	const int64 *starts = call->args[1].ints;
	const int64 *lengths = call->args[2].ints;
	FlakeString *restrict result = flake_result_strings(call);

	for (int row = 0; row < count; row++)
	{
		int64 skipped = starts[row] - 1;
		FlakeString rest = drop_characters(strings[row], skipped, utf8);

		if (has_length && lengths[row] < 0)
			return false;
		result[row] =
			has_length ? take_characters(rest, lengths[row] + Min(skipped, 0), utf8) : rest;
	}
	return true;
}

/* A negative number says how many characters to leave out at the other end. */
static FLAKE_INLINE bool
end_body(FlakeKernelCall *call, bool leading)
{
	int count = call->count;
	bool utf8 = flake_is_utf8();
	const FlakeString *strings = call->args[0].strings;
	const int64 *numbers = call->args[1].ints;
	FlakeString *restrict result = flake_result_strings(call);

	for (int row = 0; row < count; row++)
	{
		int64 cut = leading ? numbers[row] : -numbers[row];

		/* PostgreSQL's own negation of this one overflows. */
		if (numbers[row] == PG_INT32_MIN)
			return false;
		if (leading == (numbers[row] < 0))
			cut += flake_count_characters(strings[row], utf8);
		result[row] = leading ? take_characters(strings[row], cut, utf8)
							  : drop_characters(strings[row], cut, utf8);
	}
	return true;
}

FLAKE_KERNEL(substring, substring_body(call, true, flake_is_utf8()))
FLAKE_KERNEL(substring_to_end, substring_body(call, false, flake_is_utf8()))
FLAKE_KERNEL(slice, substring_body(call, true, false))
FLAKE_KERNEL(slice_to_end, substring_body(call, false, false))
FLAKE_KERNEL(left_end, end_body(call, true))
FLAKE_KERNEL(right_end, end_body(call, false))

static bool
trim_blanks(FlakeKernelCall *call)
{
	int count = call->count;
	int ends = call->variant;
	const FlakeString *strings = call->args[0].strings;
	FlakeString *restrict result = flake_result_strings(call);

	for (int row = 0; row < count; row++)
	{
		FlakeString string = ends & TRAILING ? flake_string_unpadded(strings[row]) : strings[row];

		for (; (ends & LEADING) && string.length > 0 && *string.data == ' '; string.length--)
			string.data++;
		result[row] = string;
	}
	return true;
}

/* For a constant set of one-byte characters. */
static bool
trim_set(FlakeKernelCall *call)
{
	FlakeString set = call->args[1].strings[0];
	bool trimmed[PG_UINT8_MAX + 1] = {false};
	FlakeString *result = flake_result_strings(call);

	if (!call->args[1].constant || flake_count_characters(set, flake_is_utf8()) != set.length)
		return false;
	for (uint32 index = 0; index < set.length; index++)
		trimmed[(uint8) set.data[index]] = true;
	for (int row = 0; row < call->count; row++)
	{
		const char *start = call->args[0].strings[row].data;
		const char *end = flake_string_end(call->args[0].strings[row]);

		while ((call->variant & LEADING) && start < end && trimmed[(uint8) *start])
			start++;
		while ((call->variant & TRAILING) && start < end && trimmed[(uint8) end[-1]])
			end--;
		result[row] = flake_string_between(start, end);
	}
	return true;
}

static FLAKE_INLINE bool
concatenate_body(FlakeKernelCall *call)
{
	int count = call->count;
	const FlakeString *left = call->args[0].strings;
	const FlakeString *right = call->args[1].strings;
	FlakeString *restrict result = flake_result_strings(call);
	char *next = flake_result_bytes(call, flake_total_length(left, count) +
											  flake_total_length(right, count));

	if (next == NULL)
		return false;
	for (int row = 0; row < count; row++)
	{
		const char *start = next;

		next = flake_append(flake_append(next, left[row]), right[row]);
		result[row] = flake_string_between(start, next);
	}
	return true;
}

FLAKE_KERNEL(concatenate, concatenate_body(call))

static void
reverse_string(FlakeString string, bool utf8, char *restrict to)
{
	if (flake_count_characters(string, utf8) == string.length)
	{
		for (Size index = 0; index < string.length; index++)
			to[index] = string.data[string.length - 1 - index];
		return;
	}
	while (string.length > 0)
	{
		FlakeString character = take_characters(string, 1, utf8);

		string.data += character.length;
		string.length -= character.length;
		memcpy(to + string.length, character.data, character.length);
	}
}

static bool
reverse(FlakeKernelCall *call)
{
	bool utf8 = flake_is_utf8();
	const FlakeString *strings = call->args[0].strings;
	FlakeString *result = flake_result_strings(call);
	char *next = flake_result_bytes(call, flake_total_length(strings, call->count));

	if (next == NULL)
		return false;
	for (int row = 0; row < call->count; row++)
	{
		reverse_string(strings[row], utf8, next);
		result[row] = (FlakeString){next, strings[row].length};
		next += strings[row].length;
	}
	return true;
}

/* Cuts to the type modifier's length. Only an explicit cast may lose anything but blanks. */
static FLAKE_INLINE bool
cut_to_limit(FlakeKernelCall *call)
{
	bool utf8 = flake_is_utf8();
	FlakeString *result = flake_result_strings(call);

	for (int row = 0; row < call->count; row++)
	{
		FlakeString string = call->args[0].strings[row];
		int64 limit = call->args[1].ints[row] - VARHDRSZ;
		bool is_explicit = call->args[2].ints[row];

		result[row] = limit < 0 ? string : take_characters(string, limit, utf8);
		if (!is_explicit && flake_string_unpadded(string).length > result[row].length)
			return false;
	}
	return true;
}

static FLAKE_INLINE bool
pad_to_limit(FlakeKernelCall *call)
{
	bool utf8 = flake_is_utf8();
	const FlakeString *strings = call->result.strings;
	FlakeString *result = flake_result_strings(call);
	uint64 total = 0;

	for (int row = 0; row < call->count; row++)
	{
		FlakeString string = strings[row];
		int64 blanks = call->args[1].ints[row] - VARHDRSZ - flake_count_characters(string, utf8);
		char *padded;

		result[row] = string;
		if (blanks <= 0)
			continue;
		total += string.length + blanks;
		if (total > FLAKE_MAX_RESULT_BYTES)
			return false;
		padded = flake_result_bytes(call, string.length + blanks);
		memset(flake_append(padded, string), ' ', blanks);
		result[row] = (FlakeString){padded, (uint32) (string.length + blanks)};
	}
	return true;
}

FLAKE_KERNEL(limit_varchar, cut_to_limit(call))
FLAKE_KERNEL(limit_char, cut_to_limit(call) && pad_to_limit(call))

/* In every encoding of a server, a byte below 128 is a character. */
static const FlakeKernelEntry byte_entries[] = {
	{F_OCTET_LENGTH_TEXT, byte_length},
	{F_OCTET_LENGTH_BPCHAR, byte_length},
	{F_OCTET_LENGTH_BYTEA, byte_length},
	{F_LENGTH_BYTEA, byte_length},
	{F_TEXTCAT, concatenate},
	{F_BYTEACAT, concatenate},
	{F_SUBSTR_BYTEA_INT4_INT4, slice},
	{F_SUBSTRING_BYTEA_INT4_INT4, slice},
	{F_SUBSTR_BYTEA_INT4, slice_to_end},
	{F_SUBSTRING_BYTEA_INT4, slice_to_end},
	{F_TEXT_BPCHAR, trim_blanks, TRAILING},
	{F_LTRIM_TEXT, trim_blanks, LEADING},
	{F_RTRIM_TEXT, trim_blanks, TRAILING},
	{F_BTRIM_TEXT, trim_blanks, LEADING | TRAILING},
};

static const FlakeKernelEntry character_entries[] = {
	{F_LENGTH_TEXT, character_length},
	{F_CHAR_LENGTH_TEXT, character_length},
	{F_CHARACTER_LENGTH_TEXT, character_length},
	{F_LENGTH_BPCHAR, unpadded_length},
	{F_CHAR_LENGTH_BPCHAR, unpadded_length},
	{F_CHARACTER_LENGTH_BPCHAR, unpadded_length},
	{F_ASCII, first_code_point},
	{F_SUBSTR_TEXT_INT4_INT4, substring},
	{F_SUBSTRING_TEXT_INT4_INT4, substring},
	{F_SUBSTR_TEXT_INT4, substring_to_end},
	{F_SUBSTRING_TEXT_INT4, substring_to_end},
	{F_LEFT, left_end},
	{F_RIGHT, right_end},
	{F_LTRIM_TEXT_TEXT, trim_set, LEADING},
	{F_RTRIM_TEXT_TEXT, trim_set, TRAILING},
	{F_BTRIM_TEXT_TEXT, trim_set, LEADING | TRAILING},
	{F_REVERSE_TEXT, reverse},
	{F_VARCHAR_VARCHAR_INT4_BOOL, limit_varchar},
	{F_BPCHAR_BPCHAR_INT4_BOOL, limit_char},
};

const FlakeKernelFamily flake_byte_string_kernels = {byte_entries, lengthof(byte_entries), NULL};
const FlakeKernelFamily flake_character_kernels = {character_entries, lengthof(character_entries),
												   flake_knows_encoding};
