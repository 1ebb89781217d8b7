/*
 * The parser's verdict on a task's texts.
 */
#include "postgres.h"

#include "parser/analyze.h"
#include "parser/parser.h"

#include "src/service/detached/command.h"
#include "src/service/task/syntax.h"

#define CONDITION_PREFIX "SELECT true WHERE ("

typedef struct Source
{
	const char *part;
	const char *text;
	int offset; /* of the text in what is being parsed */
} Source;

/* An error's position is one in the text, not in the query that calls us. */
static void
locate_error(void *argument)
{
	const Source *source = argument;
	int position = geterrposition() - source->offset;

	errposition(0);
	if (position > 0)
	{
		internalerrposition(position);
		internalerrquery(source->text);
	}
	errcontext("%s of the task", source->part);
}

void
flake_check_command(const char *command)
{
	Source source = {"command", command};
	ErrorContextCallback callback = {error_context_stack, locate_error, &source};

	error_context_stack = &callback;
	if (flake_command_parse(command) == NIL)
		ereport(ERROR, (errcode(ERRCODE_INVALID_PARAMETER_VALUE), errmsg("the command is empty")));
	error_context_stack = callback.previous;
}

/* The line break ends a comment. */
char *
flake_condition_query(const char *condition)
{
	return psprintf(CONDITION_PREFIX "%s\n)", condition);
}

void
flake_check_condition(const char *condition)
{
	Source source = {"condition", condition};
	ErrorContextCallback callback = {error_context_stack, locate_error, &source};
	const char *query = flake_condition_query(condition);

	error_context_stack = &callback;

	/* What parses by itself has no semicolon, and no parenthesis that would close ours. */
	raw_parser(condition, RAW_PARSE_PLPGSQL_EXPR);
	source.offset = strlen(CONDITION_PREFIX);
	parse_analyze_fixedparams(linitial(raw_parser(query, RAW_PARSE_DEFAULT)), query, NULL, 0, NULL);
	error_context_stack = callback.previous;
}
