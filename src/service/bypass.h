/*
 * With preloading, the short way past flake's hooks for what has nothing to do with flake.
 */
#ifndef FLAKE_BYPASS_H
#define FLAKE_BYPASS_H

#include "access/xact.h"

/* Before all other hooks are installed. */
extern void flake_bypass_note_hooks(void);

/* After them. It also registers the callback for the events of transactions. */
extern void flake_bypass_init(XactCallback on_event);

#endif
