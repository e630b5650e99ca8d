// Keeping a page current. The server draws every page, and this swaps in the parts of it that have changed.

const drawn = new WeakMap([...document.querySelectorAll("[data-live]")].map((part) => [part, part.cloneNode(true)]));
let fetching;

function notify(text, tone = "") {
  const notice = document.getElementById("notice");
  notice.className = tone;
  notice.textContent = text;
  clearTimeout(notify.timer);
  if (text && tone !== "harmed") notify.timer = setTimeout(notify, 6000, "");
}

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

async function show(address = location.href, { keep } = {}) {
  const request = await fetchPage(address);
  if (!request) return;
  if (request.status !== 200) {
    const why = request.response?.getElementById("failure")?.textContent;
    return notify(why ?? "The server gave no answer, so this page may be out of date.", "harmed");
  }
  if (new URL(request.responseURL).pathname !== location.pathname) return location.assign(request.responseURL);

  const states = new Map([...document.querySelectorAll("[data-state]")].map((each) => [each.dataset.id, each.dataset.state]));
  const focused = document.activeElement;
  const around = focused.closest("[data-live]");
  for (const part of document.querySelectorAll("[data-live]")) {
    const next = request.response.getElementById(part.id);
    if (next && part !== keep && !next.isEqualNode(drawn.get(part))) swap(part, next);
  }
  if (focused !== document.activeElement) refocus(focused, around);
  for (const each of document.querySelectorAll("[data-state]")) {
    if (states.has(each.dataset.id) && states.get(each.dataset.id) !== each.dataset.state) each.classList.add("turned");
  }
  history.replaceState(null, "", address);
  document.dispatchEvent(new CustomEvent("shown", { detail: request.response }));
}

// The keyboard keeps its place: on the same element, else on its successor, else on the part that held it.
function refocus(element, part) {
  const same = element.isConnected ? element : document.getElementById(element.id);
  const target = same ?? document.getElementById(part?.id);
  if (target && !same) target.tabIndex = -1;
  target?.focus({ preventScroll: true });
}

function swap(part, next) {
  const { scrollTop } = part;
  drawn.set(next, next.cloneNode(true));
  for (const form of part.querySelectorAll("form[id], .fields[id]")) {
    next.querySelector(`#${form.id}`)?.replaceWith(form); // with whatever has been typed in it
  }
  part.replaceWith(next);
  next.scrollTop = scrollTop;
}

document.addEventListener("click", async (event) => {
  if (event.target.id === "notice") notify("");
  const link = event.target.closest("a[data-swap]");
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  await show(link.href);
  document.getElementById(link.hash.slice(1))?.scrollIntoView({ block: "nearest" });
});
