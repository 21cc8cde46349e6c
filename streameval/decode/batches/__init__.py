"""The fast way: many messages of one layout at once, and only the fields that are used.

It never rejects a message. Whatever it isn't sure of is left to the general way.
"""
