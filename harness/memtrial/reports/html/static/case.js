// An open case: its text, expected against actual, what changed in its prompt, and its runs.

const FEW_VALUES = 5;
const FEW_ENTRIES = 6;
const MOST_ENTRIES = 500;
const PLACEBO_ASIDE = "A placebo is a memory with filler sentences put in. These runs count in neither arm.";

function caseDetail(row) {
  const all = runsOf(row);
  const [runs, placebos] = [all.slice(0, row.marks.length), all.slice(row.marks.length)];
  const columns = data.columns.map((name, index) => name !== "id" && !holdsTurns(row, name) && [name, row.case[index]]);
  const messages = runs.length ? [] : row.messages.map((text, index) => [`Message ${index + 1}`, text]);
  const detail = (own) => own.filter((run) => runName(run) === state.run).map((run) => runDetail(row, run));
  return el(
    "div.case",
    caseLead(row),
    el(
      "div.pair",
      el("div", heading("Case"), facts([...messages, ...columns, row.key.note && ["Note in the key", row.key.note]])),
      el("div.fields", heading("Expected and actual"), fieldTable(row, runs)),
    ),
    row.diagnosis && diagnosisNote(row.diagnosis),
    data.hasSystem ? retrievalSides(row, runs) : shiftList(row),
    comparison(row, runs),
    runs.length > 0 && el("div", heading("Runs", "Open one for its prompt and reply."), runTable(row, runs), detail(runs)),
    placebos.length > 0 && el("div", heading("Placebo runs", PLACEBO_ASIDE), placeboTable(placebos), detail(placebos)),
  );
}

function caseLead(row) {
  const evidence = row.evidence !== null && whole(row.evidence < 10 ? row.evidence : Math.round(row.evidence));
  const needed = row.verdict === "harmed" ? `, where ${whole(Math.round(data.threshold))} confirms harm` : "";
  const notes = [
    row.accepted && ["Accepted.", "A row of accepted.csv says that this harm is intended, so it does not fail the gate."],
    row.copied && ["Copied.", "The expected value stands only in the treatment memory, so this case may grade itself."],
    behindAlarm(row) && ["Lost runs.", "Alone that proves nothing, but together such cases failed the whole-suite test."],
    row.spent && ["Spent.", "This held-out case has been used to explain a harm, so it is no longer a fair test."],
  ];
  const reason = el("p", data.words.reasons[row.reason], evidence && quiet(` The evidence (e-value) is ${evidence}${needed}.`));
  const link = el("a", { href: fragment({ agent: row.agent, case: row.id }) }, "Link to this case");
  const note = row.note && el("p.note", { dir: "auto" }, row.note);
  const callout = ([title, text]) => el("p.callout.inconclusive", el("strong", title), ` ${text}`);
  return el("div", el("div.lead", reason, link), note, notes.filter(Boolean).map(callout));
}

function fieldTable(row, runs) {
  const arms = runs.length ? ARMS : [];
  const said = (arm, field) => {
    const values = runs.filter((run) => run.arm === arm).map((run) => valueOf(row, run, field));
    if (!values.length) return el("td.quiet", whyNoRuns(row));
    const alike = [...groupBy(values, ({ text, grade }) => `${grade} ${text}`).values()];
    const rest = alike.sort((a, b) => b.length - a.length).splice(FEW_VALUES).flat();
    const others = rest.length > 0 && el("div.value.quiet", `and ${plural(rest.length, "other run")}`);
    return el("td", alike.map((same) => valueLine(same[0], same.length)), others);
  };
  const line = (name, field) => {
    const changed = row.fields.includes(name);
    const title = el("th", name, changed && [" ", el("span.tag", "changed")]);
    return el(changed ? "tr.changed" : "tr", title, expectedCell(row, field), arms.map((arm) => said(arm, field)));
  };
  return table("grid", ["Field", "Expected", ...arms.map(capital)], agents.get(row.agent).fields.map(line));
}

