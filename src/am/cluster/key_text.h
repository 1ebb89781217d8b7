/*
 * Clustering keys as text. A stored key names every object outside pg_catalog with its schema, and
 * is read under fixed settings, so it means the same in every connection and after a restore.
 */
#ifndef FLAKE_KEY_TEXT_H
#define FLAKE_KEY_TEXT_H

#include "nodes/pg_list.h"
#include "utils/array.h"

/* Makes errors name the key, until error_context_stack is set to the callback's "previous". */
extern void flake_push_key_context(ErrorContextCallback *callback, const char *key);

/* Returns the level for AtEOXact_GUC(). */
extern int flake_use_key_settings(void);

/* The C strings of an argument. */
extern List *flake_key_texts(ArrayType *array);

/* Raises an error unless the text is exactly one expression. */
extern Node *flake_parse_key(const char *key);

/* The same for stored keys, and their number. */
extern void flake_check_key_syntax(List *keys);

/* The name of the first column that a stored key uses, or NULL. */
extern const char *flake_first_column_of_key(const char *key);

/* A stored key with a column renamed, or NULL if it does not use that one. */
extern char *flake_rename_in_key(const char *key, const char *old_name, const char *new_name);

#endif
