"""A module beside the topology, which must travel with it."""


def note(file, *words):
    with file.open("a") as notes:
        notes.write(" ".join(map(str, words)) + "\n")
