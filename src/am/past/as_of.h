/*
 * The setting flake.as_of, under which a connection sees every permanent flake table at one point.
 */
#ifndef FLAKE_AS_OF_H
#define FLAKE_AS_OF_H

#include "src/am/past/point.h"
#include "src/catalog/manifest.h"

/* NULL if the connection sees the present. */
extern const FlakePoint *flake_as_of(void);

/* For a scan that no plan has given the point: what it must read, or NULL for the present. */
extern FlakeManifest *flake_as_of_manifest(Relation relation);

/* Adds the setting to a plan's "invalItems", so that the plan cannot run under another. */
extern void flake_note_planned_point(List **items);

/* An error under the setting, unless the table is temporary or the copy that a rewrite fills. */
extern void flake_refuse_write_in_past(Relation relation);

/* The same for a command that would check or fill something with the past's rows. */
extern void flake_refuse_command_in_past(const Node *command);

/* Defines the setting. */
extern void flake_as_of_init(void);

/* After the hook that takes a plan's locks, so that this one runs before it. */
extern void flake_as_of_hooks_init(void);

#endif
