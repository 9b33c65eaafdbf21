"""A user's own table: `files` -> `sheet` -> `cells` -> `learn` -> `encoding` -> `dataset`."""
