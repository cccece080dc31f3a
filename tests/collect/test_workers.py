import os
import time

from placesbuild.collect.intake import Arrival
from placesbuild.collect.workers import Workers
from placesbuild.imaging.refs import FileRef


def test_a_file_that_crashes_the_decoder_is_blamed_alone():
    def decode(arrivals):
        return [os._exit(1) if arrival.origin_id == 3 else arrival.origin_id for arrival in arrivals]

    workers, done = Workers(decode), []
    workers.lost += range(8)
    while workers.lost or workers.backlog:
        while workers.lost:
            workers.add(Arrival(workers.lost.pop(), FileRef("")))
        for origin_id in workers.collect():
            done.append(origin_id)
            workers.acquit(origin_id)
        time.sleep(0.01)
    assert (sorted(done), workers.fatal) == ([0, 1, 2, 4, 5, 6, 7], [3])
