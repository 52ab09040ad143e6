from txstorm.terminal.tables import table_lines


def test_cells_are_neither_markup_nor_cut_nor_coloured(monkeypatch):
    monkeypatch.setenv("COLUMNS", "20")
    monkeypatch.setenv("FORCE_COLOR", "1")
    name = "[bold]:smile:" + "x" * 300
    lines = table_lines(["name", "count"], [[name, "1"], ["a\x1b\nb", "22"]], left=[0])
    assert [line.split() for line in lines] == [["name", "count"], [name, "1"], [r"a\x1b\nb", "22"]]
    assert len(set(map(len, lines))) == 1
