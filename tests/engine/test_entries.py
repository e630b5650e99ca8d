import pytest
from hypothesis import given
from hypothesis import strategies as st

from memtrial_memory import Entry, InputError, Version
from memtrial_memory.entries import render
from memtrial_memory.versions.delivery import Selector
from memtrial_memory.versions.diff import diff_versions
from memtrial_memory.versions.markdown import parse_markdown

DOCUMENT = """\
# Shop

An opening paragraph
on two lines.

## Refunds

1. Refund within 30 days.
   - unless opened
2. Never refund twice.

```
- not an item
```

## Empty at the end
"""


def version_of(text):
    return Version.of(parse_markdown(text))


def recalled(version, query, k=2, scope=None, always=()):
    return [version.entries[ordinal].text for ordinal in Selector(version, always).recall(query, k, scope)]


def test_items_and_paragraphs_are_entries_under_their_headings():
    assert [(entry.headings, entry.text) for entry in parse_markdown(DOCUMENT)] == [
        (("Shop",), "An opening paragraph\non two lines."),
        (("Shop", "Refunds"), "Refund within 30 days.\n   - unless opened"),
        (("Shop", "Refunds"), "Never refund twice."),
        (("Shop", "Refunds"), "```\n- not an item\n```"),
    ]


@given(
    st.lists(st.sampled_from([*"-#>\n\n \t*|`a\u2028", "1. ", "---\n", "k: v\n", "```", "[a]: b", "<p>"])).map("".join)
)
def test_the_block_is_the_text_as_written(text):
    assert version_of(text).text.rstrip() == text.rstrip()


def test_line_endings_and_a_final_newline_do_not_change_the_version():
    assert version_of(DOCUMENT.replace("\n", "\r\n").rstrip()).id == version_of(DOCUMENT).id


def test_repeated_texts_get_their_own_keys_but_repeated_keys_are_refused():
    assert len({entry.key for entry in version_of("- a\n- a").entries}) == 2
    with pytest.raises(InputError, match='key "k"'):
        Version.of([Entry("k", "a"), Entry("k", "b")])


def test_a_recalled_entry_is_rendered_without_regard_to_its_neighbours():
    assert "".join(render(version_of(DOCUMENT), [2])) == "## Shop > Refunds\n- Never refund twice.\n"


def test_recall_delivers_the_best_in_the_versions_order():
    version = version_of("- parcel late\n- card lost\n- parcel late and card declined\n- nothing alike")
    assert recalled(version, "late parcel, declined") == ["parcel late", "parcel late and card declined"]
    assert recalled(version, "zebra") == []


@pytest.mark.parametrize(
    ("text", "word"),
    [("退款需要三天", "退款"), ("การคืนเงินใช้เวลา", "คืนเงิน"), ("يستغرق الاسترداد أياما", "استرداد"), ("Café", "CAFE")],
)
def test_recall_finds_a_word_in_any_script(text, word):
    assert recalled(version_of(f"- other\n- {text}"), word) == [text]


def test_scope_hides_other_customers_and_always_takes_no_slot():
    version = Version.of(
        [
            Entry("", "be polite about refunds", source="CLAUDE.md"),
            Entry("", "refunds go to card", metadata={"user_id": "ana"}),
            Entry("", "refunds go to bank", metadata={"user_id": "bo"}),
            Entry("", "parcels are late"),
        ]
    )
    assert recalled(version, "refunds", 1, {"user_id": "bo"}, ["CLAUDE.md"]) == [
        "be polite about refunds",
        "refunds go to bank",
    ]
    assert Selector(version).visible({"user_id": ""}) == [0, 3]


def test_front_matter_becomes_metadata():
    (entry,) = parse_markdown('---\nuser_id: "ana"\n---\n- Prefers email.\n')
    assert (entry.metadata, entry.text) == ({"user_id": "ana"}, "Prefers email.")


def test_a_diff_pairs_an_edit_and_keeps_the_order():
    old = version_of("- Keep this.\n- Drop this one entirely.\n- Refund within 30 days of delivery.")
    new = version_of("- Keep this.\n- Refund within 14 days of delivery.\n- Something new.")
    changes = diff_versions(old, new)
    assert [change.kind for change in changes] == ["removed", "edited", "added"]
    assert changes[1].words() == [
        ("same", "Refund within "),
        ("removed", "30 "),
        ("added", "14 "),
        ("same", "days of delivery."),
    ]


@given(*[st.lists(st.sampled_from(["a ", "b ", "c. ", "退", "\n"]), min_size=1).map("".join)] * 2)
def test_a_word_diff_holds_both_texts(old, new):
    for change in diff_versions(Version.of([Entry("k", old)]), Version.of([Entry("k", new)])):
        assert "".join(text for kind, text in change.words() if kind != "added") == old
        assert "".join(text for kind, text in change.words() if kind != "removed") == new
