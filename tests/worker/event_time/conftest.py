import pytest

from support.checkpoints import CheckpointRig


@pytest.fixture
def rig():
    rig = CheckpointRig()
    rig.polling = True
    yield rig
    rig.close()
