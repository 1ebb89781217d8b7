/*
 * The one process that starts with the server, if flake is preloaded. It starts supervisors.
 */
#ifndef FLAKE_LAUNCHER_H
#define FLAKE_LAUNCHER_H

extern void flake_launcher_init(void);

#endif
