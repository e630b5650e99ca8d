// The Memory pages' searches and filters. They belong to the form #view, and the page's address follows them.

const view = document.getElementById("view");
const newKey = document.querySelector("#believe [name=key]");

function later(work, delay) {
  clearTimeout(later.timer);
  later.timer = setTimeout(() => {
    later.timer = null;
    work();
  }, delay);
}

// Every list starts again from its first page.
function showView() {
  const given = new URLSearchParams([...new FormData(view), ["key", newKey?.value]].filter(([, value]) => value));
  const keep = document.querySelector("#time:has(.sliders)"); // a slider that is swapped slips from the hand
  return show(`${location.pathname}${given.size ? "?" : ""}${given}`, { keep });
}

// The address has the key at once, so that a refusal redraws the form with what that key holds.
function showWhatKeyHolds() {
  const address = new URL(location);
  address.searchParams.set("key", newKey.value);
  history.replaceState(null, "", address);
  later(redrawHolder, 250);
}

// Only this part, and nothing if it fails: a session that has ended must not take the person from a half-filled form.
async function redrawHolder() {
  const holder = (await fetchPage(location.href))?.response?.getElementById("holder");
  if (holder) swap(document.getElementById("holder"), holder);
}

document.addEventListener("input", ({ target }) => {
  if (target === newKey) showWhatKeyHolds();
  else if (view && target.form === view) later(showView, 120);
});
// What is sent must be judged by what was on show when the button was pressed.
newKey?.form.addEventListener("submit", () => later(() => {}, 0));
