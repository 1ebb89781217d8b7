/*
 * Running a user's text in a background worker, as a connection runs a simple query.
 */
#ifndef FLAKE_COMMAND_H
#define FLAKE_COMMAND_H

#include "src/service/detached/statement.h"

/* For the pre-commit hook, which sees the commits of the command as well as the last one. */
typedef struct FlakeCommandProgress
{
	bool is_ending; /* a commit now is the last */
	bool is_skipped;
	int64 rows;
} FlakeCommandProgress;

/* Parses it, and refuses what cannot run in the background. */
extern List *flake_command_parse(const char *command);

/* In a transaction of its own, so that a ROLLBACK in the command does not undo them. */
extern void flake_command_apply_settings(const List *settings);

/*
 * Outside a transaction, in a memory context that outlasts them. Runs the condition and the
 * command. Its last transaction may have been rolled back by the command.
 */
extern void flake_command_run(const FlakeStatement *statement, FlakeCommandProgress *progress);

/* The caller's settings that say what a text means, for FlakeOrder. */
extern List *flake_command_settings(void);

#endif
