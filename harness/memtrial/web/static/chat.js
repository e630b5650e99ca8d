// Enter sends, and the newest turn stays in view.

const composer = document.getElementById("composer");

if (composer) {
  const latest = () => [...document.querySelectorAll(".reply")].at(-1)?.id;
  const toEnd = () => scrollTo(0, document.body.scrollHeight);
  let seen = latest();

  composer.elements.message.addEventListener("keydown", (event) => {
    if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
    event.preventDefault();
    composer.requestSubmit();
  });
  document.addEventListener("shown", () => {
    if (seen !== latest()) toEnd();
    seen = latest();
  });
  if (!document.getElementById("audit")) {
    toEnd();
    composer.elements.message.focus({ preventScroll: true });
  }
}
