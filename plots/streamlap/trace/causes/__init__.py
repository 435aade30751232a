"""Each cause is one function: it finds a pattern in the graph, and says how a fix changes it."""

from streamlap.trace.causes import device, host, order, waits
from streamlap.trace.causes.fix import Finder

# Fixes are applied together in this order: those that change lengths come before chunking.
FINDERS: tuple[Finder, ...] = (
    waits.pageable_copy,
    waits.synchronous_copy,
    waits.blocking_call,
    device.slow_copy,
    device.page_faults,
    device.held_on_device,
    device.exposed_collective,
    host.host_work,
    host.idle_gaps,
    host.slow_call,
    host.small_chunks,
    order.streams_in_turn,
    order.single_stream,
    order.null_stream,
    order.few_chunks,
)
