"""`python -m dpfair` only names the commands."""

raise SystemExit(
    """Choose a command, and add --help to learn it:

  python -m dpfair.train       train one model or a sweep, and see what privacy cost each group
  python -m dpfair.aggregate   write a study's tables, figures and report
  python -m dpfair.release     train a model that may be shared
  python -m dpfair.predict     apply a release to a table
  python -m dpfair.audit       test a setting's epsilon"""
)
