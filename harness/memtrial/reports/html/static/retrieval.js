// For memory systems: where a harmed case broke, and what each arm retrieved.

const hitTexts = (run) => new Set(run?.hits?.map(({ text }) => text));

// The runs that a diagnosis rests on, or else a usual run of each arm.
function retrievalRuns(row, runs) {
  return ARMS.map((arm) => {
    const own = runs.filter((run) => run.arm === arm);
    return own.find((run) => row.diagnosis?.runs.includes(run.id)) ?? usualRun(row, own);
  }).filter(Boolean);
}

function ownHits(row, run) {
  const other = retrievalRuns(row, runsOf(row).slice(0, row.marks.length)).find(({ arm }) => arm !== run.arm);
  return other?.hits ? [...hitTexts(run)].filter((text) => !hitTexts(other).has(text)) : [];
}

function diagnosisNote({ stage, why, entry }) {
  const quote = entry && el("blockquote.text", { dir: "auto" }, entry);
  const words = el("p", el("strong", `${data.words.stages[stage]}.`), " ", el("bdi", why));
  return el("div.diagnosis", heading("Where it broke"), el(`div.callout.${stage === "unknown" ? "inconclusive" : "harmed"}`, words, quote));
}

function retrievalSides(row, runs) {
  const side = (run) => {
    const own = new Set(ownHits(row, run));
    const line = ({ text, sources }) =>
      el(own.has(text) ? "li.only" : "li", el("p.text", { dir: "auto" }, text), sources && el("p.quiet", "From ", el("bdi", sources)));
    const alike = runs.filter((other) => other.arm === run.arm && other.hitList === run.hitList).length;
    const of = runs.filter((other) => other.arm === run.arm).length;
    const title = el("p", outcomeBadge(run), " ", el("a", { href: linkWith({ run: runName(run) }) }, runTitle(run)));
    if (!run.hits) return el("div", title, el("p.quiet", "No system was searched. Open the run for the memory that it was given."));
    const list = run.hits.length ? el("ol", run.hits.map(line)) : el("p", "Nothing was retrieved.");
    return el("div", { "data-arm": run.arm }, title, list, el("p.quiet", `The same in ${alike} of ${plural(of, "run")}.`));
  };
  const aside = "Best first. What only one arm got is highlighted.";
  return runs.length > 0 && el("div", heading("What each arm retrieved", aside), el("div.card.retrieved", retrievalRuns(row, runs).map(side)));
}
