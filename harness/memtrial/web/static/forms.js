// A form goes to the JSON API. Its button, its chosen option or the form itself names the route in data-post.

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

function offerSignIn() {
  notify("Your session has ended, and nothing was changed. ", "harmed");
  const link = { href: "/login", target: "_blank", textContent: "Sign in again in a new tab" };
  document.getElementById("notice").append(Object.assign(document.createElement("a"), link), ", then send this again.");
}

document.addEventListener("submit", async (event) => {
  event.preventDefault();
  const form = event.target;
  const givers = [form, form.querySelector(":checked"), event.submitter].filter(Boolean);
  const { post: route, done, then } = Object.assign({}, ...givers.map((each) => ({ ...each.dataset })));
  if (!route || form.ariaBusy) return;
  const typed = [...form.querySelectorAll("[name]:not([type=radio])")].map((field) => [field.name, field.value]);
  const body = Object.assign(Object.fromEntries(typed), ...givers.map((each) => JSON.parse(each.dataset.with ?? "{}")));
  if (body.actor) localStorage.setItem(NAME, body.actor);

  form.ariaBusy = "true";
  notify("");
  try {
    const answer = await post(route, body);
    clear(form, body);
    if (then) return location.assign(then);
    if (answer.pending) notify(`${answer.pending} The evidence is kept, and waits for a judge.`, "inconclusive");
    else if (done) notify(done, "helped");
  } catch (error) {
    if (error.cause === SIGNED_OUT && !("token" in body)) return offerSignIn();
    notify(error.message, "harmed");
    if (error.cause !== CONFLICT) return; // after a conflict the page is out of date
  } finally {
    form.ariaBusy = null;
    sign();
  }
  await show();
});

// Enter would press a form's first button, and that must not be how an edit ships.
document.addEventListener("keydown", (event) => {
  const offersChoice = event.target.matches("input") && event.target.form?.querySelector("button:is([data-post], [data-with])");
  if (event.key === "Enter" && offersChoice) event.preventDefault();
});
// By the second click of a double click, the next action's Approve can be under the pointer.
document.addEventListener("click", (event) => {
  if (event.detail > 1 && event.target.closest("form button")) event.preventDefault();
});
document.addEventListener("shown", sign);
sign();
