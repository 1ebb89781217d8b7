/*
 * The functions that have a result for all values, some of them only with certain constants.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/transam.h"
#include "catalog/pg_aggregate.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_type.h"
#include "nodes/nodeFuncs.h"
#include "regex/regex.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/numeric.h"
#include "utils/syscache.h"

#include "src/base/compat.h"
#include "src/scan/kernel/regex.h"
#include "src/scan/rewrite/scope.h"
#include "src/scan/rewrite/total_calls.h"

#define MOST_PADDED_LENGTH 65536

/* Beyond the leakproof ones and comparisons. Aggregates among them are NULL or 0 over no rows. */
static const Oid total_functions[] = {
	/* Numbers */
	F_NUMERIC_EQ, F_NUMERIC_ADD, F_NUMERIC_SUB, F_NUMERIC_MUL, F_NUMERIC_UMINUS, F_ABS_NUMERIC,
	F_ROUND_NUMERIC, F_ROUND_NUMERIC_INT4, F_FLOOR_NUMERIC, F_CEIL_NUMERIC, F_NUMERIC_INT2,
	F_NUMERIC_INT4, F_NUMERIC_INT8, F_ABS_FLOAT4, F_ABS_FLOAT8, F_FLOAT4UM, F_FLOAT8UM,
	F_ROUND_FLOAT8, F_FLOOR_FLOAT8, F_CEIL_FLOAT8, F_INT2AND, F_INT4AND, F_INT8AND, F_INT4_BOOL,
	F_BOOL_INT4, F_TRUNC_NUMERIC, F_TRUNC_NUMERIC_INT4, F_SIGN_NUMERIC, F_CEILING_NUMERIC,
	F_TRIM_SCALE, F_TRUNC_FLOAT8, F_SIGN_FLOAT8, F_CEILING_FLOAT8, F_INT2OR, F_INT4OR, F_INT8OR,
	F_INT2XOR, F_INT4XOR, F_INT8XOR, F_INT2NOT, F_INT4NOT, F_INT8NOT, F_INT4SHL, F_INT4SHR,
	F_INT8SHL, F_INT8SHR, F_HASHINT4, F_HASHINT8, F_HASHINT4EXTENDED, F_HASHINT8EXTENDED,

	/* Text, times and documents */
	F_TEXT_BPCHAR, F_TEXTCAT, F_LOWER_TEXT, F_UPPER_TEXT, F_LENGTH_TEXT, F_LENGTH_BPCHAR, F_LEFT,
	F_RIGHT, F_BTRIM_TEXT, F_LTRIM_TEXT, F_RTRIM_TEXT, F_SUBSTR_TEXT_INT4, F_SUBSTRING_TEXT_INT4,
	F_DATE_TIMESTAMP, F_DATE_TIMESTAMPTZ, F_JSONB_OBJECT_FIELD, F_JSONB_OBJECT_FIELD_TEXT,
	F_JSONB_ARRAY_ELEMENT, F_JSONB_ARRAY_ELEMENT_TEXT, F_JSONB_EXTRACT_PATH,
	F_JSONB_EXTRACT_PATH_TEXT, F_JSONB_TYPEOF, F_JSONB_CONTAINS, F_JSONB_CONTAINED, F_JSONB_EXISTS,
	F_JSONB_EXISTS_ANY, F_JSONB_EXISTS_ALL, F_OCTET_LENGTH_TEXT, F_CHAR_LENGTH_TEXT,
	F_CHARACTER_LENGTH_TEXT, F_INITCAP, F_BTRIM_TEXT_TEXT, F_LTRIM_TEXT_TEXT, F_RTRIM_TEXT_TEXT,
	F_TRANSLATE, F_REVERSE_TEXT, F_QUOTE_IDENT, F_QUOTE_LITERAL_TEXT, F_TO_HEX_INT4, F_TO_HEX_INT8,
	F_TEXT_BOOL, F_HASHTEXT, F_HASHTEXTEXTENDED, F_TIME_TIMESTAMP,

	/* Bytes and arrays */
	F_BYTEACAT, F_LENGTH_BYTEA, F_OCTET_LENGTH_BYTEA, F_SUBSTR_BYTEA_INT4, F_SUBSTRING_BYTEA_INT4,
	F_CARDINALITY, F_ARRAY_LENGTH,

	/* Aggregates, beyond min and max, and window functions */
	F_COUNT_, F_COUNT_ANY, F_SUM_INT2, F_SUM_INT4, F_SUM_INT8, F_SUM_NUMERIC, F_AVG_INT2,
	F_AVG_INT4, F_AVG_INT8, F_AVG_NUMERIC, F_AVG_FLOAT4, F_STDDEV_INT2, F_STDDEV_INT4,
	F_STDDEV_INT8, F_STDDEV_NUMERIC, F_STDDEV_SAMP_INT2, F_STDDEV_SAMP_INT4, F_STDDEV_SAMP_INT8,
	F_STDDEV_SAMP_NUMERIC, F_STDDEV_POP_INT2, F_STDDEV_POP_INT4, F_STDDEV_POP_INT8,
	F_STDDEV_POP_NUMERIC, F_VARIANCE_INT2, F_VARIANCE_INT4, F_VARIANCE_INT8, F_VARIANCE_NUMERIC,
	F_VAR_SAMP_INT2, F_VAR_SAMP_INT4, F_VAR_SAMP_INT8, F_VAR_SAMP_NUMERIC, F_VAR_POP_INT2,
	F_VAR_POP_INT4, F_VAR_POP_INT8, F_VAR_POP_NUMERIC, F_BIT_AND_INT4, F_BIT_AND_INT8,
	F_BIT_OR_INT4, F_BIT_OR_INT8, F_ARRAY_AGG_ANYNONARRAY, F_STRING_AGG_TEXT_TEXT, F_ROW_NUMBER,
	F_RANK_, F_DENSE_RANK_};

