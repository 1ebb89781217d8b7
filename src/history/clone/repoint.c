/*
 * PostgreSQL has written the SQL with every name qualified. So "a.b" names an object unless it is
 * a column, which the parser tells, and a literal names one only if it is cast to regclass or the
 * like. Bodies of routines and commands of tasks are free text, where whatever reads as a renamed
 * object's qualified name counts as one.
 */
#include "postgres.h"

#include "lib/stringinfo.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "parser/parser.h"
#include "parser/scansup.h"
#include "utils/builtins.h"

#include "src/history/clone/repoint.h"

/* Comments that sql/61_definitions.sql puts before a name that cannot be qualified. */
#define OWN_MARK "/*own*/"
#define SCHEMA_MARK "/*schema*/"

#define WHITE_SPACE " \t\r\n"
#define SEARCH_PATH_CLAUSE "\n SET search_path TO "

typedef struct Scan
{
	const FlakeRenames *renames;
	const FlakeStep *step;
	const char *start;
	const char *at;
	const char *doubled; /* the characters that are written twice where it is */
	Bitmapset *columns;	 /* the offsets at which references to columns begin */
	StringInfoData result;
} Scan;

/* Finding columns */

static bool
find_columns(Node *node, void *argument)
{
	Scan *scan = argument;

	if (node == NULL)
		return false;
	switch (nodeTag(node))
	{
		case T_ColumnRef:
			scan->columns = bms_add_member(scan->columns, ((ColumnRef *) node)->location);
			return false;
		case T_ReturnStmt:
			return find_columns(((ReturnStmt *) node)->returnval, scan);
		case T_NotifyStmt:
			return false;
		default:
			return raw_expression_tree_walker(node, find_columns, scan);
	}
}

/* In other statements no column is qualified. */
static List *
parts_with_columns(Node *statement)
{
	switch (nodeTag(statement))
	{
		case T_ViewStmt:
			return list_make1(((ViewStmt *) statement)->query);
		case T_CreateTableAsStmt:
			return list_make1(((CreateTableAsStmt *) statement)->query);
		case T_CreateFunctionStmt:
			return list_make1(((CreateFunctionStmt *) statement)->sql_body);
		case T_CreateTrigStmt:
			return list_make1(((CreateTrigStmt *) statement)->whenClause);
		case T_RuleStmt:
			return list_make2(((RuleStmt *) statement)->whereClause,
							  ((RuleStmt *) statement)->actions);
		case T_CreatePolicyStmt:
			return list_make2(((CreatePolicyStmt *) statement)->qual,
							  ((CreatePolicyStmt *) statement)->with_check);
		default:
			return NIL;
	}
}

/* Reading and writing */

static bool
is_at(const Scan *scan, const char *text)
{
	return strncmp(scan->at, text, strlen(text)) == 0;
}

static bool
is_after(const Scan *scan, const char *text)
{
	Size length = strlen(text);

	return (Size) (scan->at - scan->start) >= length &&
		   strncmp(scan->at - length, text, length) == 0;
}

static bool
is_word_character(char character)
{
	return isalnum((unsigned char) character) || character == '_' || IS_HIGHBIT_SET(character);
}

static const char *
word_end(const char *at)
{
	if (!is_word_character(*at))
		return at;
	while (is_word_character(*at) || *at == '$')
		at++;
	return at;
}

/* Returns where it ends, or NULL if there is none. Free text may have a quote without its mate. */
static const char *
read_identifier(const Scan *scan, const char *at, const char **identifier)
{
	char name[NAMEDATALEN];
	int length = 0;

	if (*at != '"')
	{
		const char *end = word_end(at);

		*identifier = downcase_truncate_identifier(at, (int) (end - at), false);
		return end > at ? end : NULL;
	}
	for (at++; *at != '"' || at[1] == '"'; at++)
	{
		if (*at == '\0' || length == NAMEDATALEN - 1)
			return NULL;
		name[length++] = *at;
		if (at[1] == *at && (*at == '"' || strchr(scan->doubled, *at) != NULL))
			at++;
	}
	*identifier = pnstrdup(name, length);
	return at + 1;
}

