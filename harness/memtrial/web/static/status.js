// A page with a [data-poll] part asks for itself again and again, while someone can see it.

const POLL_PAUSE = 1000;
const POLL_PATIENCE = 4000; // the server gives up on its database well before this

function markSilent(isSilent) {
  document.getElementById("silent")?.toggleAttribute("hidden", !isSilent);
}

async function poll() {
  if (!document.querySelector("[data-poll]")) return;
  if (!document.hidden) {
    const overdue = setTimeout(markSilent, POLL_PATIENCE, true);
    markSilent((await show(location.href, { quiet: true })) === false);
    clearTimeout(overdue);
  }
  setTimeout(poll, POLL_PAUSE);
}

setTimeout(poll, POLL_PAUSE);
