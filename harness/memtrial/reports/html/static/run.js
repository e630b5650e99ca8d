// An open run: its reply, grade, timing, tokens and prompt.

const OUTCOME_NOTES = {
  malformed: "The reply holds no answer, which counts as wrong.",
  cut_off: "The model reached its limit of tokens before it answered, which counts as wrong.",
  crashed: "The agent failed or ran out of time, which counts as wrong.",
  missing: "No reply came, even after retries. This run counts as neither right nor wrong.",
};
const ORIGINS = {
  made: "Made for this trial",
  reused: "Reused from an earlier trial, so it confirms nothing",
  regraded: "Stored, and graded again with a corrected key",
};

function outcomeBadge({ outcome }) {
  return el(`span.badge.${{ right: "pass", missing: "undecided" }[outcome] ?? "fail"}`, capital(OUTCOMES[outcome]));
}

function runDetail(row, run) {
  const failed = run.outcome === "crashed" || run.outcome === "missing";
  const header = el(
    "header",
    outcomeBadge(run),
    heading(runTitle(run), OUTCOME_NOTES[run.outcome]),
    data.tracePrefix && el("a.trace", { href: data.tracePrefix + run.id, target: "_blank" }, "Trace in Phoenix"),
    el("a.button", { href: linkWith({ run: null }) }, "Close"),
  );
  const reply = el(
    "div",
    !run.transcript && [
      (run.reply || !run.toolCalls) && passage(failed ? "Error" : "Reply", run.reply),
      run.toolCalls && passage("Tool calls", toolCallLines(run.toolCalls)),
    ],
    run.reasoning && passage("Reasoning", run.reasoning),
    run.answer && [heading("Grade"), gradeTable(row, run)],
  );
  const about = el("div", heading("Timing and tokens"), runFacts(run));
  const transcript = run.transcript && transcriptOf(row, [run]);
  return el("div.run.card", header, transcript, el("div.pair", about, reply), el("div.prompt", promptOf(row, run)));
}

function passage(title, text, aside) {
  return [heading(title, aside), el("pre", { tabindex: 0 }, text || quiet("Empty."))];
}

function toolCallLines(json) {
  // Long numbers keep their digits where the browser allows it.
  const exact = (_, value, context) => (typeof value === "number" && JSON.rawJSON ? JSON.rawJSON(context.source) : value);
  try {
    return JSON.parse(json, exact).map((call) => `${call.name}(${JSON.stringify(call.arguments, null, 2)})`).join("\n");
  } catch {
    return json; // such as one with NaN in it
  }
}

function gradeTable(row, run) {
  const line = (name, field) => {
    const why = run.answer[field][1];
    const actual = el("td", valueLine(valueOf(row, run, field)), why && el("div.quiet", why));
    return el("tr", el("th", name), expectedCell(row, field), actual);
  };
  return table("grid", ["Field", "Expected", "Actual"], agents.get(row.agent).fields.map(line));
}

// What a run gave for a field, and how that was graded.
function valueOf(row, run, field) {
  if (!run.answer) return { text: OUTCOMES[run.outcome], grade: run.outcome };
  const grade = row.key.expected[field] === null ? "ungraded" : run.wrong.includes(field) ? "wrong" : "right";
  return { text: run.answer[field][0] || data.words.noValue, grade };
}

function valueLine({ text, grade }, count) {
  return el(`div.value.${grade}`, el("bdi", text), count && [" ", quiet(`×${count}`)]);
}

function expectedCell(row, field) {
  const expected = row.key.expected[field];
  return el("td", expected === null ? quiet("not graded") : el("bdi", expected));
}

function runFacts(run) {
  const [input, output, reasoning, cached, cacheWrite] = run.tokens;
  const tokens = (total, parts) =>
    [whole(total), ...parts.filter(([count]) => count).map(([count, kind]) => `${whole(count)} ${kind}`)].join(" · ");
  return facts([
    ["Took", run.duration + (run.attempts > 1 ? `, on attempt ${run.attempts}` : "")],
    ["Started", new Date(run.started * 1000).toISOString().replace("T", " ").replace(".000Z", " UTC")],
    ["Tokens in", tokens(input, [[cached, "cached"], [cacheWrite, "written to cache"]])],
    ["Tokens out", tokens(output, [[reasoning, "reasoning"]])],
    ["Cost", run.cost],
    run.model && ["Model", run.model],
    run.readMemory === false && ["Memory", "The agent did not look at it"],
    ["Origin", ORIGINS[run.origin]],
    ["Seed", el("code", run.seed)],
    ["Run", el("code", run.id)],
  ]);
}

// Rebuilt as memtrial_agents/prompt.py builds it.
function promptOf(row, run) {
  const { prompt, tools, retrieves } = agents.get(row.agent);
  const [about, message] = run.opening ?? ["", data.columns.map((column, index) => `${column}: ${row.case[index]}`).join("\n")];
  const block = withDifferencesMarked(row, run);
  const marked = run.placebo ? "The fillers" : "Entries that differ between the arms";
  const aside = block.length > 1 && `${marked} are highlighted.`;
  if (prompt) {
    return [
      passage("System message", [prompt.before, block, prompt.after, about], aside),
      !row.messages.length && passage("User message", message),
      tools.length > 0 && passage("Tools offered", tools.join(", ")),
    ];
  }
  const memory = retrieves
    ? [heading("Memory given"), el("p.quiet", `The agent retrieved for itself, from a store that held the ${run.arm}.`)]
    : passage("Memory given", block.some(Boolean) && block, aside);
  return [memory, passage("Case given", message)];
}

function withDifferencesMarked(row, run) {
  const [block, shift] = [run.memory(), shiftOf(row)];
  if (!shift) return [block];
  const spans = run.arm === "control" ? [...shift.left, ...shift.replaced] : [...shift.entered, ...shift.edited];
  const differing = () => spread(spans).sort((a, b) => a - b).map((ordinal) => data.entries[run.arm][ordinal][0]);
  const entries = data.hasSystem ? ownHits(row, run) : differing();
  const parts = [];
  let at = 0;
  for (const text of run.placebo ? run.fillers : entries) {
    const start = findEntry(block, text, at);
    if (start < 0) continue;
    parts.push(block.slice(at, start), el("mark", text));
    at = start + text.length;
  }
  return [...parts, block.slice(at)];
}

// An entry fills its lines, but for a list's marker. The same words inside a longer entry are not it.
function findEntry(block, text, from) {
  for (let at = block.indexOf(text, from); text && at >= 0; at = block.indexOf(text, at + 1)) {
    const lead = block.slice(block.lastIndexOf("\n", at) + 1, at);
    if (/^([^\p{L}]|\(disputed\))*$/u.test(lead) && !block.charAt(at + text.length).trim()) return at;
  }
  return -1;
}

// A long memory opens where the arms differ.
function scrollPromptToDifference() {
  const mark = find(".run .prompt mark");
  if (mark) scrollToMark(mark);
}

function scrollToMark(mark) {
  mark.parentElement.scrollTop = mark.offsetTop - mark.parentElement.clientHeight / 3;
}
