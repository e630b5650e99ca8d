// Clicks, keys and the URL, each turned into a new state.

function go(link, { replace = false } = {}) {
  state = readState(link);
  try {
    history[replace ? "replaceState" : "pushState"](null, "", link);
  } catch {
    // A sandboxed viewer may forbid it, and the page works without.
  }
  redraw();
}

// Drawing replaces the rows, so the one in use gets its focus and its place on the screen back.
function redraw() {
  const id = document.activeElement?.id;
  const top = document.activeElement?.getBoundingClientRect().top;
  drawList();
  const successor = id && document.getElementById(id);
  if (successor) {
    successor.focus({ preventScroll: true });
    scrollBy(0, successor.getBoundingClientRect().top - top);
  }
}

const rowElement = (row) => document.getElementById(`row-${row?.place}`);

// Bring into view what a link points at.
function arrive() {
  const target = find(".runs [aria-current]") ?? rowElement(listed.open);
  if (!target) return showSection(find("#cases"));
  (target.closest(".runs") ? runInContext() : target).scrollIntoView();
  target.focus({ preventScroll: true });
}

function showSection(section) {
  section.tabIndex = -1;
  section.focus({ preventScroll: true });
  section.scrollIntoView();
}

function onClick(event) {
  const button = event.target.closest("button");
  if (button?.matches(".copy")) return copy(button);
  if (button?.dataset.page) {
    go(linkWith(onPage(Number(button.dataset.page))));
    find("#tabs").scrollIntoView();
    return find(".row").focus({ preventScroll: true });
  }

  const link = event.target.closest("a[href^='#']");
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  const href = link.getAttribute("href");
  const section = document.getElementById(href.slice(1));
  if (section) return showSection(section);

  const run = event.target.dataset.run;
  const inList = link.closest("#browser") && !link.closest(".lead, .comparison");
  link.focus({ preventScroll: true });
  go(run ? linkWith({ ...opening(rows[link.id.slice("row-".length)]), run }) : href);
  if (run || !inList) arrive();
  else if (link.matches(".mark")) showRun();
  else if (document.activeElement === document.body) (rowElement(listed.open) ?? find(".tab")).focus({ preventScroll: true });
}

function showRun() {
  if (find(".run")?.getBoundingClientRect().top > innerHeight / 2) runInContext().scrollIntoView();
}

// The open run's table. That of placebos is too long to keep in view with it.
const runInContext = () => find(".runs:not(.placebos):has([aria-current])") ?? find(".run");

async function copy(button) {
  const command = button.previousElementSibling;
  getSelection().selectAllChildren(command);
  try {
    await navigator.clipboard.writeText(command.textContent);
    button.textContent = "Copied";
  } catch {
    button.textContent = "Selected";
  }
  setTimeout(() => (button.textContent = "Copy"), 1500);
}

function onFilter({ target: { name, value } }) {
  const changes = { [name]: value || null, ...(name === "by" && { value: null }) };
  go(filterLink(changes), { replace: name === "q" && state.q !== null });
}

// With a case open, the next one opens in its place.
function stepCase(step) {
  const { selected, open, page } = listed;
  const from = open ?? selected.find((row) => rowElement(row) === document.activeElement);
  const next = selected[from ? selected.indexOf(from) + step : page * PAGE_SIZE];
  if (!next) return;
  if (open) go(linkWith(opening(next)), { replace: true });
  else if (!rowElement(next)) go(linkWith(onPage(page + step)), { replace: true });
  rowElement(next).focus({ preventScroll: true });
  rowElement(next).scrollIntoView({ block: open ? "start" : "nearest" });
}

function stepRun(step) {
  const names = [...document.querySelectorAll(".runs .mark")].map((mark) => mark.id);
  const next = names[names.indexOf(state.run) + step];
  if (!next) return;
  go(linkWith({ run: next }), { replace: true });
  document.getElementById(next).focus();
  showRun();
}

function closeOne() {
  const { open, page } = listed;
  if (!open) return;
  go(linkWith(state.run ? { run: null } : onPage(page)));
  rowElement(open).focus();
}

const KEYS = new Map([
  ["/", () => find("[name=q]").focus()],
  ["j", () => stepCase(1)],
  ["k", () => stepCase(-1)],
  ["ArrowRight", () => stepRun(1)],
  ["ArrowLeft", () => stepRun(-1)],
  ["Escape", closeOne],
]);

function onKey(event) {
  if (event.ctrlKey || event.metaKey || event.altKey || event.isComposing) return;
  if (event.target.matches("input, select")) {
    if (event.key !== "Enter" || event.target.name !== "q") return;
    event.preventDefault();
    return find(".row")?.focus();
  }
  if (!KEYS.has(event.key) || (event.key.startsWith("Arrow") && !listed.open)) return;
  event.preventDefault();
  KEYS.get(event.key)();
}

function onAddress() {
  state = readState(location.hash);
  drawList();
  if (location.hash.includes("=")) arrive();
}

function beforePrint() {
  drawList(MOST_PRINTED);
  const closed = document.querySelectorAll("details:not([open])");
  closed.forEach((details) => (details.open = true));
  const restore = () => {
    closed.forEach((details) => (details.open = false));
    drawList();
  };
  addEventListener("afterprint", restore, { once: true });
}

startFilters();
find("#plain-cases").remove();
document.querySelectorAll("#browser, .copy").forEach((element) => (element.hidden = false));
onAddress();
document.addEventListener("click", onClick);
document.addEventListener("keydown", onKey);
find(".filters").addEventListener("input", onFilter);
addEventListener("hashchange", onAddress);
addEventListener("beforeprint", beforePrint);
document.body.dataset.ready = "true";
