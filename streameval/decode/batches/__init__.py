"""Batch decoders read many messages of one layout at once, and only the fields that are used.

They never reject a message. Whatever they are not sure of is left to be decoded one by one.
"""
