/*
 * Steps run in the order of their ranks, each in a subtransaction. One that misses something is
 * tried again for as long as others succeed, which finds an order without a graph of dependencies.
 */
#include "postgres.h"

#include "access/xact.h"
#include "lib/stringinfo.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/guc.h"
#include "utils/memutils.h"

#include "src/base/attempt.h"
#include "src/history/clone/rebuild.h"
#include "src/history/clone/repoint.h"

#define FOREIGN_CODE "it would run another role's code with your rights"

typedef struct Waiting
{
	FlakeStep *step;
	ErrorData *error; /* of its last attempt */
} Waiting;

typedef struct Attempt
{
	const FlakeRebuild *rebuild;
	const FlakeStep *step;
	bool falls_back;
	MemoryContext scratch;
} Attempt;

static bool
is_required(const FlakeStep *step)
{
	return step->kind == FLAKE_STEP_TABLE || step->kind == FLAKE_STEP_DOMAIN;
}

static char *
step_sql(const FlakeStep *step)
{
	StringInfoData sql;
	ListCell *cell;

	initStringInfo(&sql);
	appendStringInfoString(&sql, step->statement);
	foreach(cell, step->ids)
		appendStringInfo(&sql, "%s%s", foreach_current_index(cell) > 0 ? ", " : "",
						 OidIsValid(lfirst_oid(cell))
							 ? quote_identifier(GetUserNameFromId(lfirst_oid(cell), false))
							 : "PUBLIC");
	if (step->tail != NULL)
		appendStringInfoString(&sql, step->tail);
	return sql.data;
}

/* Neither the role nor a setting that its code makes outlasts the step. */
static void
run_as_role(const FlakeRebuild *rebuild, const FlakeStep *step, const char *sql)
{
	int level = NewGUCNestLevel();
	Oid user;
	int security;

	GetUserIdAndSecContext(&user, &security);
	if (OidIsValid(step->role))
		SetUserIdAndSecContext(step->role, security | SECURITY_LOCAL_USERID_CHANGE |
											   SECURITY_RESTRICTED_OPERATION);
	flake_run_sql(flake_repoint(rebuild->renames, step, sql));
	AtEOXact_GUC(false, level);
	SetUserIdAndSecContext(user, security);
}

static void
run_step(void *argument)
{
	const Attempt *tried = argument;
	const FlakeStep *step = tried->step;

	MemoryContextSwitchTo(tried->scratch);
	if (!tried->falls_back)
		flake_refuse_foreign_code(step);
	run_as_role(tried->rebuild, step, tried->falls_back ? step->fallback : step_sql(step));
}

/* Returns the error, or NULL. */
static ErrorData *
attempt(const FlakeRebuild *rebuild, const FlakeStep *step, bool falls_back)
{
	MemoryContext scratch =
		AllocSetContextCreate(CurrentMemoryContext, "flake step", ALLOCSET_DEFAULT_SIZES);
	ErrorData *error = flake_attempt(run_step, &(Attempt){rebuild, step, falls_back, scratch});

	MemoryContextDelete(scratch);
	return error;
}

/* The SQL that failed is not the user's, so the message names the object instead. */
static void
fail(const FlakeStep *step, ErrorData *error)
{
	error->internalquery = NULL;
	error->internalpos = 0;
	error->context = psprintf("while making %s anew", step->object);
	ReThrowError(error);
}

static bool
misses_something(const ErrorData *error)
{
	return ERRCODE_TO_CATEGORY(error->sqlerrcode) ==
			   ERRCODE_SYNTAX_ERROR_OR_ACCESS_RULE_VIOLATION ||
		   error->sqlerrcode == ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE;
}

/* As opposed to a full disk, a deadlock or a cancel. */
static bool
lies_with_step(const ErrorData *error)
{
	int category = ERRCODE_TO_CATEGORY(error->sqlerrcode);

	return misses_something(error) || category == ERRCODE_INTEGRITY_CONSTRAINT_VIOLATION ||
		   category == ERRCODE_DATA_EXCEPTION || category == ERRCODE_FEATURE_NOT_SUPPORTED ||
		   category == ERRCODE_INVALID_SCHEMA_NAME || category == ERRCODE_PLPGSQL_ERROR ||
		   category == ERRCODE_PROGRAM_LIMIT_EXCEEDED;
}

static void
give_up(const FlakeRebuild *rebuild, FlakeStep *step, ErrorData *error)
{
	if (is_required(step) || !lies_with_step(error))
		fail(step, error);
	step->problem = error->message;
	if (step->fallback == NULL)
		return;
	error = attempt(rebuild, step, true);
	if (error != NULL && (step->kind == FLAKE_STEP_POLICY || !lies_with_step(error)))
		fail(step, error);
	step->is_done = step->fell_back = error == NULL;
}

