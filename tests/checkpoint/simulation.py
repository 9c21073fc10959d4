"""A simulated store, and a toy run whose state at every step is known in advance.

Each process is a greenlet that may be paused or killed before, during and after every store operation.
"""

import contextlib
import random

import greenlet

from lfd.checkpoint import log, objects, records, views
from lfd.checkpoint.writer import Writer
from lfd.errors import BadInput, Damaged, StorageError, TakenOver


class Killed(BaseException):
    pass


class MemoryStore:
    """A store with no faults, which notes its traffic. `before(operation, name)` may raise or act."""

    location = "memory"
    concurrency = 1

    def __init__(self, files=None):
        self.files = {} if files is None else files
        self.traffic = []  # (operation, name, bytes)
        self.before = lambda operation, name: None

    def _note(self, operation, name, data=b""):
        self.before(operation, name)
        self.traffic.append((operation, name, len(data)))

    def put(self, name, data):
        self._note("put", name, data)
        self.files[name] = data

    def create_if_absent(self, name, data):
        self._note("create", name, data)
        absent = name not in self.files
        self.files.setdefault(name, data)
        return absent

    def get(self, name):
        self._note("get", name)
        if name not in self.files:
            raise FileNotFoundError(name)
        return self.files[name]

    def entries(self):
        return sorted({"".join(name.partition("/")[:2]) for name in self.files})

    def list(self, prefix):
        self._note("list", prefix)
        return sorted(name for name in self.files if name.startswith(prefix))

    def delete(self, name):
        self._note("delete", name)
        self.files.pop(name, None)


