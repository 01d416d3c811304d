"""From a table to time series.

``layout.py`` says which column plays which part, and ``dataset.py`` reads a table by it into the
``Series`` of ``series.py``. Three files measure time: a horizon may be a ``Duration``
(``durations.py``), and the rows of a series are a ``TimeStep`` apart (``time_steps.py``), perhaps
on a ``Calendar`` such as office hours (``calendars.py``).
"""
