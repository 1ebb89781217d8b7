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
#include "utils/builtins.h"
#include "utils/lsyscache.h"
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

typedef struct Locale
{
	char provider;
	const char *name;
	const char *rules;
} Locale;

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

int
flake_collation_compare(FlakeString left, FlakeString right, Oid collation)
{
	return varstr_cmp(left.data, (int) left.length, right.data, (int) right.length, collation);
}
