// Building elements. Strings only ever become text nodes, so users' text cannot become markup.

const find = (selector) => document.querySelector(selector);

// el("a.tag", {href}, ...children). The attributes are optional. Children that are false, null or "" are left out.
function el(spec, ...children) {
  const [tag, ...classes] = spec.split(".");
  const node = document.createElement(tag);
  node.classList.add(...classes.filter(Boolean));
  const attributes = children[0]?.constructor === Object ? children.shift() : {};
  for (const [name, value] of Object.entries(attributes)) {
    if (value != null) node.setAttribute(name, value);
  }
  return fill(node, children);
}

function fill(node, ...children) {
  node.replaceChildren(...children.flat(Infinity).filter(Boolean));
  return node;
}

const whole = (count) => (count == null ? "unknown" : count.toLocaleString("en-US"));
const plural = (count, noun) => `${whole(count)} ${noun}${count === 1 ? "" : "s"}`;
const capital = (text) => text[0].toUpperCase() + text.slice(1);
const quiet = (text) => el("span.quiet", text);
const heading = (title, aside) => el("h4", title, aside && [" ", quiet(aside)]);
const current = (is) => (is ? "true" : null);

function table(spec, titles, rows) {
  const head = el("thead", el("tr", titles.map((title) => el("th", title))));
  return el("div.card.scroll", el(`table.${spec}`, head, el("tbody", rows)));
}

function facts(pairs) {
  const shown = pairs.filter(Boolean);
  if (!shown.length) return el("p.quiet", "It has no other columns.");
  return el("dl.facts", shown.map(([name, value]) => [el("dt", name), el("dd.text", { dir: "auto" }, value)]));
}

function groupBy(items, keyOf) {
  const groups = new Map();
  for (const item of items) {
    const key = keyOf(item);
    if (groups.has(key)) groups.get(key).push(item);
    else groups.set(key, [item]);
  }
  return groups;
}
