/*
 * Regular expressions with PostgreSQL's results, for a pattern that is matched many times.
 */
#ifndef FLAKE_REGEX_H
#define FLAKE_REGEX_H

#include "src/base/vector.h"

typedef struct FlakeRegex FlakeRegex;

/* The whole match, and the groups that a replacement can name. */
#define FLAKE_REGEX_GROUPS 10

/*
 * In the current memory context. "flags" are pg_regcomp()'s, and "groups" has a bit for each group
 * whose place is wanted. NULL for a pattern that is invalid, has back references or lookaround, or
 * repeats such a group.
 */
extern FlakeRegex *flake_regex_compile(FlakeString pattern, int flags, uint32 groups,
									   Oid collation);

extern bool flake_regex_has_groups(const FlakeRegex *regex);

/* Before matching, if any other regular expression may have been used meanwhile. */
extern void flake_regex_resume(const FlakeRegex *regex);

/* True once it has outgrown its memory, which may have spoiled results. */
extern bool flake_regex_gave_up(const FlakeRegex *regex);

extern bool flake_regex_matches(FlakeRegex *regex, FlakeString subject);

/* The first match from "from" on. A group that took no part in it gets no data. */
extern bool flake_regex_find(FlakeRegex *regex, FlakeString subject, const char *from,
							 FlakeString groups[FLAKE_REGEX_GROUPS]);

#endif
