"""Sentences, and the versions between a control and a treatment."""

import itertools

import pytest
from hypothesis import given
from hypothesis import strategies as st

from memtrial.causes.edits import Edits
from memtrial.causes.edits.sentences import join_sentences, split_sentences
from memtrial_memory import Entry, Version
from memtrial_memory.versions.markdown import parse_markdown


def version_of(text):
    return Version.of(parse_markdown(text))


def without(old, new, *texts):
    edits = Edits(version_of(old), version_of(new))
    undone = {number for number, edit in enumerate(edits.all) if (edit.after or edit.before) in texts}
    assert len(undone) == len(texts)
    return edits.version(edits.everything - undone).text


@pytest.mark.parametrize(
    "sentences",
    [
        ["Refund $1.50, e.g. by card. ", "Ask Dr. Lee!"],
        ['Say "no." ', "then stop? ", "See No. 5 etc. and more."],
        ["Steps:\n  - ", "Open it.\n  2. ", "Close it"],
        ["退款需要三天。", "不要重复退款。"],
        ["Rules:\n  - ", "one that is\n    wrapped\n  - ", "another"],
        ["Das ist z. B. alt, bzw. falsch. ", "Take plan B. ", "Gut."],
        ["**One. Two.** ", "Run `a. b`. ", "Or:\n  ```\n  c. D\n  - e\n  ```"],
        ["one fact\n", "another fact"],
        ["A hard-wrapped\nSentence goes on. ", "Where is it? => card_arrival"],
        ["```\na. B\n```"],
    ],
)
def test_sentences(sentences):
    assert [text + gap for text, gap in split_sentences("".join(sentences))] == sentences


@given(st.lists(st.sampled_from(["a", "B", ". ", "。", "\n", "- ", " ", "?"]), min_size=1).map("".join))
def test_sentences_join_to_the_text(text):
    assert join_sentences(split_sentences(text)) == text


@pytest.mark.parametrize(
    ("old", "new", "undo", "expected"),
    [
        ("- a\n", "- a\n- One. Two. Three.\n", ["Two."], "- a\n- One. Three.\n"),
        (
            "- Keep it. Within 30 days.\n",
            "- Keep it. Within 14 days. Be kind.\n",
            ["Within 14 days."],
            "- Keep it. Within 30 days. Be kind.\n",
        ),
        ("# T\n\n- b\n", "# T\n\n- a\n- b\n- c\n", ["a"], "# T\n\n- b\n- c\n"),
        ("# T\n\n- a\n- b\n", "# T\n\n- b\n- c\n", ["a"], "# T\n\n- a\n- b\n- c\n"),
        ("A\n\nC\n", "A\n\nB\n\nC\n\nD\n", ["B"], "A\n\nC\n\nD\n"),
        ("A\n\nB\n\nC\n", "A\n\nC\n\nD\n", ["B"], "A\n\nB\n\nC\n\nD\n"),
        (
            "# T\n\n- a\n\n# V\n\n- c\n",
            "# T\n\n- a\n\n# U\n\n- b\n\n# V\n\n- c\n- d\n",
            ["b"],
            "# T\n\n- a\n\n# V\n\n- c\n- d\n",
        ),
        (
            "# T\n\n- a\n\n# U\n\n- b\n\n# V\n\n- c\n",
            "# T\n\n- a\n\n# V\n\n- c\n- d\n",
            ["b"],
            "# T\n\n- a\n\n# U\n\n- b\n\n# V\n\n- c\n- d\n",
        ),
        (
            "# T\n\n## U\n\n- a\n\n## V\n\n- c\n",
            "# T\n\n## V\n\n- c\n- d\n",
            ["a"],
            "# T\n\n## U\n\n- a\n\n## V\n\n- c\n- d\n",
        ),
        ("# T\n\n- a\n\n# U\n\n- b\n", "# T\n\n- a\n- d\n\n# U\n", ["b"], "# T\n\n- a\n- d\n\n# U\n\n- b\n"),
        ("", "# T\n\n- a\n- b\n", ["a"], "# T\n\n- b\n"),
    ],
)
def test_undoing_an_edit_leaves_a_file_as_its_author_would(old, new, undo, expected):
    assert without(old, new, *undo) == expected


sections = st.lists(
    st.tuples(
        st.sampled_from("TUV"), st.sampled_from(["- ", "\n"]), st.lists(st.integers(0, 9), min_size=1, max_size=2)
    ),
    max_size=4,
)


def document(rows):
    """Each sentence appears once, so that its presence can be told."""
    text, seen = "", set()
    for heading, group in itertools.groupby(sorted(rows), key=lambda row: row[0]):
        text += f"\n# {heading}\n"
        for _, marker, numbers in group:
            if fresh := [number for number in dict.fromkeys(numbers) if number not in seen]:
                seen.update(fresh)
                text += marker + " ".join(f"Word{number} is{number} here." for number in fresh) + "\n"
    return text if seen else ""


@given(sections, sections, st.randoms(use_true_random=False))
def test_a_version_between_holds_just_the_edits_applied_and_reads_back_as_itself(old, new, rng):
    control, treatment = version_of(document(old)), version_of(document(new))
    edits = Edits(control, treatment)
    applied = {number for number in edits.everything if rng.random() < 0.5}
    between = edits.version(applied)

    def count(text, word):
        return (text or "").count(word)

    for word in (f"Word{number} " for number in range(10)):
        change = sum(count(edits.all[n].after, word) - count(edits.all[n].before, word) for n in applied)
        assert count(between.text, word) == count(control.text, word) + change
    if between.entries:
        assert [(e.headings, e.text) for e in parse_markdown(between.text)] == [
            (e.headings, e.text) for e in between.entries
        ]


def test_a_change_of_order_is_an_edit_of_its_own():
    edits = Edits(version_of("- a\n- b\n"), version_of("- b\n- a\n- c\n"))
    assert [edits.version({number}).text for number in (0, 1)] == ["- a\n- b\n- c\n", "- b\n- a\n"]


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        ("# T\n\n## Old\n\n", "# T\n\n## New\n\n", ("The heading: Old", "The heading: New")),
        ("Old\n===\n", "New\n===\n", ("The heading: Old", "The heading: New")),
        ("---\nuser: a\n---\n", "---\nuser: b\n---\n", ("The front matter: user: a", "The front matter: user: b")),
        ("# T\n", "---\nuser: b\n---\n\n# T\n", (None, "The front matter: user: b")),
    ],
)
def test_a_heading_or_front_matter_is_one_edit_and_not_its_entries(old, new, said):
    edits = Edits(version_of(old + "- a\n- b\n"), version_of(new + "- a\n- b\n- c\n"))
    assert [(edit.before, edit.after) for edit in edits.all] == [(None, "c"), said]
    assert [edits.version(applied) for applied in ({0}, {1}, {0, 1})] == [
        version_of(text) for text in (old + "- a\n- b\n- c\n", new + "- a\n- b\n", new + "- a\n- b\n- c\n")
    ]


def test_named_entries_keep_their_keys():
    old, new = ([Entry("k", text, metadata={"user_id": "ana"})] for text in ("One.", "One. Two. Three."))
    assert Edits(Version.of(old), Version.of(new)).version({1}).entries == (
        Entry("k", "One. Three.", metadata={"user_id": "ana"}),
    )
