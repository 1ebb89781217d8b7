/*
 * Small structures in the server's shared memory, with or without preloading.
 */
#ifndef FLAKE_BASE_SHARED_H
#define FLAKE_BASE_SHARED_H

/* Finds one by name. The first process to ask gets it zeroed and runs "initialize", if given. */
extern void *flake_shared_struct(const char *name, Size size, void (*initialize)(void *));

#endif
