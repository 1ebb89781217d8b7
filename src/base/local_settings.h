/*
 * Changing settings for a while, as a function's SET clause does.
 */
#ifndef FLAKE_BASE_LOCAL_SETTINGS_H
#define FLAKE_BASE_LOCAL_SETTINGS_H

#include "utils/guc.h"

typedef struct FlakeSetting
{
	const char *name;
	const char *value;
} FlakeSetting;

/* Until AtEOXact_GUC() ends the caller's NewGUCNestLevel(). */
static inline void
flake_set_locally(const char *name, const char *value)
{
	set_config_option(name, value, PGC_USERSET, PGC_S_SESSION, GUC_ACTION_SAVE, true, 0, false);
}

/* Returns the level to pass to AtEOXact_GUC(). */
static inline int
flake_use_settings(const FlakeSetting *settings, int count)
{
	int level = NewGUCNestLevel();

	for (int i = 0; i < count; i++)
		flake_set_locally(settings[i].name, settings[i].value);
	return level;
}

#endif
