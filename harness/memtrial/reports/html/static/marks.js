// The mark that stands for a run, and the words that go with it.

const OUTCOMES = {
  right: "right",
  wrong: "wrong",
  malformed: "malformed reply",
  cut_off: "cut off",
  crashed: "crashed",
  missing: "missing",
};
const PHASES = {
  screen: "screening",
  recheck: "second screening",
  confirm: "confirmation",
  health: "health check",
  group: "group test",
};
const PLACEBO_PHASES = { placebo: "placebo search", placebo_test: "placebo test" };

const runName = (mark) => `${mark.arm}-${mark.phase}-${mark.number + 1}`;
const memoryName = (mark) => capital(mark.arm) + (mark.placebo ? ` with placebo ${mark.placebo}` : "");
const runTitle = (mark) => `${memoryName(mark)}, ${PHASES[mark.phase] ?? PLACEBO_PHASES[mark.phase]} run ${mark.turn + 1}`;
const markWords = (mark) => `${runTitle(mark)}: ${OUTCOMES[mark.outcome]}${mark.origin === "reused" ? ", reused" : ""}`;
const markClasses = (mark) => `mark.${mark.outcome}.${mark.phase}.${mark.origin}`;

const whyNoRuns = (row) => (row.shift === null && row.reason !== "unaffected" ? "Erased" : "Not run");

function tallies(row) {
  if (!row.marks.length) return el("div.small", whyNoRuns(row));
  const line = (arm) => {
    const marks = row.marks.filter((mark) => mark.arm === arm);
    if (!marks.length) return [el("span", arm), el("span"), el("span", whyNoRuns(row))];
    const drawn = marks.map((mark) => el(`span.${markClasses(mark)}`, { title: markWords(mark), "data-run": runName(mark) }));
    return [el("span", arm), el("b", row[arm].join("/")), el("span.marks", { "aria-hidden": true }, drawn)];
  };
  return el("div.tallies", ARMS.map(line));
}

// Such as "2 crashed", for each way of failing that is not simply a wrong answer.
function troubles(marks) {
  const byOutcome = groupBy(marks, (mark) => mark.outcome);
  const seen = ["crashed", "malformed", "cut_off", "missing"].filter((outcome) => byOutcome.has(outcome));
  return seen.map((outcome) => `${byOutcome.get(outcome).length} ${outcome.replace("_", " ")}`);
}

// Only the marks that this trial has.
function legend() {
  const present = new Set(records(data.marks).flatMap((mark) => [mark.outcome, mark.phase, mark.origin]));
  const items = (names, classes) =>
    Object.entries(names)
      .filter(([name]) => present.has(name))
      .map(([name, words]) => el("span", el(`span.${classes}.${name}`), words));
  return [items(OUTCOMES, "mark"), items({ ...PHASES, reused: "reused from an earlier trial" }, "mark.blank")];
}
