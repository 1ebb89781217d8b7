\echo Use "CREATE EXTENSION flake" to load this file. \quit

GRANT USAGE ON SCHEMA flake TO PUBLIC;
