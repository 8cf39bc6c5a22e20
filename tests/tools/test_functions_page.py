"""The page with the status of each of ONNX Runtime's C functions."""

from scripts import functions_page


def test_the_page_is_current():
    assert functions_page.PAGE.read_text() == functions_page.write_page(), (
        "docs/c-functions.md is stale: run python3 -m scripts.functions_page"
    )


def test_every_slot_is_read():
    slots = functions_page.read_slots()
    assert len(slots) == 425
    assert slots[0] == ("CreateStatus", 1, "built")
    assert slots[378] == ("GetTensorData", 23, "built")
