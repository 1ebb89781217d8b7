/*
 * For the files that define settings. PostgreSQL 15 sorts all of them anew for each one, which
 * would be a third of the time that a parallel worker takes to start. It sees at once that they
 * are sorted if the new one belongs last. So that gets such a name first, and then its own place.
 */
#ifndef FLAKE_DEFINE_SETTING_H
#define FLAKE_DEFINE_SETTING_H

#include "utils/guc.h"

#if PG_VERSION_NUM < 160000

extern const char *flake_setting_alias(const char *name);

/* It keeps the pointer, so names must be literals. */
extern void flake_setting_rename(const char *name);

#define FLAKE_DEFINE_SETTING(define, name, ...)                                                    \
	(define(flake_setting_alias(name), __VA_ARGS__), flake_setting_rename(name))

#define DefineCustomBoolVariable(...) FLAKE_DEFINE_SETTING(DefineCustomBoolVariable, __VA_ARGS__)
#define DefineCustomIntVariable(...) FLAKE_DEFINE_SETTING(DefineCustomIntVariable, __VA_ARGS__)
#define DefineCustomEnumVariable(...) FLAKE_DEFINE_SETTING(DefineCustomEnumVariable, __VA_ARGS__)
#define DefineCustomStringVariable(...)                                                            \
	FLAKE_DEFINE_SETTING(DefineCustomStringVariable, __VA_ARGS__)

#endif

#endif
