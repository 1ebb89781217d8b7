/*
 * Checking a task's command and condition with the parser, for the user who defines it.
 */
#ifndef FLAKE_TASK_SYNTAX_H
#define FLAKE_TASK_SYNTAX_H

/* Only its syntax, since it may create what it uses. */
extern void flake_check_command(const char *command);

/* That it is one boolean expression, of things that exist. It is not evaluated. */
extern void flake_check_condition(const char *condition);

/* For FlakeOrder. */
extern char *flake_condition_query(const char *condition);

#endif
