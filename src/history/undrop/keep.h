/*
 * Recording the tables that are about to be dropped. The lists of them are sorted, and have all
 * their partitions.
 */
#ifndef FLAKE_UNDROP_KEEP_H
#define FLAKE_UNDROP_KEEP_H

#include "nodes/pg_list.h"

/* Is any of them a flake table? Reads none of their files. */
extern bool flake_any_is_flake_table(List *table_ids);

/* The schemas are dropped too. */
extern void flake_keep_tables(List *table_ids, List *schema_ids);

#endif