static const char *
read_name(const Scan *scan, FlakeName *name)
{
	const char *end = read_identifier(scan, scan->at, &name->schema);

	if (end == NULL || is_after(scan, "."))
		return NULL;
	end += strspn(end, WHITE_SPACE);
	if (*end != '.')
		return NULL;
	return read_identifier(scan, end + 1 + strspn(end + 1, WHITE_SPACE), &name->name);
}

static void
keep_until(Scan *scan, const char *end)
{
	appendBinaryStringInfo(&scan->result, scan->at, (int) (end - scan->at));
	scan->at = end;
}

static void
replace_until(Scan *scan, const char *end, const char *text)
{
	for (; *text != '\0'; text++)
	{
		if (strchr(scan->doubled, *text) != NULL)
			appendStringInfoChar(&scan->result, *text);
		appendStringInfoChar(&scan->result, *text);
	}
	scan->at = end;
}

/* Temporary tables are the only ones that PostgreSQL does not qualify. */
static bool
repoint_temporary(Scan *scan)
{
	FlakeName name = {"pg_temp"};
	const char *end = read_identifier(scan, scan->at, &name.name);
	const FlakeRename *rename =
		end != NULL && *end != '.' ? flake_renamed(scan->renames, name, false) : NULL;

	if (rename != NULL)
		replace_until(scan, end, flake_quote_name(rename->to));
	return rename != NULL;
}

/* Free text */

/* Reads a copy, so that no name runs on into a closing dollar quote. */
static void
repoint_text(Scan *scan, const char *text_end)
{
	const char *start = scan->start;

	scan->start = scan->at = pnstrdup(scan->at, text_end - scan->at);
	while (*scan->at != '\0')
	{
		const FlakeRename *rename = NULL;
		FlakeName name;
		const char *end = read_name(scan, &name);

		CHECK_FOR_INTERRUPTS();
		if (end != NULL)
			rename = flake_renamed(scan->renames, name, false);
		if (end != NULL && rename == NULL)
			rename = flake_renamed(scan->renames, name, true);
		if (rename != NULL)
			replace_until(scan, end, flake_quote_name(rename->to));
		else
			keep_until(scan, Max(word_end(scan->at), scan->at + 1));
	}
	scan->start = start;
	scan->at = text_end;
}

/* Backslashes and quotes are doubled, and nothing else is escaped. */
static const char *
closing_quote(const char *quote)
{
	const char *end = strchr(quote + 1, '\'');

	while (end[1] == '\'')
		end = strchr(end + 2, '\'');
	return end;
}

static void
repoint_literal(Scan *scan)
{
	const char *end = closing_quote(scan->at);
	bool is_name =
		strncmp(end, "'::reg", strlen("'::reg")) == 0 && *word_end(end + strlen("'::")) != '.';

	scan->doubled = is_after(scan, "E") ? "'\\" : "'";
	keep_until(scan, scan->at + 1);
	if (is_name)
		repoint_temporary(scan);
	if (is_name || scan->step->kind == FLAKE_STEP_TASK || scan->step->kind == FLAKE_STEP_STREAM)
		repoint_text(scan, end);
	keep_until(scan, end + 1);
	scan->doubled = "";
}

static bool
repoint_body(Scan *scan)
{
	const char *tag_end = scan->at + 1 + strspn(scan->at + 1, "abcdefghijklmnopqrstuvwxyz");
	char *tag;
	int start;

	if (*tag_end != '$')
		return false;
	tag = pnstrdup(scan->at, tag_end + 1 - scan->at);
	keep_until(scan, tag_end + 1);
	start = scan->result.len;
	repoint_text(scan, strstr(scan->at, tag));
	if (strstr(scan->result.data + start, tag) != NULL)
		ereport(ERROR, (errcode(ERRCODE_INVALID_NAME),
						errmsg("a name in its body would contain %s", tag)));
	keep_until(scan, scan->at + strlen(tag));
	return true;
}

static char *
literal_value(const char *quote, const char *end)
{
	StringInfoData value;

	initStringInfo(&value);
	for (const char *at = quote + 1; at < end; at += *at == '\'' ? 2 : 1)
		appendStringInfoChar(&value, *at);
	return value.data;
}

