"""The backends that run circuits on a PennyLane device.

``opening`` picks the backend's class: ``generic`` for any device, ``mixed`` for ``default.mixed``,
and ``dynamic`` for the plugin's Aer and IBM. All prepare a ``job``, which makes a ``batch`` of
circuits from the request, and another for its gradient (``shifts``) if that is asked for.
"""