void
flake_refuse_foreign_code(const FlakeStep *step)
{
	if (step->is_foreign && !OidIsValid(step->role))
		ereport(ERROR, (errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
						errmsg("cannot make %s anew, since " FOREIGN_CODE, step->object),
						errhint("Do it as the table's owner, with SET ROLE.")));
}

static bool
is_open(const FlakeRebuild *rebuild, const FlakeStep *step)
{
	return step->kind > FLAKE_STEP_NOTE && !step->is_done && step->problem == NULL &&
		   (step->kind != FLAKE_STEP_DOMAIN || rebuild->checks_domains);
}

/* Returns those that are still missing something, as a list of Waiting. */
static List *
run_pass(const FlakeRebuild *rebuild, int end_rank, bool *any_done)
{
	List *waiting = NIL;
	ListCell *cell;

	foreach(cell, rebuild->steps)
	{
		Waiting tried = {lfirst(cell)};

		if (tried.step->rank >= end_rank || !is_open(rebuild, tried.step))
			continue;
		tried.error = attempt(rebuild, tried.step, false);
		if (tried.error == NULL)
			tried.step->is_done = *any_done = true;
		else if (misses_something(tried.error))
			waiting = lappend(waiting, memcpy(palloc(sizeof(Waiting)), &tried, sizeof(Waiting)));
		else
			give_up(rebuild, tried.step, tried.error);
	}
	return waiting;
}

static void
run_below(const FlakeRebuild *rebuild, int end_rank)
{
	List *waiting;
	ListCell *cell;
	bool any_done;

	do
	{
		any_done = false;
		waiting = run_pass(rebuild, end_rank, &any_done);
	} while (any_done && waiting != NIL);
	foreach(cell, waiting)
	{
		Waiting *left = lfirst(cell);

		if (end_rank == PG_INT32_MAX || is_required(left->step))
			give_up(rebuild, left->step, left->error);
	}
}

static void
prepare_step(FlakeRebuild *rebuild, FlakeStep *step)
{
	if (step->kind == FLAKE_STEP_NAME)
	{
		FlakeName from = {step->schema, step->name};

		flake_rename(rebuild->renames, from,
					 flake_choose_name(rebuild->renames, step->relation_id, from, NULL), false);
	}
	if (!is_open(rebuild, step))
		return;

	/* A policy fails when it is tried, and falls back. */
	if (is_required(step))
		flake_refuse_foreign_code(step);
	else if (step->is_foreign && !OidIsValid(step->role) && step->kind != FLAKE_STEP_POLICY)
		step->problem = FOREIGN_CODE;
}

/* Keeps the order within a rank, which list_sort() would not. */
static List *
sort_by_rank(List *steps)
{
	List *sorted = NIL;

	for (int rank = 0; list_length(sorted) < list_length(steps); rank++)
	{
		ListCell *cell;

		foreach(cell, steps)
			if (((FlakeStep *) lfirst(cell))->rank == rank)
				sorted = lappend(sorted, lfirst(cell));
	}
	return sorted;
}

void
flake_rebuild_begin(FlakeRebuild *rebuild)
{
	ListCell *cell;

	rebuild->steps = sort_by_rank(rebuild->steps);
	foreach(cell, rebuild->steps)
		prepare_step(rebuild, lfirst(cell));

	/* A domain takes no constraint once a table has an array of it. */
	run_below(rebuild, FLAKE_RANK_TABLES);
	run_below(rebuild,
			  rebuild->checks_constraints ? FLAKE_RANK_CONSTRAINTS : FLAKE_RANK_AFTER_ROWS);
}

void
flake_rebuild_finish(FlakeRebuild *rebuild)
{
	CommandCounterIncrement();
	run_below(rebuild, PG_INT32_MAX);
}

char *
flake_step_outcome(const FlakeStep *step)
{
	if (!step->fell_back)
		return psprintf("left out: %s", step->problem);
	return psprintf(step->kind == FLAKE_STEP_POLICY ? "made to admit no row: %s"
													: "marked NOT VALID: %s",
					step->problem);
}

void
flake_report_problems(const FlakeRebuild *rebuild, int level)
{
	ListCell *cell;

	foreach(cell, rebuild->steps)
	{
		const FlakeStep *step = lfirst(cell);

		if (step->problem != NULL)
			ereport(level, (errmsg("%s is %s", step->object, flake_step_outcome(step))));
	}
}
