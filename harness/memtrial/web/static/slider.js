// The Memory page's sliders. Each stop is a moment at which a belief changed.

let isDragging = false;
let drawnSliders; // the server's latest, which wait until the hand lets go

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

// There may be new stops. They are put in place, so that the slider keeps the keyboard's focus.
function catchUpSliders() {
  const sliders = document.querySelector(".sliders");
  if (!drawnSliders || !sliders || isDragging) return;
  sliders.dataset.stops = drawnSliders.dataset.stops;
  for (const drawnSlider of drawnSliders.querySelectorAll("[type=range]")) {
    const slider = document.getElementById(drawnSlider.id);
    slider.max = drawnSlider.max;
    slider.value = drawnSlider.defaultValue;
    label(slider, drawnSlider.parentElement.querySelector("output").textContent);
  }
}

document.addEventListener("input", ({ target }) => {
  if (!target.dataset.sets) return;
  drawnSliders = null;
  slide(target);
});
document.addEventListener("shown", ({ detail: page }) => {
  drawnSliders = later.timer ? null : page.querySelector(".sliders"); // one that was asked for earlier is out of date
  catchUpSliders();
});
document.addEventListener("pointerdown", ({ target }) => (isDragging = Boolean(target.dataset.sets)));
for (const type of ["pointerup", "pointercancel"]) {
  document.addEventListener(type, () => {
    if (!isDragging) return;
    isDragging = false;
    catchUpSliders();
  });
}
