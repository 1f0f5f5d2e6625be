"""Goals, sampled results and parts out of service, under the real commands and on the page."""

import time

import numpy as np
import pytest
from playwright.sync_api import expect

from nnedge.assess import sources
from nnedge.cli.training import fit_and_store
from nnedge.config import Plant, read_plant
from nnedge.errors import InputError
from nnedge.runtime.changes import Change, make_change
from nnedge.sim.fractionator import Fractionator
from nnedge.sim.plc import Plc
from nnedge.store import Journal, Store
from nnedge.web.address import call
from tests.running import PATIENCE, Site, eventually
from tests.runtime.test_loop import running
from tests.web.operating import PHONE, click, enter, fits_the_screen, give_token
from tools.dryer import Dryer

PERIOD = 0.02


class WiredDryer:
    """As a PLC knows it: by plain readings, with the last result in a register."""

    title, steps = "Dryer", 10**9

    def __init__(self):
        self.dryer, self.setpoints = Dryer(every=10, late=10, lag=15, exhaust_lag=5), np.array([8.0])
        tables = self.dryer.plant(sampled=None).model_dump(exclude_defaults=True)
        tables["disturbances"] |= tables.pop("observed")
        self.plant = Plant.model_validate(tables)
        self.advance(np.array([50.0]))

    def history(self):
        return self.dryer.history(2000)

    def rival(self):
        return lambda *seen: np.array([50.0])

    def advance(self, moves):
        read = self.dryer.read()
        self.controlled = np.array([read["moisture"]]) if "moisture" in read else self.controlled
        self.disturbances = np.array([read["feed"], read["exhaust"]])
        self.dryer.advance(moves.item())
        self.truth = np.array([self.dryer.moisture])


def trained(site):
    fit_and_store(read_plant(site.plant_file), site.plc.process.history(), site.state, "history")
    return site


@pytest.fixture
def dryer(tmp_path):
    with Plc(WiredDryer(), period=PERIOD) as plc:
        site = Site(plc, tmp_path)
        site.edit("[disturbances.exhaust]", "[observed.exhaust]\nrequired = false")
        site.edit("setpoint = 8", f"sampled = {{ delay = {10 * PERIOD}, max_age = 3000 }}\nsetpoint = 8")
        site.edit('setpoint_address = "holding:2:float32"', "")
        yield site


@pytest.fixture
def column(tmp_path):
    """The side draw's own flag is the first register that the PLC does not use."""
    with Plc(Fractionator(10**9), period=PERIOD) as plc:
        site = Site(plc, tmp_path)
        flag = plc.addresses["controlled.side.setpoint_address"]
        site.edit(f'setpoint_address = "{flag}"', "")
        site.edit("[manipulated.side_draw]", f'[manipulated.side_draw]\nenable = "{flag}"')
        plc.forced[FLAG] = plc[FLAG] = 1
        yield trained(site)


FLAG = "controlled.side.setpoint_address"


def steps(site, count):
    assert site.plc.await_controller(PATIENCE)
    return [site.plc.step(PATIENCE) for _ in range(count)]


def test_results_from_the_plc_control_the_dryer_and_outlast_a_restart(dryer):
    with running(trained(dryer)) as loop:
        assert np.std([step.truth for step in steps(dryer, 150)[50:]]) < 0.05
        before = loop.laboratory.results["moisture"].believed
    assert len(before) == 15
    with running(dryer) as loop:
        steps(dryer, 2)
        after = loop.laboratory.results["moisture"]
        assert [each.value for each in after.believed][:15] == [each.value for each in before]
        assert len(after.believed) <= 16  # the one that the register still held is not taken again
        assert abs(after.estimate - dryer.plc.process.truth) < 0.15


def test_a_typed_result_is_checked_and_may_be_corrected(dryer):
    dryer.edit('address = "holding:0:float32"', "")
    with running(trained(dryer), "shadow") as loop:
        dryer.plc.step(0)
        eventually(lambda: loop.steps)
        for change, words in (
            ({"results": {"moist": 8}}, "did you mean 'moisture'"),
            ({"results": {"moisture": 21}}, "from 0 to 20"),
            ({"results": {"moisture": 8}, "sampled_at": time.time() + 900}, "from now"),
            ({"results": {"moisture": 8}, "sampled_at": time.time() - 4000}, "counts for"),
            ({"results": {"moisture": 18}}, "far from its estimate"),
            ({"confirmed": True}, "need a result"),
        ):
            with pytest.raises(InputError, match=words):
                make_change(loop, Change(**change))
        when = loop.steps[0][1]
        for value in 18, 8.25:  # the second corrects the first
            make_change(loop, Change(results={"moisture": value}, sampled_at=when, confirmed=True))
        assert [each.value for each in loop.laboratory.results["moisture"].believed] == [8.25]
    with Store(dryer.state) as store:
        assert store.setting("typed moisture")[-1] == pytest.approx([when, 8.25], abs=PERIOD, rel=0)


