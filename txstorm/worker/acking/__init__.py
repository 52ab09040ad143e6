"""Acking: how a spout learns that a tuple, and all that came of it, has been processed.

A spout's tuple leads to a tree of tuples, spread over many workers. The spout must replay its tuple
if any part of the tree fails or is lost, yet to list every tree's members would cost too much.

Storm's answer is one number for each tree. The tree is named by a unique root, and each tuple in it
has a random edge. An acker XORs each edge into the number twice: when the tuple's parent is acked
(or the spout emits it), and when the tuple itself is acked. So the number comes to 0 just when
every tuple has been acked, in whatever order the messages arrive. The acker then sends the spout
its verdict. If a bolt fails a tuple, the verdict is a failure, at once.

- `ack_log` gathers a bolt's acks, and joins the trees of several tuples.
- `ack_route` carries the messages to an acker (`tasks/acker.py`) and back.
- `pending` holds a spout's tuples until their verdicts, and expires those that get none.
- `pending_limit` decides how many may be pending.
- `failed_tuples` holds the failed ones until the spout replays or dismisses them.
"""
