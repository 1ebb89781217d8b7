/*
 * Loading a flake table from a query on several processes. The plan of the node below the INSERT,
 * or at the top of CREATE TABLE AS, gets one of two shapes:
 *
 *   Load <- Gather <- Encode <- joins and filters <- Number <- scan
 *   Load <- Gather <- Encode <- projection <- Number <- Runs <- Leader <- any other source
 *
 * Number gives each row an ordinal, its place in the source. Encode writes partitions in every
 * process, in the order of the ordinals, and Load adopts them. Without workers all of these just
 * hand their rows on, and Load appends them to the table or else PostgreSQL inserts them.
 */
#ifndef FLAKE_SINK_H
#define FLAKE_SINK_H

#include "src/scan/query.h"

extern const FlakePlanKind flake_load_kind;
extern const FlakePlanKind flake_encode_kind;
extern const FlakePlanKind flake_number_kind;
extern const FlakePlanKind flake_runs_kind;

typedef struct FlakeLoadPlan
{
	FlakePlan base;
	Index table; /* in the range table; 0 if the statement's receiver has it */
	bool sets_tag;
	bool must_drain; /* the source is unsafe in parallel mode */
	double row_cost; /* of a costly projection of the leader's rows, or 0 */
	bool is_reserve; /* for the rows that a Load below it turns out to have no workers for */
} FlakeLoadPlan;

/* What a table asks of its rows, as expressions in which INDEX_VAR stands for the given values. */
typedef struct FlakeRowRules
{
	List *values; /* for each attribute, or NIL; they differ for generated columns */
	Expr *check;  /* true if a row meets all CHECK constraints; or NULL */
	List *not_null;
} FlakeRowRules;

/* Its input has the ordinal as a last target, which it drops. */
typedef struct FlakeEncodePlan
{
	FlakePlan base;
	FlakeRowRules rules;
} FlakeEncodePlan;

/* In its FlakeCounters.own. */
typedef enum FlakeEncodeCounter
{
	FLAKE_ROWS_OF_WORKERS,
	FLAKE_ROWS_LEFT_OVER,
	FLAKE_ROWS_SENT
} FlakeEncodeCounter;

/* The rows that pay for one worker, if each takes "row_cost" besides its encoding. */
extern uint64 flake_load_threshold(double row_cost);
extern int flake_load_workers(double rows, double row_cost, int most);

/* Installs the hooks. */
extern void flake_sink_init(void);

#endif
