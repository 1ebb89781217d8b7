/*
 * Turning the fields of one column into a vector, as far as their spellings are plain.
 */
#ifndef FLAKE_COLUMNS_H
#define FLAKE_COLUMNS_H

#include "catalog/pg_attribute.h"

#include "src/base/vector.h"

/* The field of row N is at N * stride. A NULL has no data. */
typedef struct FlakeColumnText
{
	const FlakeString *fields;
	int stride;
	int rows;
} FlakeColumnText;

/*
 * Sets "declined" for each row whose value is not in the vector and must come from the type's input
 * function, and returns whether there is none. Raises no error.
 */
extern bool flake_parse_column(Form_pg_attribute attribute, FlakeColumnText text,
							   FlakeVector *vector, bool *declined, FlakeArena *arena);

#endif
