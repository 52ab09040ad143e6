"""The word count, with its lines split in Java."""

from on_txstorm import Count, Lines

from txstorm import Grouping, JavaBolt, Topology


class Mixed(Topology):
    lines = Lines.spec()
    split = JavaBolt.spec(full_class_name="Split", inputs=[lines], outputs=["word"])
    count = Count.spec(inputs={split: Grouping.fields("word")})
