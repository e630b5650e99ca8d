// Keeping a page current. The server draws every page, and this swaps in the parts of it that have changed.

const drawn = new WeakMap([...document.querySelectorAll("[data-live]")].map((part) => [part, part.cloneNode(true)]));
let fetching;

// As a document, so that no text is ever parsed as markup here. A newer request overtakes an older one.
function fetchPage(address) {
  fetching?.abort();
  const request = (fetching = new XMLHttpRequest());
  request.open("GET", address);
  request.responseType = "document";
  return new Promise((resolve) => {
    request.onloadend = () => resolve(request === fetching ? request : null);
    request.send();
  });
}

// Resolves to false if the page is left out of date.
async function show(address = location.href, { keep, quiet } = {}) {
  const request = await fetchPage(address);
  if (!request) return;
  if (request.status !== 200) {
    const why = request.response?.getElementById("failure")?.textContent;
    if (!quiet) notify(why ?? "The server gave no answer, so this page may be out of date.", "harmed");
    return false;
  }
  if (new URL(request.responseURL).pathname !== location.pathname) return location.assign(request.responseURL);

  const states = new Map([...document.querySelectorAll("[data-state]")].map((each) => [each.dataset.id, each.dataset.state]));
  const restorePlace = rememberPlace();
  for (const part of document.querySelectorAll("[data-live]")) {
    const next = request.response.getElementById(part.id);
    if (next && part.isConnected && part !== keep && !next.isEqualNode(drawn.get(part))) swap(part, next);
  }
  for (const each of document.querySelectorAll("[data-state]")) {
    if (states.has(each.dataset.id) && states.get(each.dataset.id) !== each.dataset.state) each.classList.add("turned");
  }
  history.replaceState(null, "", address);
  document.dispatchEvent(new CustomEvent("shown", { detail: request.response }));
  restorePlace();
}

function swap(part, next) {
  const { scrollTop } = part;
  const before = drawn.get(part);
  const byId = (root, id) => (root?.id === id ? root : root?.querySelector(`#${CSS.escape(id)}`));
  for (const each of [next, ...next.querySelectorAll("[data-live]")]) drawn.set(each, each.cloneNode(true));
  const opened = new Set([...disclosures(part)].filter(([, each]) => each.open || each.ariaExpanded === "true").map(([name]) => name));
  for (const form of [part, ...part.querySelectorAll("[id]")].filter((each) => each.matches("form, .fields"))) {
    const successor = byId(next, form.id);
    if (successor?.isEqualNode(byId(before, form.id) ?? null)) successor.replaceWith(form);
    else if (successor) copyTyped(form, successor);
  }
  part.replaceWith(next);
  for (const [name, each] of disclosures(next)) {
    if (opened.has(name)) each.matches("details") ? (each.open = true) : expand(each, true);
  }
  next.scrollTop = scrollTop;
}

// What a person can open, by names that outlast a redraw: "3 steps" may become "4 steps".
function disclosures(part) {
  const found = new Map();
  for (const each of part.querySelectorAll("details, button.expand")) {
    let name = `${each.closest("[id]").id} ${each.dataset.label ?? each.firstElementChild.textContent.replace(/[\d,]/g, "")}`;
    while (found.has(name)) name += "+";
    found.set(name, each);
  }
  return found;
}

function expand(button, isOpen) {
  button.ariaExpanded = button.previousElementSibling.classList.toggle("expanded", isOpen);
  button.textContent = isOpen ? "Show less" : button.dataset.label;
}

// A form that has changed keeps what was typed. A choice was made among other options, so it must be made again.
function copyTyped(form, successor) {
  for (const field of form.querySelectorAll("textarea[name], input[name]:not([type=hidden], [type=radio], [type=checkbox])")) {
    const same = successor.querySelector(`[name="${field.name}"]`);
    if (same && field.value !== field.defaultValue) same.value = field.value;
  }
}

// After Back, a browser would refill forms by their order, and another action may be first by then.
function forbidRefilling() {
  for (const form of document.forms) form.setAttribute("autocomplete", "off");
}

document.addEventListener("click", async (event) => {
  const expander = event.target.closest("button.expand");
  if (expander) {
    event.preventDefault(); // it may be inside a link or a label
    return expand(expander, expander.ariaExpanded !== "true");
  }
  const link = event.target.closest("a[data-swap]");
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  await show(link.href);
  document.getElementById(link.hash.slice(1))?.scrollIntoView({ block: "nearest" });
});
addEventListener("pageshow", (event) => event.persisted && location.reload()); // the browser kept it as it was left
document.addEventListener("shown", forbidRefilling);
forbidRefilling();
