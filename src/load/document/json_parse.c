/*
 * The parser's actions, and the words for its errors.
 */
#include "postgres.h"

#include "common/jsonapi.h"
#include "mb/pg_wchar.h"
#include "miscadmin.h"

#include "src/load/document/document.h"
#include "src/load/document/filling.h"
#include "src/load/document/json_parse.h"
#include "src/load/text/input.h"

/* The parser's messages quote a whole token. */
#define SHOWN_BYTES 120

typedef struct Parse
{
	JsonLexContext *lexer;
	FlakeDocument document;
	int values;
	FlakeBadRecord *fault;
	const char *fault_at; /* NULL until an action finds one */
} Parse;

/* Before 16 an action cannot stop the parser, other than by taking its input away. */
#if PG_VERSION_NUM >= 160000
#define Outcome JsonParseErrorType
#define outcome(parse) ((parse)->fault_at != NULL ? JSON_SEM_ACTION_FAILED : JSON_SUCCESS)
#else
#define Outcome void
#define outcome(parse)                                                                             \
	((parse)->fault_at != NULL ? (void) ((parse)->lexer->input_length = 0) : (void) 0)
#endif

#if PG_VERSION_NUM >= 170000
#define make_lexer(...) makeJsonLexContextCstringLen(NULL, __VA_ARGS__)
#else
#define make_lexer makeJsonLexContextCstringLen
#endif

static void
fail(Parse *parse, FlakeBadRecord fault, const char *at)
{
	*parse->fault = fault;
	parse->fault_at = at;
}

/* False if the value is not to be added. */
static bool
admit_value(Parse *parse)
{
	CHECK_FOR_INTERRUPTS();
	if (++parse->values > FLAKE_DOCUMENT_VALUES && parse->fault_at == NULL)
		fail(parse, flake_record_too_many_values(), parse->lexer->prev_token_terminator);
	return parse->fault_at == NULL;
}

static Outcome
begin_container(Parse *parse, JsonbIteratorToken token)
{
	if (parse->lexer->lex_level >= FLAKE_DOCUMENT_DEPTH && parse->fault_at == NULL)
		fail(parse, flake_record_too_deep(), parse->lexer->token_start);
	if (admit_value(parse))
		flake_document_begin(&parse->document, token);
	return outcome(parse);
}

static Outcome
begin_object(void *state)
{
	return begin_container(state, WJB_BEGIN_OBJECT);
}

static Outcome
begin_array(void *state)
{
	return begin_container(state, WJB_BEGIN_ARRAY);
}

static Outcome
end_container(void *state)
{
	Parse *parse = state;

	if (parse->fault_at == NULL)
		flake_document_end(&parse->document);
	return outcome(parse);
}

static Outcome
add_key(void *state, char *key, bool is_null)
{
	Parse *parse = state;

	if (admit_value(parse))
		flake_document_key(&parse->document, (FlakeString){key, strlen(key)});
	return outcome(parse);
}

static Outcome
add_scalar(void *state, char *token, JsonTokenType type)
{
	Parse *parse = state;
	JsonbValue value = {.type = jbvNull};

	if (type == JSON_TOKEN_STRING)
		value = flake_jsonb_text(token);
	else if (type == JSON_TOKEN_NUMBER)
		value = (JsonbValue){.type = jbvNumeric, .val.numeric = flake_json_numeric(token)};
	else if (type != JSON_TOKEN_NULL)
		value = (JsonbValue){.type = jbvBool, .val.boolean = type == JSON_TOKEN_TRUE};

	if (value.type == jbvNumeric && value.val.numeric == NULL && parse->fault_at == NULL)
		fail(parse,
			 (FlakeBadRecord){.field = -1,
							  .sqlstate = ERRCODE_NUMERIC_VALUE_OUT_OF_RANGE,
							  .message = "number is out of range for type numeric"},
			 parse->lexer->prev_token_terminator - strlen(token));
	if (type != JSON_TOKEN_STRING)
		pfree(token);
	if (admit_value(parse))
		flake_document_scalar(&parse->document, value);
	return outcome(parse);
}

static void
fail_on_syntax(Parse *parse, JsonParseErrorType error)
{
	JsonLexContext *lexer = parse->lexer;
	const char *detail = json_errdetail(error, lexer);
	int length = (int) strlen(detail);
	int shown = pg_mbcliplen(detail, length, SHOWN_BYTES);
	bool is_untranslatable = error == JSON_UNICODE_CODE_POINT_ZERO;

#if PG_VERSION_NUM >= 160000
	is_untranslatable |= error == JSON_UNICODE_UNTRANSLATABLE;
#endif
	fail(parse,
		 (FlakeBadRecord){.field = -1,
						  .sqlstate = is_untranslatable ? ERRCODE_UNTRANSLATABLE_CHARACTER
														: ERRCODE_INVALID_TEXT_REPRESENTATION,
						  .message = psprintf("invalid JSON: %.*s%s", shown, detail,
											  shown < length ? "..." : "")},
		 lexer->token_start != NULL ? lexer->token_start : lexer->token_terminator);
}

void
flake_pass_text(const char *text, Size length, int encoding, uint64 *line, uint64 *position)
{
	const char *end = text + length;

	for (const char *feed; (feed = memchr(text, '\n', end - text)) != NULL; text = feed + 1)
	{
		++*line;
		*position = 1;
	}
	for (; text < end; ++*position)
		text += IS_HIGHBIT_SET(*text) ? pg_encoding_mblen(encoding, text) : 1;
}

static JsonbValue *
locate(FlakeBadRecord *fault, FlakeString text, Size offset, int encoding)
{
	fault->line = fault->position = 1;
	flake_pass_text(text.data, offset, encoding, &fault->line, &fault->position);
	return NULL;
}

JsonbValue *
flake_parse_json(FlakeString text, FlakeBadRecord *fault, FlakeArena *arena)
{
	Parse *parse = palloc0(sizeof(Parse));
	JsonSemAction actions = {.semstate = parse,
							 .object_start = begin_object,
							 .object_end = end_container,
							 .array_start = begin_array,
							 .array_end = end_container,
							 .object_field_start = add_key,
							 .scalar = add_scalar};
	FlakeString checked = text;
	FlakeTextFault bad_text;
	JsonParseErrorType error;

	if (!flake_check_text(&checked, arena, &bad_text))
	{
		*fault = (FlakeBadRecord){.field = -1,
								  .sqlstate = bad_text.sqlstate,
								  .message = bad_text.message,
								  .hint = bad_text.hint};
		return locate(fault, text, bad_text.offset, PG_UTF8);
	}
	parse->fault = fault;
	parse->lexer =
		make_lexer(unconstify(char *, checked.data), checked.length, GetDatabaseEncoding(), true);
	error = pg_parse_json(parse->lexer, &actions);
	if (error != JSON_SUCCESS && parse->fault_at == NULL)
		fail_on_syntax(parse, error);
	if (parse->fault_at != NULL)
		return locate(fault, checked, parse->fault_at - checked.data, GetDatabaseEncoding());
	return &parse->document.root;
}
