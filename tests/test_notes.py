from funding_bt.notes import announce


def test_many_notes_of_one_kind_do_not_hide_another(caplog):
    alike = [
        f"bybit C{number}USDT: its last {number} settlements are flat." for number in range(40)
    ]
    announce([*alike, "gate BTC_USDT: it has premiums but no rates."])
    assert caplog.messages[:3] == alike[:3]
    assert caplog.messages[3:] == [
        "gate BTC_USDT: it has premiums but no rates.",
        "... and 37 more notes like these.",
    ]


def test_a_few_long_notes_of_one_kind_are_cut_short_too(caplog):
    alike = [f"binance C{number}USDT: {'it is flat. ' * 18}" for number in range(8)]
    announce(alike)
    assert caplog.messages == [*alike[:3], "... and 5 more notes like these."]
