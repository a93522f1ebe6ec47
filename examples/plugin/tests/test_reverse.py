from example_reverse import Reverse

from wishbone.testing import Harness


def test_reverses_a_text():
    with Harness(Reverse) as reverse:
        reverse.send("stressed")
        assert reverse.data("outbox") == ["desserts"]


def test_an_event_without_the_field_fails():
    with Harness(Reverse, {"field": "data.word"}) as reverse:
        reverse.send({"word": "live"}, {"number": 1})
        assert reverse.data("outbox") == [{"word": "evil"}]
        assert reverse.data("_failed") == [{"number": 1}]
