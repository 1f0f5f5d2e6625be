import pytest

from examples import paper_experiment


@pytest.mark.parametrize("fixed_point", [False, True])
def test_the_papers_network_holds_the_setpoint_within_a_degree(fixed_point):
    table = paper_experiment.control(paper_experiment.trained(fixed_point))
    assert table[:, 2] == pytest.approx(620, abs=1)
