/*
 * Parsing plain spellings.
 */
#include "postgres.h"

#include <float.h>

#include "mb/pg_wchar.h"
#include "utils/datetime.h"
#include "utils/uuid.h"

#include "src/base/decimal.h"
#include "src/load/copy/spellings.h"

#define DATE_LENGTH 10
#define TIMESTAMP_LENGTH 19
#define UUID_LENGTH 36
#define MAX_FLOAT_LENGTH 40

/* The input functions call the same, so they only differ in what they say to other texts. */
static bool
parse_float_with_library(FlakeString text, bool is_float4, double *value)
{
	char copy[MAX_FLOAT_LENGTH + 1];
	char *end;

	if (text.length == 0 || text.length > MAX_FLOAT_LENGTH)
		return false;
	memcpy(copy, text.data, text.length);
	copy[text.length] = '\0';
	if (strspn(copy, "0123456789.+-eE") != text.length)
		return false;
	errno = 0;
	*value = is_float4 ? strtof(copy, &end) : strtod(copy, &end);
	return errno == 0 && *end == '\0';
}

/* A quotient of two numbers that the type holds exactly is rounded once, and so correctly. */
bool
flake_parse_float(FlakeString text, bool is_float4, double *value)
{
	const int max_float4_scale = 10;
	int64 digits;
	int scale;

	if (!flake_parse_decimal(text, &digits, &scale))
		return parse_float_with_library(text, is_float4, value);
	digits = digits < 0 ? -digits : digits;
	if (is_float4 && digits >> FLT_MANT_DIG == 0 && scale <= max_float4_scale)
		*value = (float) digits / (float) flake_powers_of_ten[scale];
	else if (!is_float4 && digits >> DBL_MANT_DIG == 0)
		*value = (double) digits / (double) flake_powers_of_ten[scale];
	else
		return parse_float_with_library(text, is_float4, value);
	*value = text.data[0] == '-' ? -*value : *value;
	return true;
}

static inline bool
is_word(FlakeString text, const char *word)
{
	return text.length == strlen(word) && memcmp(text.data, word, strlen(word)) == 0;
}

bool
flake_parse_boolean(FlakeString text, int64 *value)
{
	*value = is_word(text, "t") || is_word(text, "true") || is_word(text, "1");
	return *value || is_word(text, "f") || is_word(text, "false") || is_word(text, "0");
}

static inline bool
parse_part(const char *text, uint32 digits, int least, int most, int *part)
{
	int64 value;

	if (!flake_parse_digits(text, digits, &value) || value < least || value > most)
		return false;
	*part = (int) value;
	return true;
}

/* A year of four digits comes first under every DateStyle. */
static inline bool
parse_day(const char *text, struct pg_tm *time)
{
	return text[4] == '-' && text[7] == '-' && parse_part(text, 4, 1, 9999, &time->tm_year) &&
		   parse_part(text + 5, 2, 1, MONTHS_PER_YEAR, &time->tm_mon) &&
		   parse_part(text + 8, 2, 1, 31, &time->tm_mday) &&
		   (time->tm_mday <= 28 ||
			time->tm_mday <= day_tab[isleap(time->tm_year)][time->tm_mon - 1]);
}

static inline int64
days_since_epoch(const struct pg_tm *time)
{
	return date2j(time->tm_year, time->tm_mon, time->tm_mday) - POSTGRES_EPOCH_JDATE;
}

bool
flake_parse_date(FlakeString text, int64 *value)
{
	struct pg_tm time;

	if (text.length != DATE_LENGTH || !parse_day(text.data, &time))
		return false;
	*value = days_since_epoch(&time);
	return true;
}

static inline bool
parse_time(const char *text, struct pg_tm *time)
{
	return (text[0] == ' ' || text[0] == 'T') && text[3] == ':' && text[6] == ':' &&
		   parse_part(text + 1, 2, 0, HOURS_PER_DAY - 1, &time->tm_hour) &&
		   parse_part(text + 4, 2, 0, MINS_PER_HOUR - 1, &time->tm_min) &&
		   parse_part(text + 7, 2, 0, SECS_PER_MINUTE - 1, &time->tm_sec);
}

/* Takes a fraction, if there is one, off the front of "rest". It must need no rounding. */
static inline bool
parse_fraction(FlakeString *rest, int32 modifier, int64 *microseconds)
{
	uint32 most = modifier < 0 ? MAX_TIMESTAMP_PRECISION : Min(modifier, MAX_TIMESTAMP_PRECISION);
	uint32 digits = 0;

	*microseconds = 0;
	if (rest->length == 0 || rest->data[0] != '.')
		return true;
	while (1 + digits < rest->length && isdigit((unsigned char) rest->data[1 + digits]))
		digits++;
	if (digits == 0 || digits > most || !flake_parse_digits(rest->data + 1, digits, microseconds))
		return false;
	*microseconds *= flake_powers_of_ten[MAX_TIMESTAMP_PRECISION - digits];
	*rest = (FlakeString){rest->data + 1 + digits, rest->length - 1 - digits};
	return true;
}

