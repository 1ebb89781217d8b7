/*
 * What a collation lets the engine do with the bytes of a string.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/pg_collation.h"
#include "catalog/pg_database.h"
#include "common/hashfn.h"
#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "port/pg_bitutils.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/pg_locale.h"
#include "utils/syscache.h"
#include "utils/varlena.h"

#include "src/base/collation.h"

#if PG_VERSION_NUM < 170000
#define Anum_pg_collation_colllocale Anum_pg_collation_colliculocale
#define Anum_pg_database_datlocale Anum_pg_database_daticulocale
#endif
#if PG_VERSION_NUM < 160000
#define Anum_pg_collation_collicurules InvalidAttrNumber
#define Anum_pg_database_daticurules InvalidAttrNumber
#endif

#define ASCII_CHARACTERS 128

typedef struct Locale
{
	char provider;
	const char *name;
	const char *rules;
} Locale;

/* Kept for the life of the process, as PostgreSQL keeps its collators. */
typedef struct AsciiWeights
{
	Oid collation;
	bool decide;					  /* or else there are none */
	uint16 weights[PG_UINT8_MAX + 1]; /* 0 beyond ASCII */
	struct AsciiWeights *next;
} AsciiWeights;

typedef struct Characters
{
	const FlakeString *strings;
	Oid collation;
} Characters;

static const char *
text_attribute(int cache, HeapTuple tuple, AttrNumber attribute)
{
	bool is_null = true;
	Datum value = 0;

	if (attribute != InvalidAttrNumber)
		value = SysCacheGetAttr(cache, tuple, attribute, &is_null);
	return is_null ? "" : TextDatumGetCString(value);
}

static Locale
read_locale(Oid collation)
{
	bool is_default = collation == DEFAULT_COLLATION_OID;
	int cache = is_default ? DATABASEOID : COLLOID;
	HeapTuple tuple =
		SearchSysCache1(cache, ObjectIdGetDatum(is_default ? MyDatabaseId : collation));
	Locale locale;
	AttrNumber name;

	if (!HeapTupleIsValid(tuple))
		elog(ERROR, "cache lookup failed for collation %u", collation);
	if (is_default)
	{
		locale.provider = ((Form_pg_database) GETSTRUCT(tuple))->datlocprovider;
		locale.rules = text_attribute(cache, tuple, Anum_pg_database_daticurules);
		name = locale.provider == COLLPROVIDER_LIBC ? Anum_pg_database_datcollate
													: Anum_pg_database_datlocale;
	}
	else
	{
		locale.provider = ((Form_pg_collation) GETSTRUCT(tuple))->collprovider;
		locale.rules = text_attribute(cache, tuple, Anum_pg_collation_collicurules);
		name = locale.provider == COLLPROVIDER_LIBC ? Anum_pg_collation_collcollate
													: Anum_pg_collation_colllocale;
	}
	locale.name = text_attribute(cache, tuple, name);
	ReleaseSysCache(tuple);
	return locale;
}

bool
flake_collation_equals_bytewise(Oid collation)
{
	return OidIsValid(collation) && get_collation_isdeterministic(collation);
}

/* glibc's C.UTF-8 sorts by code point from 2.35 on, and UTF-8 keeps that order in its bytes. */
static bool
is_code_point_locale(const Locale *locale)
{
#if defined(__GLIBC__) && (__GLIBC__ > 2 || __GLIBC_MINOR__ >= 35)
	return GetDatabaseEncoding() == PG_UTF8 && (pg_strcasecmp(locale->name, "C.UTF-8") == 0 ||
												pg_strcasecmp(locale->name, "C.utf8") == 0);
#else
	return false;
#endif
}

bool
flake_collation_sorts_bytewise(Oid collation)
{
	Locale locale;

	if (!OidIsValid(collation))
		return false;
	locale = read_locale(collation);
#ifdef COLLPROVIDER_BUILTIN
	if (locale.provider == COLLPROVIDER_BUILTIN)
		return true;
#endif
	return locale.provider == COLLPROVIDER_LIBC &&
		   (strcmp(locale.name, "C") == 0 || strcmp(locale.name, "POSIX") == 0 ||
			is_code_point_locale(&locale));
}

uint64
flake_collation_fingerprint(Oid collation)
{
	Locale locale;
	const char *version;
	const char *identity;

	if (!flake_collation_equals_bytewise(collation))
		return 0;
	locale = read_locale(collation);
	version = get_collation_actual_version(locale.provider, locale.name);
	if (version == NULL)
		return 0;

	/* hash_bytes_extended() cannot change: hash partitioning depends on it. */
	identity = psprintf("%c\n%s\n%s\n%s", locale.provider, locale.name, version, locale.rules);
	return hash_bytes_extended((const unsigned char *) identity, (int) strlen(identity), 0) | 1;
}

static int
collate(FlakeString left, FlakeString right, Oid collation)
{
	return varstr_cmp(left.data, (int) left.length, right.data, (int) right.length, collation);
}

static int
compare_characters(const void *left, const void *right, void *state)
{
	const Characters *characters = state;

	return collate(characters->strings[*(const uint16 *) left],
				   characters->strings[*(const uint16 *) right], characters->collation);
}

/* Compares two characters, or none, that are each followed by a letter. */
static bool
precedes(FlakeString left, char left_letter, FlakeString right, char right_letter, Oid collation)
{
	char left_bytes[MAX_MULTIBYTE_CHAR_LEN + 1];
	char right_bytes[MAX_MULTIBYTE_CHAR_LEN + 1];

	memcpy(left_bytes, left.data, left.length);
	memcpy(right_bytes, right.data, right.length);
	left_bytes[left.length] = left_letter;
	right_bytes[right.length] = right_letter;
	return collate((FlakeString){left_bytes, left.length + 1},
				   (FlakeString){right_bytes, right.length + 1}, collation) < 0;
}

