"""Tables of named columns, whatever they were read from.

``table.py`` has ``Table``, which asks ``sentinels.py`` about values such as -999.
``time_columns.py`` finds and reads a table's time, and ``row_ranges.py`` picks rows.
``writing.py`` saves a table, through ``workbooks.py`` if it is xlsx.
"""
