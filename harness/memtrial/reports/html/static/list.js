// The filters and one page of rows.

const PAGE_SIZE = 25;
const MOST_PRINTED = 500;

let listed = { selected: [], open: null, page: 0 };

function startFilters() {
  const offer = (name, none, choices, worthIt = true) => {
    const options = [["", none], ...choices].map(([value, label]) => el("option", { value }, label));
    fill(find(`[name=${name}]`), options).hidden = !worthIt;
  };
  const kinds = [...KINDS].filter(([, [, test]]) => rows.some(test));
  const splits = [["dev", "Dev"], ["holdout", "Held out"]];
  offer("agent", "All agents", [...agents.keys()].map((name) => [name, name]), agents.size > 1);
  offer("split", "Both splits", splits, rows.some((row) => row.key.split === "holdout"));
  offer("only", "All kinds", kinds.map(([name, [label]]) => [name, label]), kinds.length > 0);
  offer("by", "Break down by…", [...GROUPINGS].map(([name, [label]]) => [name, `By ${label}`]));
  fill(find("#legend"), legend());
}

function drawList(pageSize = PAGE_SIZE) {
  const selected = selectRows();
  const open = selected.find(isOpen);
  const lastPage = Math.max(Math.ceil(selected.length / pageSize) - 1, 0);
  const wanted = open ? Math.floor(selected.indexOf(open) / pageSize) : (parseInt(state.page) || 1) - 1;
  const page = Math.min(Math.max(wanted, 0), lastPage);
  const shown = selected.slice(page * pageSize, (page + 1) * pageSize);
  listed = { selected, open, page };

  for (const control of document.querySelectorAll(".filters [name]")) {
    const value = state[control.name] ?? "";
    if (control.value !== value) control.value = value;
    control.classList.toggle("set", value !== "");
  }
  const filters = fragment(Object.fromEntries(FILTERS.map((name) => [name, state[name]])));
  for (const pill of document.querySelectorAll("a.pill, .groups a")) {
    pill.ariaCurrent = current(`#${new URLSearchParams(pill.hash.slice(1))}` === filters);
  }
  fill(find("#breakdown"), breakdown());
  fill(find("#tabs"), verdictTabs(), filterTags());
  fill(
    find("#list"),
    state.case !== null && !open && el("li.empty", "The link names a case that is not here: ", el("bdi", state.case)),
    shown.map((row) => el("li", rowLink(row, row === open), row === open && caseDetail(row))),
    !shown.length && el("li.empty", "No case fits these filters."),
  );
  scrollPromptToDifference();
  scrollTranscripts();

  const [range, buttons] = find("#pager").children;
  const first = page * pageSize;
  fill(range, shown.length ? `${whole(first + 1)}–${whole(first + shown.length)} of ${whole(selected.length)}` : "None");
  fill(buttons, lastPage > 0 && [pageButton("Previous", page - 1, lastPage), pageButton("Next", page + 1, lastPage)]);
}

// The first page has no number in the URL.
const onPage = (page) => ({ ...CLOSED, page: page ? page + 1 : null });

function pageButton(label, page, lastPage) {
  const disabled = page < 0 || page > lastPage ? "" : null;
  return el("button", { type: "button", id: label.toLowerCase(), "data-page": page, disabled }, label);
}

function verdictTabs() {
  const candidates = selectRows("verdict");
  const byVerdict = groupBy(candidates, (row) => row.verdict);
  const tab = (verdict, label, count) => {
    const link = { href: filterLink({ verdict }), id: `tab-${verdict ?? "all"}` };
    const tone = (count && verdict) || "";
    return el(`a.tab.${tone}`, { ...link, "aria-current": current(verdict === state.verdict) }, label, el("b", whole(count)));
  };
  const tabs = Object.entries(data.words.verdicts).map(([name, label]) => tab(name, label, byVerdict.get(name)?.length ?? 0));
  return [tab(null, "All", candidates.length), tabs];
}

// The filters that no control shows, and a way out of them all.
function filterTags() {
  const tag = (name, words) => el("a.tag", { href: filterLink({ [name]: null }), title: "Remove this filter" }, el("bdi", words), " ✕");
  const short = (text) => (text.length > 40 ? `${text.slice(0, 40)}…` : text);
  const change = document.getElementById(`change-${state.change}`)?.querySelector(".words").textContent;
  return el(
    "span.tags",
    state.change !== null && tag("change", `Received “${short(change ?? "")}”`),
    state.group !== null && tag("group", short(state.group)),
    state.value !== null && tag("value", short(state.value) || "(empty)"),
    FILTERS.some((name) => state[name] !== null) && el("a", { href: filterLink(NO_FILTERS) }, "Clear filters"),
  );
}

// Search reads these two as well, so that it finds whatever a row shows.
function rowTags(row) {
  return [
    (behindAlarm(row) || behindGroup(row)) && [".harmed", "got worse"],
    inHarmedGroup.has(row.place) && row.verdict !== "harmed" && ["", "in a harmed group"],
    row.diagnosis && ["", data.words.stages[row.diagnosis.stage].toLowerCase()],
    row.accepted && ["", "accepted"],
    row.copied && [".inconclusive", "copied"],
    row.key.split === "holdout" && ["", row.spent ? "held out, spent" : "held out"],
    row.key.role === "help" && ["", "to fix"],
    !row.key.reviewed && ["", "draft key"],
    ...troubles(row.marks).map((words) => [".harmed", words]),
  ].filter(Boolean);
}

function rowSentence(row) {
  const changed = row.verdict === "harmed" || row.verdict === "helped" || behindAlarm(row) || behindGroup(row);
  return (changed && row.said) || data.words.reasons[row.reason];
}

function rowLink(row, open) {
  const columns = data.titleColumns.filter((column) => !holdsTurns(row, column)).map((column) => cell(row, column));
  const [title, ...rest] = [...row.messages.slice(0, 5), ...columns].map((text) => text.slice(0, 200)).filter(Boolean);
  const tags = rowTags(row).map(([tone, words]) => el(`span.tag${tone}`, words));
  return el(
    "a.row",
    { href: linkWith(open ? onPage(listed.page) : opening(row)), id: `row-${row.place}`, "aria-expanded": open },
    el(`span.badge.${row.verdict}`, data.words.verdicts[row.verdict]),
    el("div.who", el("div.line", { title: row.id }, el("b", el("bdi", row.id))), el("div.line.small", el("bdi", row.agent))),
    el(
      "div",
      el("div.line", { dir: "auto" }, title, rest.length > 0 && quiet(` — ${rest.join(" · ")}`)),
      el("div.small.said", tags, el("bdi", rowSentence(row))),
    ),
    tallies(row),
  );
}
