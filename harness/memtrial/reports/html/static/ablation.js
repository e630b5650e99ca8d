// The counts filter the entries. The filter is in the URL's fragment, as is a link to one entry.

function showEntries() {
  const filters = [...document.querySelectorAll("#filters a")];
  const asked = new URLSearchParams(location.hash.slice(1)).get("verdict");
  const verdict = filters.some((link) => link.dataset.verdict === asked) ? asked : null;
  for (const link of filters) {
    const isChosen = link.dataset.verdict === verdict;
    link.ariaCurrent = isChosen ? "true" : null;
    link.href = isChosen ? "#all" : `#verdict=${link.dataset.verdict}`;
  }
  for (const entry of document.querySelectorAll(".entry")) entry.hidden = verdict !== null && entry.dataset.verdict !== verdict;
  for (const part of document.querySelectorAll(".part")) part.hidden = !part.querySelector(".entry:not([hidden])");
  const showing = document.getElementById("showing");
  showing.hidden = verdict === null;
  showing.firstChild.textContent = document.querySelector(".part:not([hidden])") ? `Only ${verdict} entries.` : `No entry is ${verdict}.`;
  document.querySelector(".entry:target")?.scrollIntoView({ block: "nearest" }); // it may have been hidden until now
}

addEventListener("hashchange", showEntries);
showEntries();
document.body.dataset.ready = "";