def test_a_typed_result_is_recorded_in_the_row_in_which_it_was_due(tmp_path, monkeypatch):
    with Store(tmp_path) as store:
        journal = Journal(store, Dryer(late=10).plant(period=60))
        steps, samples = np.zeros(1, journal.step_type), np.zeros(50, journal.sample_type)
        steps["number"], samples["number"], samples["controlled"] = 50, np.arange(1, 51), np.nan
        samples["time"] = 1e6 + 60 * np.arange(1, 51)  # as each row ends
        journal.append(steps.tobytes(), samples.tobytes())
        for row, value in (5, 18), (5.6, 8.5), (30, 7.5), (45, 9), (-40, 9):
            journal.add_typed("moisture", 1e6 + 60 * row, value)
        results = enumerate(journal.recording().controlled[:, 0])
    assert [(row, value) for row, value in results if value > 0] == [(16, 8.5), (40, 7.5)]
    monkeypatch.setattr(sources, "assess", lambda plant, before, *_: before.controlled[:, 0])
    assert np.nansum(sources.assess_stored(Dryer(late=10).plant(period=60), tmp_path)) == 16


def test_an_actuator_in_manual_or_taken_out_is_left_alone_and_returns_without_a_bump(column):
    plc = column.plc
    with running(column) as loop:
        steps(column, 30)
        plc.forced |= {FLAG: 0, "manipulated.side_draw.readback": 0.3}
        steps(column, 20)
        assert plc["manipulated.side_draw.address"] == pytest.approx(0.3)  # it tracks, for its return
        assert "side_draw" in loop.supervisor.alarms.active["actuator-out"].message
        plc.forced = {FLAG: 1}
        moves = [step.moves[1] for step in steps(column, 30)]
        assert abs(np.diff([0.3, *moves])).max() <= 0.2 + 1e-6
        assert moves[-1] < 0.2
        make_change(loop, Change(in_service={"duty": False}))
        stands = steps(column, 2)[-1].moves[2]
        plc.forced["manipulated.duty.readback"] = stands + 0.01  # a positioner's usual error
        assert {step.moves[2] for step in steps(column, 20)} == {stands}
        with pytest.raises(InputError, match="duty is out of service"):
            make_change(loop, Change(mode="manual", moves={"duty": 0}))
    with running(column) as loop:
        assert np.ptp([step.moves for step in steps(column, 20)[3:]], axis=0).astype(bool).tolist() == [
            1,
            1,
            0,
        ]
        make_change(loop, Change(in_service={"duty": True}))
        steps(column, 3)
        assert "actuator-out" not in loop.supervisor.alarms.active


def test_an_operator_types_a_result_and_takes_a_sensor_out(dryer, page):
    with trained(dryer).running(), dryer.producing():
        page.goto(dryer.url)
        plate = page.locator(".plate").first
        expect(plate).to_contain_text("An estimate. Result of")
        expect(plate.locator(".doubt")).to_contain_text("± 0.")
        enter(page, "Result of moisture", 12)
        give_token(page, dryer.state)
        expect(page.locator("#question")).to_contain_text("moisture = 12 is far from its estimate")
        click(page, "Confirm")
        expect(page.locator("#events")).to_contain_text("a result of moisture")
        click(page, "Take out of service: exhaust")
        click(page, "Confirm")
        expect(page.locator("#alarms")).to_contain_text("exhaust is out of service")
        page.set_viewport_size(PHONE)
        eventually(lambda: fits_the_screen(page))
        options = "--in-service", "exhaust", "--result", "moisture=8.1", "--sampled", "1s", "--confirmed"
        assert "an estimate, ±" in dryer.nnedge("set", *options).stdout
        assert not call(dryer.state)["disturbances"]["exhaust"]["taken_out"]