static bool
parse_zone(FlakeString text, struct pg_tm *time, int *seconds_west)
{
	bool has_minutes = text.length == strlen("+00:00") && text.data[3] == ':';
	int minutes = 0;
	int hours;

	if (text.length == 0)
	{
		*seconds_west = DetermineTimeZoneOffset(time, session_timezone);
		return true;
	}
	if ((text.length != strlen("+00") && !has_minutes) ||
		(text.data[0] != '+' && text.data[0] != '-') ||
		!parse_part(text.data + 1, 2, 0, MAX_TZDISP_HOUR, &hours) ||
		(has_minutes && !parse_part(text.data + 4, 2, 0, MINS_PER_HOUR - 1, &minutes)))
		return false;
	*seconds_west =
		(hours * SECS_PER_HOUR + minutes * SECS_PER_MINUTE) * (text.data[0] == '+' ? -1 : 1);
	return true;
}

bool
flake_parse_timestamp(FlakeString text, int32 modifier, bool has_zone, int64 *value)
{
	struct pg_tm time = {.tm_isdst = -1};
	FlakeString rest;
	int64 microseconds;
	int seconds = 0;

	if (text.length < TIMESTAMP_LENGTH || !parse_day(text.data, &time) ||
		!parse_time(text.data + DATE_LENGTH, &time))
		return false;
	rest = (FlakeString){text.data + TIMESTAMP_LENGTH, text.length - TIMESTAMP_LENGTH};
	if (!parse_fraction(&rest, modifier, &microseconds) ||
		(has_zone ? !parse_zone(rest, &time, &seconds) : rest.length > 0))
		return false;
	seconds += time.tm_hour * SECS_PER_HOUR + time.tm_min * SECS_PER_MINUTE + time.tm_sec;
	*value = days_since_epoch(&time) * USECS_PER_DAY + seconds * USECS_PER_SEC + microseconds;
	return true;
}

/* Above 15 for any other byte. Digits and letters alternate at random, so this does not branch. */
static inline uint32
hex_value(char byte)
{
	uint32 digit = (uint8) byte - (uint32) '0';
	uint32 letter = ((uint8) byte | 0x20) - (uint32) 'a';

	return (digit <= 9) * digit + (letter <= 5) * (letter + 10) + (digit > 9) * (letter > 5) * 16;
}

bool
flake_parse_uuid(FlakeString text, FlakeString *value, FlakeArena *arena)
{
	static const uint8 positions[UUID_LEN] = {0,  2,  4,  6,  9,  11, 14, 16,
											  19, 21, 24, 26, 28, 30, 32, 34};
	uint32 all = 0;
	char *bytes;

	if (text.length != UUID_LENGTH || text.data[8] != '-' || text.data[13] != '-' ||
		text.data[18] != '-' || text.data[23] != '-')
		return false;
	bytes = flake_arena_alloc(arena, UUID_LEN);
	for (int index = 0; index < UUID_LEN; index++)
	{
		uint32 high = hex_value(text.data[positions[index]]);
		uint32 low = hex_value(text.data[positions[index] + 1]);

		all |= high | low;
		bytes[index] = (char) (high << 4 | low);
	}
	*value = (FlakeString){bytes, UUID_LEN};
	return all <= 15;
}

static inline uint32
count_characters(FlakeString text)
{
	uint64 all = 0;

	for (uint32 offset = 0; offset < text.length; offset += sizeof(uint64))
		all |= flake_load_short(text.data + offset, Min(text.length - offset, sizeof(uint64)));
	if ((all & UINT64CONST(0x8080808080808080)) == 0)
		return text.length;
	return pg_mbstrlen_with_len(text.data, (int) text.length);
}

bool
flake_parse_characters(FlakeString text, uint32 limit, bool is_padded, FlakeString *value,
					   FlakeArena *arena)
{
	uint32 characters;
	char *padded;

	*value = text;
	if (!is_padded && text.length <= limit)
		return true;
	characters = count_characters(text);
	if (!is_padded || characters >= limit)
		return characters <= limit;
	value->length += limit - characters;
	padded = flake_arena_alloc(arena, value->length);
	memcpy(padded, text.data, text.length);
	memset(padded + text.length, ' ', limit - characters);
	value->data = padded;
	return true;
}
