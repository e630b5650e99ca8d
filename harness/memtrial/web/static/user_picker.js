// The picker for the user. There can be many thousands, so the database is searched as the person types.

const picker = document.getElementById("user-picker");

async function suggestUsers() {
  const field = picker.elements.user_id;
  const typed = field.value;
  const query = new URLSearchParams({ containing: typed, limit: 20 });
  const { users, total } = await fetch(`/api/v1/users?${query}`).then((answer) => answer.json()).catch(() => ({}));
  if (field.value !== typed) return;
  field.list.replaceChildren(...(users ?? []).map((user) => new Option("", user)));
  let remark = "";
  if (!users) remark = "The users could not be listed.";
  else if (!total) remark = typed ? "No user matches." : "No record belongs to a user.";
  else if (total > users.length) remark = `${users.length} of ${total.toLocaleString("en")} users. Type more to narrow them.`;
  document.getElementById("user-matches").textContent = remark;
}

for (const name of ["focus", "input"]) {
  picker?.elements.user_id.addEventListener(name, () => {
    clearTimeout(suggestUsers.timer);
    suggestUsers.timer = setTimeout(suggestUsers, 150);
  });
}

function chosenView() {
  const given = new URLSearchParams([...new FormData(picker)].filter(([, value]) => value.trim()));
  return `${picker.action}${given.size ? "?" : ""}${given}`;
}

picker?.addEventListener("submit", () => location.assign(chosenView()));

// Until Show is pressed the page is still another user's, or everyone's, and so would be whatever it saved.
function requireShownUser(event) {
  const field = picker.elements.user_id;
  const isChange = event.target.method === "post" && event.target.closest("main");
  if (!isChange || field.value.trim() === field.defaultValue.trim()) return;
  event.preventDefault();
  event.stopPropagation();
  const textContent = field.value.trim() ? `Switch to ${field.value}` : "Leave this user";
  const link = Object.assign(document.createElement("a"), { href: chosenView(), textContent }); // the notice may cover Show
  notify("Nothing was sent, because you changed the User box but did not press Show. ", "harmed", link, ", or undo that change.");
  field.focus();
}

if (picker) document.addEventListener("submit", requireShownUser, { capture: true });
