"""The version of the solver, which every trajectory records.

Raise it whenever the same settings give different numbers, in meshing, stepping or measuring.
tests/growth/test_version.py compares small cases with results stored under this number.
Version 1 is foldcast 0.1.0, whose files do not record it.
"""

SOLVER_VERSION = 5
