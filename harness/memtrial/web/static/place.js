// A redraw keeps a person's place, and puts no other button under their pointer or their keyboard's focus.

const POSTING_BUTTON = "form[method=post] button:not([type=button])";
const CLEARANCE = 16; // pixels, since a hand drifts between two clicks
let pointer = { clientX: -1, clientY: -1 };

for (const type of ["pointerdown", "pointermove"]) document.addEventListener(type, (event) => (pointer = event));

function buttonsAtPointer() {
  const { clientX: x, clientY: y } = pointer;
  return [...document.querySelectorAll(POSTING_BUTTON)].filter((button) => {
    const { left, right, top, bottom, width } = button.getBoundingClientRect();
    return width && left <= x && x <= right && top - CLEARANCE < y && y < bottom + CLEARANCE;
  });
}

// Two buttons with the same effect are the same button.
function effectOf(button) {
  const hidden = [...button.form.querySelectorAll("[type=hidden]")].map((field) => field.value);
  return JSON.stringify([button.form.getAttribute("id"), button.form.dataset, button.dataset, hidden]);
}

// Call it before a redraw, and call what it returns afterwards.
function rememberPlace() {
  const focused = document.activeElement;
  const around = [];
  for (let each = focused.closest("[id]"); each; each = each.parentElement.closest("[id]")) around.push(each.id);
  const pointedAt = buttonsAtPointer().map(effectOf);
  const card = focused.closest("form[method=post]")?.closest("article[id]");
  const box = card?.getBoundingClientRect();
  return () => {
    const successor = card && document.getElementById(card.id);
    if (successor) {
      successor.style.minHeight = `${box.height}px`; // so the cards below it do not move up
      scrollBy(0, successor.getBoundingClientRect().top - box.top);
    }
    if (focused !== document.activeElement) refocus(focused, around);
    const newcomer = buttonsAtPointer().find((button) => !pointedAt.includes(effectOf(button)));
    if (newcomer) moveBelowPointer(newcomer);
  };
}

// On the same element, else on its successor, else on what held it. Never on a new control of a form that posts.
function refocus(element, around) {
  const successors = around.map((id) => document.getElementById(id));
  const target = element.isConnected ? element : successors.find((each) => each && !each.matches("form[method=post] :is(button, input)"));
  if (target?.tabIndex < 0) target.tabIndex = -1;
  target?.focus({ preventScroll: true });
}

function moveBelowPointer(button) {
  const row = button.parentElement;
  const distance = pointer.clientY + CLEARANCE - button.getBoundingClientRect().top;
  row.style.paddingTop = `${parseFloat(getComputedStyle(row).paddingTop) + distance}px`;
}
