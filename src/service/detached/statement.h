/*
 * The rows of detached statements: what to run, and how far it has got.
 */
#ifndef FLAKE_STATEMENT_H
#define FLAKE_STATEMENT_H

#include "nodes/pg_list.h"

#include "src/anchor/held.h"
#include "src/service/history.h"

#define FLAKE_SCHEDULER_ROLE "flake_scheduler"
#define FLAKE_MOST_RETRIES 1000
#define FLAKE_STATEMENT_DAYS 7

/* Stored; the view flake.statements has their names too. */
typedef enum FlakeStatementState
{
	FLAKE_QUEUED = 1,
	FLAKE_RUNNING,
	FLAKE_SUCCEEDED,
	FLAKE_FAILED,
	FLAKE_CANCELLED
} FlakeStatementState;

/* What never changes. */
typedef struct FlakeOrder
{
	FlakeWork work;
	Oid role;
	const char *command;
	const char *condition; /* a query of one boolean, or NULL; unless it is true, nothing runs */
	List *settings;		   /* strings of the form "name=value" */
	const char *warehouse; /* or NULL */
	int retries;		   /* after transient failures */
	int64 timeout;		   /* of an attempt, in microseconds, or 0 */
} FlakeOrder;

typedef struct FlakeStatement
{
	uint64 id;
	FlakeOrder
		order; /* its command, condition and settings only from flake_statement_read_whole() */
	TimestampTz submitted_at;
	bool is_written_by_us; /* by this transaction, so that nobody else sees it so */

	FlakeStatementState state;
	int attempt;
	uint64 instance_id; /* of the last attempt */
	int pid;
	bool has_committed; /* its body has, by itself, so it cannot be run again */
	bool is_skipped;	/* it has succeeded because its condition was false */
	bool is_stopped;	/* it got its final state from outside */
	int64 rows;
	TimestampTz started_at; /* 0 until then */
	TimestampTz finished_at;
	int error_code; /* of the last failure, or 0 */
	const char *error;
} FlakeStatement;

static inline bool
flake_statement_is_final(const FlakeStatement *statement)
{
	return statement->state >= FLAKE_SUCCEEDED;
}

extern const char *flake_statement_state_name(FlakeStatementState state);

/* Raises an error unless this role may run statements in the background. */
extern void flake_check_scheduler(Oid role);

/* It starts when this transaction has committed, and not before "due_at". Checks no privilege. */
extern uint64 flake_statement_submit(const FlakeOrder *order, TimestampTz due_at);

/* Without the statement's lock. All return false if there is none. */
extern bool flake_statement_peek(uint64 id, FlakeStatement *statement);

/* Under it. */
extern bool flake_statement_read(uint64 id, FlakeStatement *statement);
extern bool flake_statement_read_whole(uint64 id, FlakeStatement *statement);
extern void flake_statement_write(const FlakeStatement *statement);

/* Sets the final state and the error, and writes it. */
extern void flake_statement_finish(FlakeStatement *statement, FlakeStatementState state,
								   int error_code, const char *error);

/*
 * The same for one who does not own it, under the lock. What it has not committed by now it never
 * will, and its worker is interrupted. False if it had ended.
 */
extern bool flake_statement_stop(uint64 id, FlakeStatementState state, int error_code,
								 const char *error);

/* Why its role cannot run it, or NULL. Sets the SQLSTATE. */
extern const char *flake_statement_obstacle(const FlakeStatement *statement, int *error_code);

/*
 * For its owner, under the lock, after a transient failure: true if it gets another attempt, which
 * is then written as queued. Otherwise it has failed, or had ended.
 */
extern bool flake_statement_requeue(FlakeStatement *statement, int error_code, const char *error);

/* How long to wait before the next attempt, in milliseconds. */
extern int flake_statement_backoff(const FlakeStatement *statement);

/* Its record for the query history, as of now. */
extern FlakeHistoryRecord flake_statement_record(const FlakeStatement *statement);

/* For its owner, once it has ended: writes that record, and releases the anchor. */
extern void flake_statement_flush(uint64 id);

/* Deletes old rows. Returns the time of the earliest that is left. */
extern TimestampTz flake_statement_purge(TimestampTz limit, int most);

#endif
