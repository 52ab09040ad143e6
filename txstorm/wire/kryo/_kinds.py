"""The kinds that have a Python type, and the limits that reading and writing share."""

MIXED = -2  # The items of a list that each name their own class.
NOTHING = -1  # A null, which has no class.
INT = 0
STRING = 1
FLOAT = 2
BOOLEAN = 3
BYTE = 4
CHAR = 5
SHORT = 6
LONG = 7
DOUBLE = 8
BYTES = 9
LIST = 11
MAP = 12
SET = 13
BIG_INTEGER = 14
VALUES = 16

MAX_DEPTH = 64
# How many items that take up no bytes a payload may hold. Kryo 5 sends a list of nulls as a count.
FREE_ITEMS = 4096
