from thawline.fuzz.worker.actions import ACTIONS
from thawline.models.faults import DISTURBANCES


def test_each_disturbance_has_an_action():
    assert ACTIONS.keys() == DISTURBANCES.keys()
