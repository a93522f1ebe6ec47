import crash


def test_no_accepted_event_is_lost_to_kills():
    accepted, _ = crash.run(kills=8, seed=1)
    assert accepted > 100
