// A form goes to the JSON API. Its button, its chosen option or the form itself names the route in data-post.
// Afterwards the browser goes to data-then, or else the page is redrawn, from data-show if that names an address.

const NAME = "memtrial-name";
const [SIGNED_OUT, CONFLICT] = [401, 409];

function sign() {
  for (const field of document.querySelectorAll("[name=actor]")) field.value ||= localStorage.getItem(NAME) ?? "";
}

async function post(route, body) {
  const options = { method: "POST", headers: { "Content-Type": "application/json" }, referrerPolicy: "same-origin" };
  let response;
  try {
    response = await fetch(route, { ...options, body: JSON.stringify(body) });
  } catch {
    throw new Error("The server gave no answer. Reload the page to see whether the change was made.");
  }
  const answer = await response.json().catch(() => ({}));
  if (!response.ok) throw new Error(answer.error ?? `The server answered HTTP ${response.status}.`, { cause: response.status });
  return answer;
}

// An answer can take a while, and what was typed meanwhile is the start of the next message.
function clear(form, sent) {
  const areas = [...form.querySelectorAll("textarea")].map((area) => [area, area.value.replace(sent[area.name], "")]);
  form.reset();
  for (const [area, since] of areas) area.value = since;
}

// Boxes that have values give the list of those ticked, under their shared name. Any other gives true or false.
function fieldValue(field) {
  if (field.type !== "checkbox") return field.value;
  if (!field.hasAttribute("value")) return field.checked;
  return [...field.form.querySelectorAll(`[name="${field.name}"]:checked`)].map((box) => box.value);
}

function offerSignIn() {
  const link = Object.assign(document.createElement("a"), { href: "/login", target: "_blank", textContent: "Sign in again in a new tab" });
  notify("Your session has ended, and nothing was changed. ", "harmed", link, ", then send this again.");
}

// The text and tone of the notice. The server knows what happened, so its message comes before the page's data-done.
function outcomeOf(answer, sent, done = "") {
  if (answer.pending) return [answer.message || `${answer.pending} The evidence is kept, and waits for a judge.`, "inconclusive"];
  const message = "message" in sent ? "" : answer.message; // a chat turn repeats what the person wrote
  return [message || done, answer.changed === false ? "no_change" : "helped"];
}

// The notice comes with the redrawn page, so that the two never disagree.
async function showWith(address, text, tone) {
  if ((await show(address)) === false) notify(`${text} This page could not be redrawn, so reload it.`.trim(), "inconclusive");
  else notify(text, tone);
}

document.addEventListener("submit", async (event) => {
  const form = event.target;
  if ("navigates" in form.dataset) return; // a search, which the browser turns into an address
  event.preventDefault();
  const givers = [form, form.querySelector(":checked"), event.submitter].filter(Boolean);
  const { post: route, done, then, show: address } = Object.assign({}, ...givers.map((each) => ({ ...each.dataset })));
  if (!route || form.ariaBusy) return;
  const typed = [...form.querySelectorAll("[name]:not([type=radio])")].map((field) => [field.name, fieldValue(field)]);
  const body = Object.assign(Object.fromEntries(typed), ...givers.map((each) => JSON.parse(each.dataset.with ?? "{}")));
  if (body.actor) localStorage.setItem(NAME, body.actor);

  form.ariaBusy = "true";
  notify("");
  try {
    const answer = await post(route, body);
    clear(form, body);
    const outcome = outcomeOf(answer, body, done);
    if (!then) return await showWith(address, ...outcome);
    notifyOnNextPage(...outcome);
    location.assign(then);
  } catch (error) {
    if (error.cause === SIGNED_OUT && !("token" in body)) offerSignIn();
    else if (error.cause === CONFLICT) await showWith(address, error.message, "harmed"); // the page was out of date
    else notify(error.message, "harmed");
  } finally {
    form.ariaBusy = null;
    sign();
  }
});

// Enter would press a form's first button, and that must not be how an edit ships.
document.addEventListener("keydown", (event) => {
  const offersChoice = event.target.matches("input") && event.target.form?.querySelector("button:is([data-post], [data-with])");
  const isHeldDown = event.repeat && event.target.matches("form :is(button, input)");
  if (event.key === "Enter" && (offersChoice || isHeldDown)) event.preventDefault();
});
// A double click is one press, even if the first click has been answered by then.
document.addEventListener("click", (event) => {
  if (event.detail > 1 && event.target.closest("form button")) event.preventDefault();
});
document.addEventListener("shown", sign);
sign();
