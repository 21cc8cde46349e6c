"""Drift alarms: is a model worse than its baseline, by more than chance and by enough to matter?

`steps.py` cuts a model's events into short steps. `signals.py` turns each step into rates, such as
the error rate, and learns their baseline. `cusum.py` tests the rates, and `bank.py` raises and
clears the alarms. `monitor.py` connects those four, and `detector.py` holds a model's monitors.
"""
