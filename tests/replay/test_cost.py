from stepwell.replay import baselines
from stepwell.replay.baselines import Growth
from stepwell.replay.cost import Cache, Prices, Request


def test_a_request_is_priced_by_its_three_parts():
    assert Request(1000, cached=800, output=50).cost(Prices(hit=0.1, output=4)) == 200 + 80 + 200


def test_a_hit_ends_at_the_first_part_that_differs():
    cache = Cache()
    assert cache.send([("a", 10), ("b", 20)]) == Request(30)
    assert cache.send([("a", 10), ("b", 20), ("c", 5)]) == Request(35, 30)
    assert cache.send([("a", 10), ("x", 2), ("c", 5)]) == Request(17, 10)


def test_without_compaction_each_request_extends_the_last():
    traffic = baselines.uncompacted(100, [Growth(10, 1), Growth(20, 2)])
    assert traffic.requests == [Request(110, 0, 1), Request(130, 110, 2)]


def test_the_rolling_summary_fires_past_four_fifths():
    traffic = baselines.rolling(1000, [Growth(800, 0)] * 10, window=10_000)
    # The ninth request would be 8,200. Two steps stay, and the other seven become 700 tokens.
    assert [request.input for request in traffic.requests[7:]] == [7400, 3300, 4100]
    assert [request.cached for request in traffic.requests[8:]] == [1000, 3300]
    assert [(summary.cached, summary.output) for summary in traffic.summaries] == [(6600, 700)]
