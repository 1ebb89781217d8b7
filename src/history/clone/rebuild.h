/*
 * Making objects from their definitions, under new names. The caller fills the tables in between.
 */
#ifndef FLAKE_REBUILD_H
#define FLAKE_REBUILD_H

#include "src/history/clone/renames.h"
#include "src/history/clone/step.h"

typedef struct FlakeRebuild
{
	FlakeRenames *renames;
	List *steps;			 /* one that has a "problem" from the start is left out */
	bool checks_constraints; /* the rows may break them */
	bool checks_domains;
} FlakeRebuild;

/* Names the tables' indexes and sequences, and runs what comes before the rows. */
extern void flake_rebuild_begin(FlakeRebuild *rebuild);

/* Runs the rest. Each step is then done, or has a problem, or both if it fell back. */
extern void flake_rebuild_finish(FlakeRebuild *rebuild);

/* Raises an error if the step would hand the current user's rights to another role's code. */
extern void flake_refuse_foreign_code(const FlakeStep *step);

/* What became of a step that has a problem, as in "left out: the reason". */
extern char *flake_step_outcome(const FlakeStep *step);

/* Sends the client a message for each of those. */
extern void flake_report_problems(const FlakeRebuild *rebuild, int level);

#endif
