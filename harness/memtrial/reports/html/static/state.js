// The view's state, which lives in the URL's fragment, and the rows that it selects.

const FILTERS = ["agent", "verdict", "split", "only", "change", "group", "q", "value"];
const STATE = [...FILTERS, "by", "page", "case", "of", "run"];
const NO_FILTERS = Object.fromEntries(FILTERS.map((name) => [name, null]));
const CLOSED = { case: null, of: null, run: null };

const hasRun = (test) => (row) => row.marks.some(test);
const KINDS = new Map([
  ["lost", ["Lost runs", (row) => row.lost]],
  ...Object.entries(data.words.stages).map(([stage, label]) => [stage, [label, (row) => row.diagnosis?.stage === stage]]),
  ["fragile", ["Fragile", (row) => row.reason === "fragile"]],
  ["ran", ["Were run", (row) => row.marks.length > 0]],
  ["help", ["Meant to be fixed", (row) => row.key.role === "help"]],
  ["copied", ["Helped, but copied", (row) => row.copied]],
  ["spent", ["Spent", (row) => row.spent]],
  ["crashed", ["With a crash", hasRun((mark) => mark.outcome === "crashed")]],
  ["cut_off", ["With a reply cut off", hasRun((mark) => mark.outcome === "cut_off")]],
  ["malformed", ["With a malformed reply", hasRun((mark) => mark.outcome === "malformed")]],
  ["missing", ["With a missing run", hasRun((mark) => mark.outcome === "missing")]],
  ["reused", ["With a reused run", hasRun((mark) => mark.origin === "reused")]],
]);

const expectedOf = (field) => (row) => row.key.expected[agents.get(row.agent).fields.indexOf(field)] ?? "(not graded)";
const GROUPINGS = new Map([
  ...data.columns.filter((name) => name !== "id").map((name) => [`case.${name}`, [name, (row) => cell(row, name)]]),
  ...data.agents.flatMap((agent) => agent.fields).map((name) => [`expected.${name}`, [`expected ${name}`, expectedOf(name)]]),
  ["role", ["role", (row) => row.key.role]],
  ["split", ["split", (row) => row.key.split]],
  ["reason", ["reason", (row) => row.reason]],
]);

let state;

function readState(link) {
  const given = new URLSearchParams(link.slice(1));
  return Object.fromEntries(STATE.map((name) => [name, given.get(name)]));
}

function fragment(values) {
  return `#${new URLSearchParams(STATE.filter((name) => values[name] != null).map((name) => [name, values[name]]))}`;
}

const linkWith = (changes) => fragment({ ...state, ...changes });
const filterLink = (changes) => linkWith({ ...CLOSED, page: null, ...changes });

// `of` names the open case's agent without hiding the other agents' rows, as `agent` would.
const opening = (row) => ({ case: row.id, of: state.agent || agents.size === 1 ? null : row.agent, run: null, page: null });
const isOpen = (row) => row.id === state.case && row.agent === (state.of ?? row.agent);

const searchable = (text) => text.normalize("NFKD").replace(/\p{Diacritic}/gu, "").toLowerCase();

function searchText(row) {
  const { expected, note } = row.key;
  const shown = () => [data.words.verdicts[row.verdict], rowSentence(row), rowTags(row).map(([, words]) => words)];
  const texts = () => [row.case, row.messages, row.agent, row.said, row.diagnosis?.entry, note, expected, shown(), saidAndDone(row)];
  return (row.searchText ??= searchable(texts().flat(2).join("\n")));
}

// The rows that pass every filter but those named.
function selectRows(...ignored) {
  const words = searchable(state.q ?? "").split(/\s+/);
  const change = Number(state.change);
  const members = inGroups((group) => group.label === state.group);
  const tests = {
    agent: (row) => row.agent === state.agent,
    verdict: (row) => row.verdict === state.verdict,
    split: (row) => row.key.split === state.split,
    only: KINDS.get(state.only)?.[1],
    change: (row) => shiftOf(row)?.changes.some(([start, stop]) => start <= change && change < stop),
    group: (row) => members.has(row.place),
    q: (row) => words.every((word) => searchText(row).includes(word)),
    value: GROUPINGS.has(state.by) && ((row) => GROUPINGS.get(state.by)[1](row) === state.value),
  };
  const active = FILTERS.filter((name) => state[name] !== null && tests[name] && !ignored.includes(name));
  return rows.filter((row) => active.every((name) => tests[name](row)));
}
