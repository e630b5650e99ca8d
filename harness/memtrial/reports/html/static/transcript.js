// What runs said and did, side by side: each turn, then the files that they changed and the commands that graded them.

const FEW_CALLS = 8;
const FEW_FILES = 4;
const MOST_FILES = 200;

function comparison(row, runs) {
  const chosen = ARMS.map((arm) => usualRun(row, runs.filter((run) => run.arm === arm))).filter(Boolean);
  if (!chosen[0]?.transcript) return null;
  const title = (run) => {
    const own = runs.filter((other) => other.arm === run.arm);
    const count = (test) => own.filter(test).length;
    const [ended, same] = [count((other) => ending(other) === ending(run)), count((other) => other.behaviour === run.behaviour)];
    const link = el("a", { href: linkWith({ run: runName(run) }) }, runTitle(run));
    const alike = `${ended} of ${own.length} runs got this grade. ${same > 1 ? `${same} are` : "No other is"} the same, word for word.`;
    return el("div.side", el("p", outcomeBadge(run), " ", link), own.length > 1 && el("p.quiet", alike));
  };
  const titles = el("div.sides.titles", chosen.map(title));
  return el("div.comparison", heading("Control beside treatment", "A usual run of each."), transcriptOf(row, chosen, titles));
}

const ending = (run) => `${run.outcome} ${run.wrong}`;
const mostOf = (runs, keyOf) => [...groupBy(runs, keyOf).values()].sort((a, b) => b.length - a.length)[0] ?? [];

// A case that changed shows the change, even where only some runs had it.
function usualRun(row, own) {
  const worse = row.verdict === "helped" ? "control" : row.lost && "treatment";
  const telling = worse ? own.filter((run) => (run.arm === worse) !== (run.outcome === "right")) : own;
  return mostOf(mostOf(telling.length ? telling : own, ending), (run) => run.behaviour)[0];
}

function transcriptOf(row, runs, titles) {
  const transcripts = runs.map((run) => run.transcript());
  const side = (parts, at) => el("div.side", { "data-arm": runs[at].arm }, runs.length > 1 && el("p.arm", capital(runs[at].arm)), parts);
  const sides = (draw) => el("div.sides", transcripts.map(draw).map(side));
  const user = (text, number) => el("div.user-turn", el("p.speaker", `User, message ${number}`), el("p.text", { dir: "auto" }, text));
  const turn = (_, at) => [row.messages[at] && user(row.messages[at], at + 1), sides(({ turns }) => turnOf(turns[at]))];
  return el(
    "div.transcript.card",
    titles,
    transcripts[0].turns.map(turn),
    transcripts.some(({ notes }) => notes.length) && sides(({ notes }) => notes.map(faultNote)),
    transcripts.some(({ workspace }) => workspace) && sides(({ workspace }) => workspace && workspaceOf(workspace)),
  );
}

function turnOf({ reply, written, calls, error, notes }) {
  if (!reply && error === null) return el("p.quiet", "Not sent: the run had stopped.");
  const lines = calls.map(toolCall);
  const rest = calls.length > FEW_CALLS ? lines.filter((line, at) => at >= FEW_CALLS && !line.matches(".wrong, :has(mark)")) : [];
  const isData = /^[{[]/.test(reply?.text);
  return [
    lines.filter((line) => !rest.includes(line)),
    rest.length > 0 && el("details", el("summary", plural(rest.length, "more tool call")), rest),
    reply && el(isData ? "pre.agent-turn" : "p.agent-turn.text", { dir: "auto", tabindex: 0 }, reply.text ? withMarks(reply) : quiet("No text.")),
    written && el("details", el("summary", "With its reasoning"), el("pre", { tabindex: 0 }, written)),
    error !== null && el("div.fault.stopped", el("b", "The run stopped here"), el("pre", { tabindex: 0 }, error)),
    notes.map(faultNote),
  ];
}

// The marks count whole characters, as Python does.
function withMarks({ text, marks }) {
  if (!marks.length) return text;
  const characters = [...text];
  const pieces = [0, ...marks].map((start, at) => characters.slice(start, marks[at]).join(""));
  return pieces.map((piece, at) => (at % 2 ? el("mark", piece) : piece));
}

function toolCall({ name, given, result, wrong }) {
  return el(
    wrong ? "div.call.wrong" : "div.call",
    el("pre", { tabindex: 0 }, el("b", name), " ", withMarks(given)),
    result !== null && el("pre.result", { tabindex: 0 }, result || quiet("Empty.")),
  );
}

function faultNote({ field, words, quote }) {
  return el("div.fault", el("b", el("bdi", field)), " ", el("bdi", words), quote && el("pre", withMarks(quote)));
}

function workspaceOf({ files, isWhole, commands }) {
  const changed = files.filter((file) => !file.ignored).length;
  return [
    el("p.speaker", changed ? `Changed ${plural(changed, "file")}` : "Changed no file"),
    !isWhole && el("p.callout.inconclusive", data.words.diffIsCut),
    files.slice(0, MOST_FILES).map(changedFile),
    files.length > MOST_FILES && el("p.quiet", `That is the first ${MOST_FILES} of ${whole(files.length)}.`),
    commands.length > 0 && el("p.speaker", "Commands"),
    commands.map(commandResult),
  ];
}

function changedFile({ name, diff, ignored, wrong }, place) {
  const spec = wrong ? "file.wrong" : "file";
  const title = el("code", el("bdi", name));
  if (diff === null) return el(`p.${spec}`, title, " ", quiet(ignored ? "git ignores it, so it has no diff" : "not in the diff"));
  const header = diff.match(/^--- (.*)\n\+\+\+ (.*)\n/);
  const lines = diff.slice(header?.[0].length).split("\n").slice(0, -1);
  const count = (sign) => lines.filter((line) => line[0] === sign).length;
  const kind = header?.[1] === "/dev/null" ? "new, " : header?.[2] === "/dev/null" ? "deleted, " : "";
  const summary = el("summary", title, " ", header && quiet(`${kind}+${whole(count("+"))} −${whole(count("-"))}`));
  const line = (text) => el({ "+": "ins", "-": "del", "@": "span.hunk" }[text[0]] ?? "span", `${text}\n`);
  const body = el("pre.diff", { tabindex: 0 }, lines.length ? null : quiet("No line to show."));
  for (const text of lines) body.append(line(text)); // too many to pass as arguments
  return el(`details.${spec}`, { open: place < FEW_FILES ? "" : null }, summary, body);
}

function commandResult({ name, ending, output, grade }) {
  const summary = el("summary", el(`span.value.${grade}`, el("bdi", name), `: ${ending}`));
  return el("details.command-result", { open: grade === "wrong" ? "" : null }, summary, el("pre", { tabindex: 0 }, output || quiet("It printed nothing.")));
}

// A long reply opens at its mark, and a command's output at its end.
function scrollTranscripts() {
  for (const mark of document.querySelectorAll(".transcript :is(.agent-turn, pre) > mark:first-of-type")) scrollToMark(mark);
  for (const output of document.querySelectorAll(".command-result[open] pre")) output.scrollTop = output.scrollHeight;
}
