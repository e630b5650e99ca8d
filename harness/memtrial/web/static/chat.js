// Enter sends, and the newest turn stays in view.

const composer = document.getElementById("composer");

for (const form of document.querySelectorAll("form.goes")) {
  form.addEventListener("submit", () => {
    location.assign(`${form.action}?${new URLSearchParams([...new FormData(form)].filter(([, value]) => value.trim()))}`);
  });
}
document.querySelector(".chat #audit")?.parentElement.scrollIntoView({ block: "center" });

if (composer) {
  const latest = () => [...document.querySelectorAll(".reply")].at(-1)?.id;
  const toEnd = () => scrollTo(0, document.body.scrollHeight);
  let seen = latest();

  composer.elements.message.addEventListener("keydown", (event) => {
    if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
    event.preventDefault();
    composer.requestSubmit();
  });
  // The page is redrawn from its address, which must not hold it at an earlier turn.
  document.querySelector(".chat").addEventListener("submit", (event) => {
    if (event.target.dataset.post) history.replaceState(null, "", composer.dataset.latest);
  });
  document.addEventListener("shown", () => {
    if (seen !== latest()) toEnd();
    seen = latest();
  });
  if (!document.querySelector("#audit, #turns > .callout")) {
    toEnd();
    composer.elements.message.focus({ preventScroll: true });
  }
}
