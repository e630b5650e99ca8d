"""AsyncMemory, and judges and embedders that are async."""

import asyncio
import inspect
import threading

import pytest

from memtrial_memory import Assessment, AsyncMemory, Claim, Memory, StoreError
from memtrial_memory.embedders import embedder_named


class Judge:
    def __init__(self):
        self.loops = set()

    async def assess(self, text, beliefs):
        self.loops.add(asyncio.get_running_loop())
        await asyncio.sleep(0)
        return Assessment(claims=[Claim("city", text)])


class Embedder(Judge):
    name = "remote"

    async def embed(self, texts):
        self.loops.add(asyncio.get_running_loop())
        return embedder_named("hashed").embed(texts)


def test_it_has_every_method_of_memory():
    public = {name for name, _ in inspect.getmembers(Memory, inspect.isfunction) if not name.startswith("_")}
    assert {name for name in public if not inspect.iscoroutinefunction(getattr(AsyncMemory, name))} == {"scoped"}


def test_judges_and_embedders_run_on_the_callers_loop(db_url):
    judge, embedder = Judge(), Embedder()

    async def main():
        async with AsyncMemory.open(db_url, judge=judge, embedder=embedder) as memory:
            views = [memory.scoped(user_id=str(number)) for number in range(12)]
            await asyncio.gather(*(view.observe(f"I live at number {n}.") for n, view in enumerate(views)))
            assert [hit.text for hit in await views[7].recall("live")] == ["I live at number 7."]
            await memory.verify()
        assert judge.loops == embedder.loops == {asyncio.get_running_loop()}

    asyncio.run(main())


def test_the_loop_goes_on_while_the_database_is_busy(tmp_path):
    async def main():
        memory, free = await AsyncMemory.open(tmp_path / "store.db"), threading.Event()
        holder = asyncio.create_task(asyncio.to_thread(memory.sync.namespace.database.write, lambda tx: free.wait(30)))
        await asyncio.sleep(0.05)
        write = asyncio.create_task(memory.believe("hours", "Nine"))
        await asyncio.sleep(0.05)
        free.set()
        assert (await holder, (await write).text) == (True, "Nine")
        await memory.close()

    asyncio.run(main())


def test_cancelling_stops_the_judge_and_keeps_the_evidence(tmp_path):
    async def main():
        begun, stopped = asyncio.Event(), asyncio.Event()

        class Endless:
            async def assess(self, text, beliefs):
                begun.set()
                try:
                    await asyncio.Event().wait()
                finally:
                    stopped.set()

        async with AsyncMemory.open(tmp_path / "store.db", judge=Endless()) as memory:
            call = asyncio.create_task(memory.observe("Ana moved."))
            await begun.wait()
            call.cancel()
            await asyncio.wait_for(stopped.wait(), 30)
            assert [each.text for each in await memory.episodes(pending=True)] == ["Ana moved."]

    asyncio.run(main())


def test_memory_awaits_an_async_judge_too_even_inside_a_loop(tmp_path):
    async def main():
        with Memory.open(tmp_path / "store.db", judge=Judge()) as memory:
            return memory.observe("Ana moved.")

    assert [belief.text for belief in asyncio.run(main()).learned] == ["Ana moved."]


def test_one_that_was_never_opened_says_how_to(tmp_path):
    with pytest.raises(StoreError, match="await AsyncMemory"):
        asyncio.run(AsyncMemory.open(tmp_path / "store.db").recall("hours"))


def test_an_async_judge_that_makes_a_blocking_call_does_not_wait_for_its_own_loop(tmp_path):
    async def main():
        async with AsyncMemory.open(tmp_path / "store.db", embedder=Embedder()) as memory:

            class Curious:
                async def assess(self, text, beliefs):
                    return Assessment(claims=[Claim("found", str(len(memory.sync.recall(text))))])

            memory.sync.judge = Curious()
            learned.extend((await memory.observe("Hello.")).learned)

    learned = []
    thread = threading.Thread(target=asyncio.run, args=[main()], daemon=True)
    thread.start()
    thread.join(40)
    assert [belief.text for belief in learned] == ["0"]
