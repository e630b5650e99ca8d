// What happened. It stays until it is dismissed or replaced, and screen readers announce it, as #notice is a status.

const CARRIED_NOTICE = "memtrial-notice";

function notify(text, tone = "", ...more) {
  const notice = document.getElementById("notice");
  const dismiss = Object.assign(document.createElement("button"), { type: "button", ariaLabel: "Dismiss" });
  dismiss.onclick = () => notify("");
  notice.className = tone;
  notice.replaceChildren(...(text ? [text, ...more, dismiss] : []));
}

function notifyOnNextPage(text, tone) {
  if (text) sessionStorage.setItem(CARRIED_NOTICE, JSON.stringify([text, tone]));
}

document.addEventListener("keydown", (event) => event.key === "Escape" && notify(""));
addEventListener("load", () => {
  const carried = sessionStorage.getItem(CARRIED_NOTICE);
  sessionStorage.removeItem(CARRIED_NOTICE);
  if (carried) setTimeout(notify, 100, ...JSON.parse(carried)); // a status that a page starts with is not announced
});
