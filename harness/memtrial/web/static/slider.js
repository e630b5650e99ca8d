// The Memory page's controls. Each stop of a slider is a moment at which a belief changed.

const view = document.getElementById("view");

function showView() {
  const given = [...new FormData(view)].filter(([, value]) => value);
  const address = given.length ? `/memory?${new URLSearchParams(given)}` : "/memory";
  return show(address, { keep: document.getElementById("time") }); // a slider that is swapped slips from the hand
}

function label(slider, text) {
  slider.parentElement.querySelector("output").textContent = slider.ariaValueText = text;
}

function slide(slider) {
  const stops = slider.closest("[data-stops]").dataset.stops.trim().split(" ");
  const written = (stop) => `${stop.slice(0, 19).replace("T", " ")} UTC`;
  const moment = stops[slider.value];
  const isNow = slider.dataset.sets === "at" && slider.value === slider.max;
  view.elements[slider.dataset.sets].value = isNow ? "" : moment;
  label(slider, isNow ? "Now" : written(moment));
  if (!view.elements.since.value) {
    const follower = document.getElementById("slide-since");
    follower.value = slider.value - 1;
    label(follower, written(stops[follower.value]));
  }
}

view?.addEventListener("input", (event) => {
  if (event.target.dataset.sets) slide(event.target);
  clearTimeout(showView.timer);
  showView.timer = setTimeout(showView, 120);
});