def flip(files, name, bit=77):
    data = bytearray(files[name])
    data[bit // 8 % len(data)] ^= 1 << bit % 8
    files[name] = bytes(data)


def state_at(step):
    """Every part of the toy run: a learner, and a window of two-row chunks of which the last is open."""
    chunks = {f"replay/{i}": f"rows {2 * i} to {min(step, 2 * i + 2)}" for i in range(step // 2 + 1)[-3:]}
    return {"learner": pow(3, step, 1009), **chunks}


def commit(writer, step, learner=None):
    state = state_at(step) | ({} if learner is None else {"learner": learner})
    parts = {
        name: log.Part(lambda tree=tree: tree, sealed=name not in ("learner", f"replay/{step // 2}"))
        for name, tree in state.items()
    }
    return writer.commit(step, parts, {}, keep=step == 2, snapshots={step: -step} if step % 2 else {})


def load(checkpoint, contents):
    state = {name: contents.read(name) for name in contents.digests}
    assert state == ({"policy": -checkpoint.step} if checkpoint.kind == "snapshot" else state_at(checkpoint.step))
    return checkpoint.step, state.get("learner")


def claim(store):
    return Writer.claim(store, lambda record: {})


def view(record):
    return {"metrics.csv": b"step %d" % (record.latest.step if record.latest else 0)}


def train(store, steps, acknowledged=lambda writer: None):
    """What the training command does to a store."""
    writer = Writer.claim(
        store, lambda record: None if record and record.latest and record.latest.step >= steps else {}
    )
    if writer is None:
        return views.repair(store, view)
    acknowledged(writer)
    start, learner = writer.restore(load) or (0, 1)
    for step in range(start + 1, steps + 1):
        learner = learner * 3 % 1009
        commit(writer, step, learner)
        acknowledged(writer)
        if step % 2 == steps % 2:
            writer.write_views(view(writer.record), view)


class World:
    """The storage that processes share. A disk shows writes in progress; a bucket pages its listings."""

    def __init__(self, seed, disk=None):
        self.random = random.Random(seed)
        self.disk = self.random.random() < 0.5 if disk is None else disk
        self.files = {}
        self.torn = {}  # name -> the bytes of a write that has not ended
        self.deleted = {}  # deletions are never synced
        self.late = []  # requests that timed out and may still land
        self.on_top = set()  # records that were the highest when they were created
        self.creators = []  # (number, process) of every record created
        self.faults = self.pauses = 0.0  # chances at each moment
        self.failed = self.damaged = False
        self.outcomes = []
        self.processes = []

    def power_cut(self):
        for process in self.processes:
            process.doomed = True
        for name, data in self.torn.items():
            if self.files.get(name) is data and self.random.random() < 0.5:
                del self.files[name]
        self.files.update({k: v for k, v in self.deleted.items() if k not in self.files and self.random.random() < 0.3})
        self.deleted.clear()

    def run(self, *programs):
        """Interleaves the programs until all have ended. A long pause is as likely as a short one."""
        self.processes = [Process(self) for _ in programs]
        running = [
            (greenlet.greenlet(process.run), program) for process, program in zip(self.processes, programs, strict=True)
        ]
        while running:
            task, program = chosen = self.random.choice(running)
            task.switch(program)
            if task.dead:
                running.remove(chosen)
            if self.late and self.random.random() < 0.3:
                self.files.setdefault(*self.late.pop())


class Process:
    """One process's view of the world, as a Store."""

    location = "simulation"
    concurrency = 1

    def __init__(self, world, kill_at=None):
        self.world = world
        self.kill_at = kill_at
        self.moments = self.confirmed = 0
        self.doomed = self.full = False

    def run(self, program):
        world = self.world
        try:
            program(self)
            world.outcomes.append("finished")
        except (Killed, StorageError) as error:
            assert self.full or isinstance(error, Killed)
            world.failed = True
            world.outcomes.append(type(error).__name__)
        except TakenOver:
            assert any(number > self.confirmed and creator is not self for number, creator in world.creators), (
                "no rival"
            )
            world.outcomes.append("TakenOver")
        except Damaged as error:
            assert world.damaged, f"damage was reported where there is none: {error}"
            assert "objects/" in str(error) or "log/" in str(error)
            world.failed = True
            world.outcomes.append("Damaged")

    def acknowledged(self, writer):
        assert (writer.record.number, self) in self.world.on_top, "a record that never counted was acknowledged"
        self.confirmed = writer.record.number

    def moment(self):
        world, chance = self.world, self.world.random.random()
        self.moments += 1
        if chance < world.pauses:
            greenlet.getcurrent().parent.switch()
        elif chance > 1 - world.faults:
            fault = world.random.choice(["kill", "kill", "power", "full"])
            self.full |= fault == "full"
            self.doomed |= fault != "full"
            if fault == "power" and world.disk:
                world.power_cut()
        if self.doomed or self.moments == self.kill_at:
            raise Killed

    def _write(self, name, data):
        world = self.world
        if world.disk:
            world.files[name] = world.torn[name] = partial = data[: world.random.randrange(len(data))]
            self.moment()
            if self.full:
                raise StorageError("full")
            if name in world.files and (world.files[name] is partial or not name.startswith("log/")):
                world.files[name] = data  # or else it was unlinked while open
            world.torn.pop(name, None)
        elif self.full:
            raise StorageError("full")
        else:
            world.files[name] = data
        self.moment()

    def put(self, name, data):
        self.moment()
        self._write(name, data)

    def create_if_absent(self, name, data):
        world = self.world
        self.moment()
        if name in world.files:
            return False
        world.creators.append((int(name[4:14]), self))
        if not any(other > name for other in world.files if other.startswith("log/")):
            world.on_top.add(world.creators[-1])
        self._write(name, data)
        if not world.disk and world.random.random() < 10 * world.faults:
            world.late.append((name, data))
            return False  # the reply was lost, and the retry refused
        return True

    def get(self, name):
        self.moment()
        if name not in self.world.files:
            raise FileNotFoundError(name)
        return self.world.files[name]

    def entries(self):
        self.moment()
        return MemoryStore(self.world.files).entries()

    def list(self, prefix):
        world, found = self.world, []
        while True:
            self.moment()
            names = sorted(name for name in world.files if name.startswith(prefix))
            if found:
                names = [name for name in names if name > found[-1]]
            page = len(names) if world.disk else 2 if prefix == "log/" else 10
            found += names[:page]
            if len(names) <= page:
                return found

    def delete(self, name):
        self.moment()
        with contextlib.suppress(KeyError):
            self.world.deleted[name] = self.world.files.pop(name)
        self.moment()


def schedule(seed, steps=5):
    """Writers and a reader under random faults; then a last start must finish the run. Gives the outcomes."""
    world = World(seed)
    world.pauses = world.random.choice([0.01, 0.03, 0.1, 0.4])
    world.faults = world.random.choice([0, 0.002, 0.01])

    def writer(process):
        train(process, steps, process.acknowledged)

    def reader(process):
        try:
            log.read(process, lambda record: [load(c, log.contents(process, c)) for c in record.checkpoints[:2]])
        except BadInput as error:
            assert "no run" in str(error)

    def decay(process):
        while not world.files and process.moments < 20:
            process.moment()
        if world.files:
            world.damaged = True
            name = world.random.choice(sorted(world.files))
            world.files[name] = world.files[name][:-1]

    world.run(writer, writer, world.random.choice([writer, reader]), *[decay] * (seed % 8 == 0))
    finish(world, steps)
    return world.outcomes


def finish(world, steps):
    """Asserts that one more start ends in the unbroken run's state, or refuses because of real damage."""
    store = MemoryStore(world.files)
    final = {"metrics.csv": b"step %d" % steps}
    if not (world.failed or world.damaged) and view(log.look(store)) == final:
        assert world.files["metrics.csv"] == final["metrics.csv"], "a stale view was left"
    try:
        train(store, steps)
        writer = claim(store)
        assert writer.restore(load) == (steps, 3**steps % 1009) or world.damaged
    except Damaged:
        assert world.damaged, "damage was reported where there is none"
        return
    if not world.damaged:
        assert world.files["metrics.csv"] == final["metrics.csv"]
        lasting = [one for one in writer.record.checkpoints if one.kind != "recent"]
        assert [load(one, log.contents(store, one))[0] for one in lasting] == sorted([2, *range(1, steps + 1, 2)])
        named = set(writer.record.pages)
        for one in writer.record.checkpoints:
            named.update(one.pages, (row[0] for row in log.contents(store, one).table.values()))
        assert set(store.list(objects.FOLDER)) == named, "garbage was left, or something needed was deleted"
        assert len(store.list(records.FOLDER)) == 2
