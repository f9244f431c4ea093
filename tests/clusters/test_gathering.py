import asyncio

from distributed import Client

from pipeline.clusters.gathering import result_of


def test_a_cancelled_wait_harms_no_other(client):
    async def cancel_one(turns, first, second):
        doomed, other = (asyncio.create_task(result_of(each)) for each in (first, second))
        for _ in range(turns):
            await asyncio.sleep(0)
        doomed.cancel()
        return [await other, await result_of(first)]

    with Client(client.scheduler.address, set_as_default=False) as own:
        own.gather(futures := own.map(str, [1, 2], pure=False))
        for turns in range(1, 13):
            assert own.sync(cancel_one, turns, *futures) == ["2", "1"]