static const char *const encodings[] = {"hex", "base64", "escape", NULL};
static const char *const date_fields[] = {"year", "quarter", "month", "week",
										  "day",  "dow",	 "doy",	  NULL};

/* The first timestamp is at midnight, but the start of its month is out of range. */
static const char *const short_units[] = {"day", "hour", "minute", "second", NULL};

static bool
is_among(Oid wanted, const Oid *all, Size count)
{
	for (Size index = 0; index < count; index++)
		if (all[index] == wanted)
			return true;
	return false;
}

/* A constant that is not NULL, perhaps under a cast that keeps its value. */
static Const *
plain_constant(Node *expr)
{
	if (IsA(expr, FuncExpr) && (((FuncExpr *) expr)->funcid == F_INT8_INT4 ||
								((FuncExpr *) expr)->funcid == F_NUMERIC_INT4))
		expr = linitial(((FuncExpr *) expr)->args);
	return IsA(expr, Const) && !((Const *) expr)->constisnull ? (Const *) expr : NULL;
}

int64
flake_constant_limit(Node *limit)
{
	Const *constant = plain_constant(limit);

	if (constant != NULL && constant->consttype == INT4OID)
		return Max(DatumGetInt32(constant->constvalue), -1);
	if (constant != NULL && constant->consttype == INT8OID)
		return Max(DatumGetInt64(constant->constvalue), -1);
	return -1;
}

static bool
is_positive_constant(Node *expr)
{
	Const *constant = plain_constant(expr);

	if (constant == NULL || constant->consttype != NUMERICOID)
		return flake_constant_limit(expr) > 0;
	return DatumGetBool(DirectFunctionCall2(numeric_gt, constant->constvalue,
											NumericGetDatum(int64_to_numeric(0))));
}

static bool
is_converted_integer(Node *expr)
{
	Oid cast = IsA(expr, FuncExpr) ? ((FuncExpr *) expr)->funcid : InvalidOid;

	return cast == F_FLOAT8_INT2 || cast == F_FLOAT8_INT4 || cast == F_FLOAT8_INT8;
}

/* NULL unless it is a constant. */
static char *
constant_text(Node *expr)
{
	Const *constant = plain_constant(expr);

	return constant ? TextDatumGetCString(constant->constvalue) : NULL;
}

static bool
is_valid_pattern(Node *expr, Oid collation)
{
	char *pattern = constant_text(expr);

	return pattern != NULL && (pattern[0] == '\0' || pattern[strlen(pattern) - 1] != '\\') &&
		   get_collation_isdeterministic(collation);
}

static bool
is_valid_regex(Node *expr, int flags, Oid collation)
{
	char *pattern = constant_text(expr);

	return pattern != NULL && get_collation_isdeterministic(collation) &&
		   flake_regex_compile((FlakeString){pattern, (uint32) strlen(pattern)}, flags, 0,
							   collation) != NULL;
}

/* Is it a constant, and one of the words of a list that ends with NULL? */
static bool
is_one_of(Node *expr, const char *const *words)
{
	char *word = constant_text(expr);

	for (; word != NULL && *words != NULL; words++)
		if (pg_strcasecmp(word, *words) == 0)
			return true;
	return false;
}

static bool
is_modest_length(Node *expr)
{
	int64 length = flake_constant_limit(expr);

	return length >= 0 && length <= MOST_PADDED_LENGTH;
}

/* A cast to char(n) or varchar(n) that is written out cuts a string, and an assignment fails. */
static bool
is_explicit_cast(Node *flag)
{
	Const *constant = plain_constant(flag);

	return constant != NULL && DatumGetBool(constant->constvalue);
}

static bool
is_printable(Node *expr)
{
	static const Oid types[] = {INT2OID,	  INT4OID,		  INT8OID,	   NUMERICOID, FLOAT4OID,
								FLOAT8OID,	  BOOLOID,		  TEXTOID,	   VARCHAROID, BPCHAROID,
								UNKNOWNOID,	  BYTEAOID,		  UUIDOID,	   DATEOID,	   TIMEOID,
								TIMESTAMPOID, TIMESTAMPTZOID, INTERVALOID, JSONBOID};

	return is_among(exprType(expr), types, lengthof(types));
}

