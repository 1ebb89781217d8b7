/*
 * What can be done with a key without looking at the catalog.
 */
#include "postgres.h"

#include "catalog/pg_type_d.h"
#include "lib/stringinfo.h"
#include "nodes/nodeFuncs.h"
#include "nodes/parsenodes.h"
#include "parser/parser.h"
#include "utils/builtins.h"
#include "utils/guc.h"

#include "src/am/cluster/key_text.h"
#include "src/base/compat.h"
#include "src/base/local_settings.h"

#define MOST_KEYS 32

typedef struct Uses
{
	const char *name; /* or NULL for the first that is found */
	List *locations;
} Uses;

/* A position counts in the key, and not in the statement that passed it. */
static void
name_key(void *key)
{
	int position = geterrposition();

	if (position > 0)
	{
		errposition(0);
		internalerrposition(position);
		internalerrquery(key);
	}
	errcontext("clustering key \"%s\"", (const char *) key);
}

void
flake_push_key_context(ErrorContextCallback *callback, const char *key)
{
	*callback = (ErrorContextCallback){error_context_stack, name_key, unconstify(char *, key)};
	error_context_stack = callback;
}

int
flake_use_key_settings(void)
{
	static const FlakeSetting settings[] = {{"search_path", "pg_catalog, pg_temp"},
											{"standard_conforming_strings", "on"},
											{"quote_all_identifiers", "off"},
											{"datestyle", "ISO, MDY"},
											{"intervalstyle", "postgres"},
											{"extra_float_digits", "3"},
											{"array_nulls", "on"},
											{"transform_null_equals", "off"}};

	return flake_use_settings(settings, lengthof(settings));
}

static void
check_count(int count)
{
	if (count > MOST_KEYS)
		ereport(ERROR, (errcode(ERRCODE_TOO_MANY_COLUMNS),
						errmsg("cannot use more than %d clustering keys", MOST_KEYS)));
}

List *
flake_key_texts(ArrayType *array)
{
	List *keys = NIL;
	Datum *values;
	int count;

	if (array_contains_nulls(array))
		ereport(ERROR, (errcode(ERRCODE_NULL_VALUE_NOT_ALLOWED),
						errmsg("clustering keys must not be null")));
	deconstruct_array(array, TEXTOID, -1, false, TYPALIGN_INT, &values, NULL, &count);
	check_count(count);
	for (int i = 0; i < count; i++)
		keys = lappend(keys, TextDatumGetCString(values[i]));
	return keys;
}

static bool
is_expression(const ResTarget *target)
{
	return target->name == NULL && !(IsA(target->val, ColumnRef) &&
									 IsA(llast(((ColumnRef *) target->val)->fields), A_Star));
}

static bool
is_lone_expression(const SelectStmt *select)
{
	return list_length(select->targetList) == 1 && is_expression(linitial(select->targetList)) &&
		   select->distinctClause == NIL && select->fromClause == NIL &&
		   select->whereClause == NULL && select->groupClause == NIL &&
		   select->havingClause == NULL && select->windowClause == NIL &&
		   select->sortClause == NIL && select->limitOffset == NULL && select->limitCount == NULL &&
		   select->lockingClause == NIL;
}

/* This mode of the parser takes what may follow SELECT, and no second statement. */
Node *
flake_parse_key(const char *key)
{
	const SelectStmt *select =
		castNode(SelectStmt, linitial_node(RawStmt, raw_parser(key, RAW_PARSE_PLPGSQL_EXPR))->stmt);

	if (!is_lone_expression(select))
		ereport(ERROR,
				(errcode(ERRCODE_SYNTAX_ERROR), errmsg("a clustering key must be one expression"),
				 errhint("Give each key as an element of the array, without ASC or DESC.")));
	return linitial_node(ResTarget, select->targetList)->val;
}

static Node *
parse_stored_key(const char *key)
{
	int level = flake_use_key_settings();
	ErrorContextCallback context;
	Node *expression;

	flake_push_key_context(&context, key);
	expression = flake_parse_key(key);
	error_context_stack = context.previous;
	AtEOXact_GUC(false, level);
	return expression;
}

void
flake_check_key_syntax(List *keys)
{
	ListCell *cell;

	check_count(list_length(keys));
	foreach(cell, keys)
		parse_stored_key(lfirst(cell));
}

static bool
is_plain_name(const ColumnRef *column)
{
	return list_length(column->fields) == 1 && IsA(linitial(column->fields), String);
}

static bool
find_uses(Node *node, void *argument)
{
	Uses *uses = argument;

	if (node != NULL && IsA(node, ColumnRef))
	{
		const ColumnRef *column = (const ColumnRef *) node;

		if (!is_plain_name(column))
			return false;
		if (uses->name == NULL)
			uses->name = strVal(linitial(column->fields));
		if (strcmp(strVal(linitial(column->fields)), uses->name) == 0)
			uses->locations = list_append_unique_int(uses->locations, column->location);
	}
	return raw_expression_tree_walker(node, find_uses, argument);
}

const char *
flake_first_column_of_key(const char *key)
{
	Uses uses = {NULL};

	find_uses(parse_stored_key(key), &uses);
	return uses.name;
}

static const char *
skip_identifier(const char *text)
{
	if (pg_strncasecmp(text, "U&\"", 3) == 0)
		text += 2;
	if (*text != '"')
		while (isalnum((unsigned char) *text) || *text == '_' || *text == '$' ||
			   IS_HIGHBIT_SET(*text))
			text++;
	else
		while (*text == '"')
			text += strcspn(text + 1, "\"") + 2;
	return text;
}

char *
flake_rename_in_key(const char *key, const char *old_name, const char *new_name)
{
	Uses uses = {old_name};
	const char *rest = key;
	StringInfoData result;
	ListCell *cell;

	find_uses(parse_stored_key(key), &uses);
	if (uses.locations == NIL)
		return NULL;
	list_sort(uses.locations, list_int_cmp);
	initStringInfo(&result);
	foreach(cell, uses.locations)
	{
		appendBinaryStringInfo(&result, rest, (int) (key + lfirst_int(cell) - rest));
		appendStringInfoString(&result, quote_identifier(new_name));
		rest = skip_identifier(key + lfirst_int(cell));
	}
	appendStringInfoString(&result, rest);
	return result.data;
}
