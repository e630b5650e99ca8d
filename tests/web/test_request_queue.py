import asyncio
import time

from memtrial.web import request_queue as queue


def test_requests_that_keep_the_process_busy_run_few_at_a_time_and_in_order(monkeypatch):
    monkeypatch.setattr(queue, "_GLANCE", 60)  # a loaded machine must not look idle
    waiting, started, running, most = queue.RequestQueue(), [], set(), []

    async def request(number):
        async with waiting.turn():
            started.append(number)
            running.add(number)
            most.append(len(running))
            await asyncio.sleep(0.001)
            running.remove(number)
            if number % 3 == 0:
                raise ValueError

    async def crowd():
        await asyncio.gather(*map(request, range(40)), return_exceptions=True)

    asyncio.run(crowd())
    assert (started, max(most)) == (list(range(40)), queue._TURNS)


def test_requests_that_wait_or_take_long_hold_up_no_other(monkeypatch):
    async def crowd():
        waiting, all_have_begun = queue.RequestQueue(), asyncio.Barrier(6)

        async def request():
            async with waiting.turn():
                await all_have_begun.wait()

        return len(await asyncio.wait_for(asyncio.gather(*(request() for _ in range(6))), 30))

    for longest_turn, process_time in ((600, lambda: 0), (0.01, time.monotonic)):
        monkeypatch.setattr(queue, "_LONGEST_TURN", longest_turn)
        monkeypatch.setattr(queue.time, "process_time", process_time)
        assert asyncio.run(crowd()) == 6
