"""Executables built with --shard."""