static bool
are_printable(List *exprs)
{
	ListCell *cell;

	foreach(cell, exprs)
	{
		if (!is_printable(lfirst(cell)))
			return false;
	}
	return true;
}

bool
flake_call_is_total(Oid function, List *arguments, Oid collation)
{
	ListCell *cell;

	foreach(cell, OidIsValid(collation) ? NIL : arguments)
	{
		if (type_is_collatable(exprType(lfirst(cell))))
			return false;
	}
	switch (function)
	{
		case F_TEXTLIKE:
		case F_TEXTNLIKE:
		case F_TEXTICLIKE:
		case F_TEXTICNLIKE:
		case F_BPCHARLIKE:
		case F_BPCHARNLIKE:
		case F_BPCHARICLIKE:
		case F_BPCHARICNLIKE:
			return is_valid_pattern(llast(arguments), collation);
		case F_TEXTREGEXEQ:
		case F_TEXTREGEXNE:
			return is_valid_regex(llast(arguments), REG_ADVANCED, collation);
		case F_TEXTICREGEXEQ:
		case F_TEXTICREGEXNE:
			return is_valid_regex(llast(arguments), REG_ADVANCED | REG_ICASE, collation);
		case F_FLOAT8PL:
		case F_FLOAT8MI:
		case F_FLOAT8MUL:
			return is_converted_integer(linitial(arguments)) &&
				   is_converted_integer(lsecond(arguments));
		case F_STARTS_WITH:
		case F_STRPOS:
		case F_POSITION_TEXT_TEXT:
		case F_REPLACE:
			return get_collation_isdeterministic(collation);
		case F_SPLIT_PART:
			return is_positive_constant(llast(arguments)) &&
				   get_collation_isdeterministic(collation);
		case F_INT24DIV:
		case F_INT4DIV:
		case F_INT84DIV:
		case F_INT8DIV:
		case F_INT4MOD:
		case F_INT8MOD:
		case F_NUMERIC_DIV:
		case F_NUMERIC_MOD:
		case F_MOD_INT4_INT4:
		case F_MOD_INT8_INT8:
		case F_MOD_NUMERIC_NUMERIC:
		case F_SUBSTR_BYTEA_INT4_INT4:
		case F_SUBSTRING_BYTEA_INT4_INT4:
		case F_SUBSTR_TEXT_INT4_INT4:
		case F_SUBSTRING_TEXT_INT4_INT4:
			return is_positive_constant(llast(arguments));
		case F_LPAD_TEXT_INT4:
		case F_LPAD_TEXT_INT4_TEXT:
		case F_RPAD_TEXT_INT4:
		case F_RPAD_TEXT_INT4_TEXT:
			return is_modest_length(lsecond(arguments));
		case F_BPCHAR_BPCHAR_INT4_BOOL:
		case F_VARCHAR_VARCHAR_INT4_BOOL:
			return is_explicit_cast(llast(arguments));
		case F_CONCAT:
		case F_CONCAT_WS:
		case F_TEXTANYCAT:
		case F_ANYTEXTCAT:
			return are_printable(arguments);
		case F_ENCODE:
			return is_one_of(llast(arguments), encodings);
		case F_DATE_TRUNC_TEXT_TIMESTAMP:
			return is_one_of(linitial(arguments), short_units);
		case F_EXTRACT_TEXT_DATE:
			return is_one_of(linitial(arguments), date_fields);
		case F_EXTRACT_TEXT_TIMESTAMP:
		case F_EXTRACT_TEXT_TIMESTAMPTZ:
		case F_DATE_PART_TEXT_TIMESTAMP:
		case F_DATE_PART_TEXT_TIMESTAMPTZ:
			return is_one_of(linitial(arguments), date_fields) ||
				   is_one_of(linitial(arguments), short_units);
		default:
			break;
	}
	return is_among(function, total_functions, lengthof(total_functions)) ||
		   (get_func_leakproof(function) && func_volatile(function) != PROVOLATILE_VOLATILE);
}

bool
flake_io_cast_is_total(const CoerceViaIO *cast)
{
	return (cast->resulttype == TEXTOID || cast->resulttype == VARCHAROID) &&
		   is_printable((Node *) cast->arg);
}

/* An element that is not there is NULL. */
bool
flake_subscript_is_total(const SubscriptingRef *subscript)
{
	return subscript->refassgnexpr == NULL && subscript->reflowerindexpr == NIL &&
		   (subscript->refcontainertype == JSONBOID || type_is_array(subscript->refcontainertype));
}

bool
flake_picks_extreme(Oid aggregate)
{
	HeapTuple row = SearchSysCache1(AGGFNOID, ObjectIdGetDatum(aggregate));
	bool has_order;

	if (!HeapTupleIsValid(row))
		elog(ERROR, "cache lookup failed for aggregate %u", aggregate);
	has_order = OidIsValid(((Form_pg_aggregate) GETSTRUCT(row))->aggsortop);
	ReleaseSysCache(row);
	return has_order && aggregate < FirstGenbkiObjectId;
}
