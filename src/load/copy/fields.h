/*
 * Cutting a plain record into fields. It is plain unless it spans lines, has quotes within a field
 * or escapes by number, or is in any way wrong.
 */
#ifndef FLAKE_FIELDS_H
#define FLAKE_FIELDS_H

#include "commands/copyfrom_internal.h"

#include "src/base/vector.h"
#include "src/load/copy/split.h"

typedef struct FlakeFieldRules
{
	FlakeDialect dialect;
	bool ends_with_return; /* a carriage return precedes each line feed */
	FlakeString null_text;
	int count;
	bool *is_never_null;	 /* FORCE_NOT_NULL, by field */
	bool *is_null_in_quotes; /* FORCE_NULL */
} FlakeFieldRules;

/* The state must know its kind of line end. */
extern FlakeFieldRules flake_field_rules(CopyFromState state);

/*
 * Returns where the next record starts, or NULL if this one is not plain. A NULL field has no data.
 * The others point into the text, which is padded, or into "arena".
 */
extern const char *flake_cut_fields(const FlakeFieldRules *rules, const char *record,
									const char *end, FlakeString *fields, FlakeArena *arena);

#endif
