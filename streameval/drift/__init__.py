"""Drift alarms: is a model worse than its baseline, by more than chance and by enough to matter?

`detector.py` holds a model's monitors. A monitor (`monitor.py`) cuts events into short windows,
`signals.py` turns each window into rates such as the error rate, `cusum.py` tests the rates against
their normal values, and `bank.py` raises and clears the alarms. docs/drift.md has the method.
"""
