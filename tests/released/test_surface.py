from released import surface


def test_nothing_that_was_released_has_gone():
    assert sorted(surface.recorded() - surface.present()) == []
