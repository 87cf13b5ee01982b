import asyncio
from typing import ClassVar

import pytest
from yarl import URL

from evalstore_runtime.amqp.broker import Broker, BrokerError
from evalstore_runtime.amqp.rpc import Done, Rpc, RpcClient, calls_queue
from evalstore_runtime.process import in_background
from tests.faults.proxy import proxy_to


class Unanswered(Rpc[Done]):
    queue: ClassVar[str] = "unanswered"


async def test_a_call_on_a_connection_that_goes_silent_fails_as_an_outage(cluster):
    rabbitmq, received = cluster.servers.rabbitmq, asyncio.Queue()
    async with proxy_to(rabbitmq.port) as proxy, cluster.channel("evalstore") as server:
        queue = await server.declare_queue(calls_queue(Unanswered.queue), durable=True)
        await queue.consume(received.put, no_ack=True)
        broker = Broker(str(URL(rabbitmq.url()).with_port(proxy.port)), "caller")
        rpc = RpcClient(broker)
        async with in_background(broker.run()):
            await broker.connected.wait()
            call = asyncio.create_task(rpc.call(Unanswered(), timeout=60))
            await received.get()
            await asyncio.sleep(0.1)  # For the confirm to arrive, so that the call is waiting for its reply.
            with proxy.black_hole():
                # Over twice what the heartbeats should take, and less than they would with the usual settings.
                await asyncio.wait([call], timeout=27)

            assert call.done()
            assert not call.cancelled(), "That would end a background job, such as the sweep, for good."
            with pytest.raises(BrokerError):
                call.result()
