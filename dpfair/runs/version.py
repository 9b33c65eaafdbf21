"""The version of what a run computes."""

ENGINE_VERSION = 1  # raise it whenever a run's result changes; stored results of other versions are then outdated
