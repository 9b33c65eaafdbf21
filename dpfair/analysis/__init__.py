"""Selection, significance, tables, figures and the report, from stored results alone."""
