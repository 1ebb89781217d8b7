/*
 * The watched statement's profile: JSON objects with commas between them, one for each operator and
 * for each process of a team. flake.query_profile() makes rows of them.
 */
#ifndef FLAKE_MONITOR_PROFILE_H
#define FLAKE_MONITOR_PROFILE_H

#include "executor/execdesc.h"

#include "src/base/vector.h"

/* Before flake_settings_init(). */
extern void flake_profile_init(void);

extern void flake_profile_begin(void);

/* For a query of the statement: before the executor starts it, and once it has run. */
extern void flake_profile_prepare_query(QueryDesc *query, bool is_nested);
extern void flake_profile_add_query(QueryDesc *query, bool is_nested, TimestampTz now);

/* Compressed, or empty. It lasts until the next ends. Raises no error. */
extern FlakeString flake_profile_end(void);

#endif