/* A schema with objects that stay behind, such as an extension's, remains after its clone. */
static void
repoint_search_path(Scan *scan)
{
	keep_until(scan, scan->at + strlen(SEARCH_PATH_CLAUSE));
	while (*scan->at == '\'')
	{
		const char *end = closing_quote(scan->at);
		const FlakeSchemaRename *schema =
			flake_renamed_schema(scan->renames, literal_value(scan->at, end));

		if (schema != NULL)
			replace_until(scan, end + 1,
						  psprintf(schema->is_partial ? "%s, %s" : "%s",
								   quote_literal_cstr(schema->to),
								   quote_literal_cstr(schema->from)));
		else
			keep_until(scan, end + 1);
		keep_until(scan, scan->at + strspn(scan->at, ", "));
	}
}

/* SQL */

/* A policy's subqueries call the table by its bare name. */
static void
repoint_column(Scan *scan, const char *qualifier, const char *end)
{
	const FlakeRename *table = scan->step->kind == FLAKE_STEP_POLICY && *end == '.'
								   ? flake_renamed_relation(scan->renames, scan->step->relation_id)
								   : NULL;

	if (table != NULL && strcmp(qualifier, table->from.name) == 0)
		replace_until(scan, end, quote_identifier(table->to.name));
	else if (table != NULL && strcmp(qualifier, table->to.name) == 0)
		ereport(ERROR, (errcode(ERRCODE_DUPLICATE_ALIAS),
						errmsg("it calls another table \"%s\"", qualifier)));
	else
		keep_until(scan, end);
}

static void
repoint_marked(Scan *scan, const char *identifier, const char *end)
{
	const FlakeSchemaRename *schema = flake_renamed_schema(scan->renames, identifier);
	const FlakeRename *own =
		flake_renamed(scan->renames, (FlakeName){scan->step->schema, identifier}, false);

	if (is_after(scan, OWN_MARK) && own != NULL)
		identifier = own->to.name;
	else if (is_after(scan, SCHEMA_MARK) && schema != NULL)
		identifier = schema->to;
	replace_until(scan, end, quote_identifier(identifier));
}

static void
repoint_identifier(Scan *scan, const char *identifier, const char *identifier_end)
{
	bool is_referenced = is_after(scan, "REFERENCES ");
	bool is_table = is_referenced || (is_after(scan, "FROM ") && *identifier_end != ')');
	FlakeName name;
	const char *end = read_name(scan, &name);
	const FlakeRename *rename =
		end != NULL ? flake_renamed(scan->renames, name, *end == '(' && !is_referenced) : NULL;

	if (bms_is_member((int) (scan->at - scan->start), scan->columns))
		repoint_column(scan, identifier, identifier_end);
	else if (is_after(scan, OWN_MARK) || is_after(scan, SCHEMA_MARK))
		repoint_marked(scan, identifier, identifier_end);
	else if (rename != NULL)
		replace_until(scan, end, flake_quote_name(rename->to));
	else if (!is_table || !repoint_temporary(scan))
		keep_until(scan, identifier_end);
}

char *
flake_repoint(const FlakeRenames *renames, const FlakeStep *step, const char *sql)
{
	Scan scan = {renames, step, sql, sql, ""};
	ListCell *cell;

	/* That the parser accepts it also means that all its quotes are closed. */
	foreach(cell, raw_parser(sql, RAW_PARSE_DEFAULT))
		find_columns((Node *) parts_with_columns(lfirst_node(RawStmt, cell)->stmt), &scan);
	initStringInfo(&scan.result);
	while (*scan.at != '\0')
	{
		const char *identifier;
		const char *end = read_identifier(&scan, scan.at, &identifier);

		CHECK_FOR_INTERRUPTS();
		if (end != NULL)
			repoint_identifier(&scan, identifier, end);
		else if (*scan.at == '\'')
			repoint_literal(&scan);
		else if (is_at(&scan, SEARCH_PATH_CLAUSE))
			repoint_search_path(&scan);
		else if (*scan.at != '$' || !repoint_body(&scan))
			keep_until(&scan, scan.at + 1);
	}
	return scan.result.data;
}
