"""A user's own table: `files` -> `sheet` -> `cells` -> `learn` -> `encoding` -> `rows` -> `folds` -> `dataset`."""
