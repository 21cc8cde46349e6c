"""Drift alarms for late labels, which judge each day of predictions by the labels it has so far.

Nothing here is stored. The baseline and the alarms are worked out from a model's cohorts, so a late
or a corrected label mends both, and the order in which labels were read doesn't matter.
"""