/* The letters are consonants that hardly any language combines with what comes before. */
uint16
flake_collation_weigh(const FlakeString *characters, uint16 count, Oid collation, uint16 *weights)
{
	uint16 *sorted = palloc(count * sizeof(uint16));
	const FlakeString *previous = NULL;
	uint16 weight = 0;

	for (uint16 number = 0; number < count; number++)
		sorted[number] = number;
	qsort_interruptible(sorted, count, sizeof(uint16), compare_characters,
						&(Characters){characters, collation});
	for (uint16 index = 0; index < count; index++)
	{
		const FlakeString *character = &characters[sorted[index]];

		weights[sorted[index]] = 0;
		if (precedes(*character, 'f', flake_empty_string, 'm', collation) &&
			precedes(flake_empty_string, 'm', *character, 'q', collation))
			continue;
		weight += previous == NULL || precedes(*previous, 'q', *character, 'f', collation);
		weights[sorted[index]] = weight;
		previous = character;
	}
	pfree(sorted);
	return weight;
}

/*
 * Does each ASCII character between two others have a weight of its own? That holds in glibc's and
 * ICU's orders for these languages, unless a keyword or rule changes them. It does not hold in
 * Czech or Danish, which have "ch" and "aa", or where digits are compared as numbers.
 */
static bool
weighs_ascii_singly(const Locale *locale)
{
	static const char *const languages[] = {"de", "en", "es", "fr", "it", "nl", "pt", "ru", "und"};
	const char *rest = locale->name + strcspn(locale->name, "-_.@");
	bool is_known = locale->provider == COLLPROVIDER_ICU;
	bool is_listed = false;

#ifdef __GLIBC__
	is_known |= locale->provider == COLLPROVIDER_LIBC;
#endif
	for (Size index = 0; index < lengthof(languages); index++)
		is_listed |= strlen(languages[index]) == (Size) (rest - locale->name) &&
					 strncmp(languages[index], locale->name, rest - locale->name) == 0;
	if ((*rest == '-' || *rest == '_') && strspn(rest + 1, "ABCDEFGHIJKLMNOPQRSTUVWXYZ") == 2)
		rest += strlen("_US");
	return is_known && is_listed && locale->rules[0] == '\0' &&
		   (*rest == '\0' || (*rest == '.' && strchr(rest, '@') == NULL));
}

static AsciiWeights
weigh_ascii(Oid collation)
{
	AsciiWeights result = {.collation = collation};
	char bytes[ASCII_CHARACTERS];
	FlakeString characters[ASCII_CHARACTERS];
	Locale locale;

	if (!OidIsValid(collation))
		return result;
	locale = read_locale(collation);
	result.decide = weighs_ascii_singly(&locale);
	for (int byte = 0; byte < ASCII_CHARACTERS; byte++)
	{
		bytes[byte] = (char) byte;
		characters[byte] = (FlakeString){&bytes[byte], 1};
	}
	if (result.decide)
		flake_collation_weigh(characters + 1, ASCII_CHARACTERS - 1, collation, result.weights + 1);
	return result;
}

static const AsciiWeights *
ascii_weights(Oid collation)
{
	static AsciiWeights *known = NULL;
	AsciiWeights *entry;
	AsciiWeights weighed;

	for (entry = known; entry != NULL; entry = entry->next)
	{
		if (entry->collation == collation)
			return entry;
	}
	weighed = weigh_ascii(collation);
	weighed.next = known;
	known =
		memcpy(MemoryContextAlloc(TopMemoryContext, sizeof(weighed)), &weighed, sizeof(weighed));
	return known;
}

static inline uint32
shared_length(FlakeString left, FlakeString right)
{
	uint32 end = Min(left.length, right.length);
	uint32 offset = 0;

	for (; offset + sizeof(uint64) <= end; offset += sizeof(uint64))
	{
		uint64 different = flake_load64(left.data + offset) ^ flake_load64(right.data + offset);

		if (different != 0)
			return offset + pg_rightmost_one_pos64(different) / BITS_PER_BYTE;
	}
	while (offset < end && left.data[offset] == right.data[offset])
		offset++;
	return offset;
}

/* -1 at the end, and 0 if the character has no weight or the next one might change it. */
static inline int
weight_at(const AsciiWeights *ascii, FlakeString string, uint32 offset)
{
	if (offset == string.length)
		return -1;
	if (offset + 1 < string.length && IS_HIGHBIT_SET(string.data[offset + 1]))
		return 0;
	return ascii->weights[(uint8) string.data[offset]];
}

/* The first base letters that differ decide, before any accent or case. 0 if it cannot tell. */
static inline int
compare_base_letters(const AsciiWeights *ascii, FlakeString left, FlakeString right, uint32 shared)
{
	if (shared > 0 && IS_HIGHBIT_SET(left.data[shared - 1]))
		return 0;
	for (uint32 offset = shared;; offset++)
	{
		int first = weight_at(ascii, left, offset);
		int second = weight_at(ascii, right, offset);

		if (first == 0 || second == 0)
			return 0;
		if (first != second || first < 0)
			return first - second;
	}
}

/* glibc's strcoll() takes tens of nanoseconds for each character, even of a shared prefix. */
int
flake_collation_compare(FlakeString left, FlakeString right, Oid collation)
{
	const AsciiWeights *ascii = ascii_weights(collation);
	uint32 shared;
	int order;

	if (!ascii->decide)
		return collate(left, right, collation);
	shared = shared_length(left, right);
	if (shared == left.length && shared == right.length)
		return 0;
	order = compare_base_letters(ascii, left, right, shared);
	return order != 0 ? order : collate(left, right, collation);
}
