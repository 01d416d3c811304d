"""From a file to named columns, and from a column of text to numbers or dates.

``spelling.py`` has the settings, and tells what a single cell looks like. ``sources.py`` unpacks a
file. Text goes on to ``delimited.py``, which asks ``header.py`` where the data starts; pandas
objects and arrays go to ``frames.py``. ``numbers.py`` and ``dates.py`` each read one column.
"""
