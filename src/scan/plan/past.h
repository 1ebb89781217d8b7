/*
 * Planning a scan of the past, which flake.at() or flake.as_of asks for.
 */
#ifndef FLAKE_PLAN_PAST_H
#define FLAKE_PLAN_PAST_H

#include "nodes/pathnodes.h"

#include "src/catalog/manifest.h"

/* Before planning: may it be read at an earlier point? */
extern bool flake_entry_may_be_past(const RangeTblEntry *entry);

/* When the planner first meets a table. Does nothing if that is read in the present. */
extern void flake_describe_past(PlannerInfo *root, RelOptInfo *rel, Relation relation,
								bool is_parent);

/* As flake_table_planning_manifest(), or all of the past if that is read at a known point. */
extern FlakeManifest *flake_rel_manifest(const RelOptInfo *rel, Relation relation,
										 uint64 *other_rows);

/* The same without inline partitions, and the present's if its size is much the same. */
extern FlakeManifest *flake_statistics_manifest(const RelOptInfo *rel, Relation relation,
												uint64 *other_rows);

#endif
