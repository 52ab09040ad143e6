from random import Random

import pytest

from txstorm.worker.state.table import MISSING, Table


@pytest.mark.parametrize("is_ordered", [True, False])
@pytest.mark.parametrize("seed", range(10))
def test_a_table_and_its_stored_changes_both_follow_a_dict(seed, is_ordered):
    draw, table, stored, model = Random(seed), Table(is_ordered=is_ordered), Table(), {}
    for number in range(2000):
        key, luck = draw.randrange(30), draw.random()
        if luck < 0.4:
            table[key], model[key] = [number], [number]
        elif luck < 0.7:
            assert table.take(key) == model.pop(key, MISSING)
        elif luck < 0.9:
            table.get(key, []).append(number)
            model.get(key, []).append(number)
        elif luck < 0.95:
            assert list(table) == list(model) if is_ordered else sorted(table) == sorted(model)
        else:
            keys, values, deleted = table.take_changes(False)
            stored.restore(zip(keys, map(list, values), strict=True), deleted)
            assert {each: stored.peek(each) for each in stored} == model
        assert len(table) == len(model)
        assert table.peek(key) == model.get(key, MISSING)
