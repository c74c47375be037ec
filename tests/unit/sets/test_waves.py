"""Rollouts over random histories, on a virtual clock, against a model of what has been proved."""

from datetime import UTC, datetime

from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from holdfast_common.kube.conditions import timestamp
from holdfast_component_reconciler.api.membership import Membership
from holdfast_component_reconciler.api.sets import Record, Wave
from holdfast_component_reconciler.sets.expansion import Member
from holdfast_component_reconciler.sets.waves import Rollout, Seat, Stage


def member_at(commit):
    return Member({}, commit, commit)


class World:
    """Each commit is a revision with the same number. Members do what the history says."""

    def __init__(self, waves, rolls_back):
        self.waves = [*(Wave({}, limit, f"{soak}s") for _, limit, soak in waves), Wave()]
        self.places = {f"{at}-{n}": at for at, wave in enumerate(waves) for n in range(wave[0])}
        self.rolls_back, self.now, self.records, self.live = rolls_back, 1000.5, (), {}
        #: When each member really became Ready, without the rounding of a condition.
        self.ready_at = {}
        #: The pairs of a commit and a wave that the model has seen pass.
        self.proved, self.rolled_back = set(), set()
        self.commit()

    def commit(self):
        number = self.records[0].revision + 1 if self.records else 1
        started = timestamp(datetime.fromtimestamp(self.now, UTC))
        self.records = (Record(number, str(number), started_at=started), *self.records)

    def group(self, wave):
        return [name for name, at in self.places.items() if at == wave]

    def happen(self, event, number):
        names = sorted(self.live)
        name = names[number % len(names)] if names else None
        if event == "commit":
            self.commit()
        elif event == "wait":
            self.now += number / 4
        elif event == "add":
            self.places[f"new-{len(self.places)}"] = number % (len(self.waves) - 1)
        elif event == "delete":
            self.live.pop(name, None)
        elif event == "all ready":
            for each in names:
                self.report(each, "ready")
        elif name:
            self.report(name, event)

    def report(self, name, event):
        live, is_ready = self.live[name], event == "ready"
        if is_ready and live.ready_since is None:
            self.ready_at[name] = self.now
        self.live[name] = replace(
            live,
            ready_since=int(self.ready_at[name]) if is_ready else None,
            checked_at=int(self.now),
            failing=not is_ready,
            broken=event == "broken",
        )

    def reconcile(self, writes_until_killed=None):
        """It is given nothing but the records and the members, as after a restart."""
        commit = self.records[0].digest
        for at, wave in enumerate(self.waves):
            lives = {name: self.live.get(name) for name in self.group(at)}
            if lives and all(
                live
                and live.digest == commit
                and live.ready_since is not None
                and self.now - self.ready_at[name] >= wave.soak_seconds
                for name, live in lives.items()
            ):
                self.proved.add((commit, at))
        seats = [Seat(n, at, member_at(commit), self.live.get(n)) for n, at in self.places.items()]
        step = Rollout(
            self.waves,
            seats,
            self.records,
            lambda r, _: member_at(r.digest),
            self.rolls_back,
            self.now,
        ).next_step()
        self.records = step.records
        self.rolled_back |= {record.digest for record in step.records if record.failure}
        assert self.rolls_back or not self.rolled_back
        for write in step.writes[:writes_until_killed]:
            self.write(write, step)
        if step.stage is Stage.CHECKING:
            for seat in step.awaited:
                self.live[seat.name] = replace(seat.live, checked_at=int(self.now))
        return step

    def write(self, write, step):
        seat, record, member = write
        marks = {"revision": record.revision, "wave": seat.wave + 1}
        if seat.has(member):
            self.live[seat.name] = replace(seat.live, **marks)
            return
        commit, wave = member.digest, self.waves[seat.wave]
        assert all((commit, earlier) in self.proved for earlier in range(seat.wave))
        assert commit not in self.rolled_back
        goes_back = seat.live and seat.live.digest in self.rolled_back and record != step.records[0]
        is_passed = (commit, seat.wave) in self.proved
        assert is_passed or (step.stage is Stage.ROLLING and not goes_back)
        if seat.live and not goes_back:
            assert commit == step.records[0].digest
        self.live[seat.name] = Membership("set", digest=commit, spec_digest=commit, **marks)
        if wave.max_parallel and not is_passed:
            lives = filter(None, map(self.live.get, self.group(seat.wave)))
            assert (
                sum(e.digest == commit and e.ready_since is None for e in lives)
                <= wave.max_parallel
            )

    def settle(self):
        for _ in range(200):
            step = self.reconcile()
            if step.stage in (Stage.DONE, Stage.ROLLED_BACK) and not step.writes:
                return step
            self.happen("all ready", 0)
            self.now += 5
        raise AssertionError(step)


EVENTS = (
    "commit",
    "wait",
    "wait",
    "add",
    "delete",
    "ready",
    "all ready",
    "all ready",
    "broken",
    "down",
)
WAVES = st.tuples(st.integers(1, 3), st.integers(0, 2), st.sampled_from([0, 3, 10]))
HISTORY = st.tuples(st.sampled_from(EVENTS), st.integers(0, 40), st.none() | st.integers(0, 2))


@settings(max_examples=300)
@given(
    st.lists(WAVES, min_size=1, max_size=4),
    st.booleans(),
    st.lists(HISTORY, min_size=20, max_size=80),
)
def test_no_wave_gets_what_an_earlier_one_has_not_passed(waves, rolls_back, history):
    world = World(waves, rolls_back)
    world.settle()
    for event, number, writes_until_killed in history:
        world.happen(event, number)
        world.reconcile(writes_until_killed)
    world.settle()
    assert not {live.digest for live in world.live.values()} & world.rolled_back
    assert world.live.keys() == world.places.keys()

    world.commit()  # a fix goes through by itself
    assert world.settle().stage is Stage.DONE
    assert {live.digest for live in world.live.values()} == {world.records[0].digest}
    assert len(world.records) == 1


def test_an_outage_halts_but_only_a_broken_member_rolls_back():
    world = World([(1, 0, 0), (2, 1, 0)], rolls_back=True)
    world.settle()
    world.commit()
    world.reconcile()
    world.report("0-0", "ready")
    world.reconcile()
    world.report("1-0", "down")
    assert (world.reconcile().stage, world.live["1-1"].digest) == (Stage.HALTED, "1")
    world.report("1-0", "broken")
    assert world.reconcile().stage is Stage.ROLLED_BACK
    assert {live.digest for live in world.live.values()} == {"1"}


def test_a_failure_after_the_last_wave_rolls_nothing_back():
    world = World([(1, 0, 0)], rolls_back=True)
    world.settle()
    world.commit()
    world.settle()
    world.report("0-0", "broken")
    step = world.reconcile()
    assert step.stage is Stage.HALTED and not step.writes
