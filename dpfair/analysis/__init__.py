"""Selection, significance, tables, figures and the report, from stored results alone."""

from dpfair.analysis.analysis import Analysis
from dpfair.analysis.frontier import best_for

__all__ = ["Analysis", "best_for"]
