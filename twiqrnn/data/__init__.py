"""Time series and labelled cases from files, pandas objects and arrays, and example data.

    file --parsing--> columns of text --tabular--> Table --timeseries--> Dataset of Series
                                                         '-case_files--> CaseSet of Case

Read the folders in that order. Each one's ``__init__.py`` names its files.

1. ``parsing``: what a file holds, where its header is, and how its numbers and dates are spelt.
2. ``tabular``: a ``Table`` gives any column as numbers, dates or labels. Tables are written here.
3. ``timeseries``: ``read_series`` gives each column its part, for forecasting.
4. ``cases.py`` and ``case_files``: ``read_cases`` does so for classifying.

Data that is made, not read, stands apart: ``examples``, ``spirals.py`` and ``warps.py``.
"""

import lazy_loader

# The public names stand in __init__.pyi.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