function shiftList(row) {
  const shift = shiftOf(row);
  const { retrieves, readsFiles } = agents.get(row.agent);
  const title = `What entered and left ${retrieves ? "the agent's store" : readsFiles ? "its instruction files" : "the prompt"}`;
  const nothing = (why) => el("div.shift", heading(title), el("p.quiet", why));
  if (!shift) return nothing("Its memory held text that has since been erased.");

  const of = (kind, label, arm, spans) => spread(spans).map((ordinal) => [kind, label, ...data.entries[arm][ordinal]]);
  const entries = [
    ...of("added", "Entered", "treatment", shift.entered),
    ...of("edited", "Edited", "treatment", shift.edited),
    ...of("removed", "Left", "control", shift.left),
  ];
  if (!entries.length) {
    return nothing(`Both arms got the same entries${row.reason === "unaffected" ? "" : ", though their order or layout may differ"}.`);
  }
  const lines = entries.slice(0, MOST_ENTRIES).map((entry) => entryLine(...entry));
  const rest = lines.splice(FEW_ENTRIES);
  const list = el(
    "div.card.rows",
    lines,
    rest.length > 0 && el("details.rows", el("summary", `${whole(rest.length)} more`), rest),
    entries.length > MOST_ENTRIES && el("p.quiet", `That is the first ${MOST_ENTRIES} of ${whole(entries.length)}.`),
  );
  return el("div.shift", heading(title), list);
}

function entryLine(kind, label, text, where, change) {
  const diff = change !== null && find(`#change-${change}`);
  // An edited entry that only one arm got is shown as that arm got it.
  const words = diff && diff.querySelector(`.kind.${kind}`) && diff.querySelector(".words").cloneNode(true);
  const why = change === null && `Itself unchanged, but ${kind === "added" ? "now" : "no longer"} among those recalled`;
  const about = el("p.about", where && el("bdi", where), why && el("span", why));
  return el("div.change", el(`span.kind.${kind}`, label), el("div", words || el("p.text", { dir: "auto" }, text), about));
}

function runLink(run) {
  const [name, words] = [runName(run), markWords(run)];
  const open = name === state.run;
  const href = linkWith({ run: open ? null : name });
  return el(`a.${markClasses(run)}`, { href, id: name, title: words, "aria-label": words, "aria-current": current(open) });
}

function runCell(own, ifNone) {
  const count = (test) => own.filter(test).length;
  const reused = count((run) => run.origin === "reused");
  const right = `${count((run) => run.outcome === "right")} of ${count((run) => run.outcome !== "missing")} right`;
  const words = [right, ...troubles(own), reused && `${reused} reused`].filter(Boolean).join(", ");
  return el("td", el("div.marks", own.map(runLink)), quiet(own.length ? words : ifNone));
}

// Each line is a title and its runs, which get a column for each phase.
function phaseTable(spec, corner, names, lines, ifNone) {
  const phases = Object.keys(names).filter((phase) => lines.some(([, own]) => own.some((run) => run.phase === phase)));
  const line = ([title, own]) =>
    el("tr", el("th", title), phases.map((phase) => runCell(own.filter((run) => run.phase === phase), ifNone)));
  return table(spec, [corner, ...phases.map((phase) => capital(names[phase]))], lines.map(line));
}

function runTable(row, runs) {
  const lines = ARMS.map((arm) => [capital(arm), runs.filter((run) => run.arm === arm)]);
  return phaseTable("grid.runs", "Arm", PHASES, lines, whyNoRuns(row));
}

// The memories that the search went on with come first.
function placeboTable(runs) {
  const memories = [...groupBy(runs, memoryName)].sort(([, a], [, b]) => b.length - a.length);
  const title = (name, [{ fillers }]) => [name, el("div.quiet", fillers.map((text) => `“${text}”`).join(" ") || "No filler")];
  const lines = memories.map(([name, own]) => [title(name, own), own]);
  return phaseTable("grid.runs.placebos", "Memory", PLACEBO_PHASES, lines, "");
}
