// Verdicts by the values of one column. Each value is a filter.

const MOST_GROUPS = 25;

function breakdown() {
  if (!GROUPINGS.has(state.by)) return null;
  const [title, valueOfRow] = GROUPINGS.get(state.by);
  const verdicts = Object.keys(data.words.verdicts);
  const groups = [...groupBy(selectRows("value", "verdict"), valueOfRow)].map(([value, own]) => {
    const byVerdict = groupBy(own, (row) => row.verdict);
    return { value, own, count: (verdict) => byVerdict.get(verdict)?.length ?? 0 };
  });
  groups.sort((a, b) => b.count("harmed") - a.count("harmed") || b.own.length - a.own.length);

  const line = ({ value, own, count }, place) => {
    const chosen = value === state.value;
    const link = { href: filterLink({ value: chosen ? null : value }), id: `group-${place}`, dir: "auto" };
    return el(
      "tr",
      el("th", el("a", { ...link, "aria-current": current(chosen) }, value.slice(0, 200) || "(empty)")),
      el("td", whole(own.length)),
      verdicts.map((verdict) => el(count(verdict) ? `td.some.${verdict}` : "td.quiet", whole(count(verdict)))),
      ARMS.map((arm) => el("td", shareRight(own, arm))),
    );
  };
  const titles = [capital(title), "All", ...Object.values(data.words.verdicts), "Right with control", "With treatment"];
  const card = table("figures", titles, groups.slice(0, MOST_GROUPS).map(line));
  const more = groups.length - MOST_GROUPS;
  if (more > 0) card.append(el("p.quiet", `And ${plural(more, "more value")}. Search to narrow them.`));
  return card;
}

// Each case counts once, or the doubtful ones would count most: they have the most runs.
function shareRight(own, arm) {
  const ran = own.filter((row) => ARMS.every((each) => row[each][1]));
  const sum = ran.reduce((total, row) => total + row[arm][0] / row[arm][1], 0);
  return ran.length ? `${Math.round((100 * sum) / ran.length)}%` : quiet("not run");
}
