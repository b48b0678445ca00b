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
