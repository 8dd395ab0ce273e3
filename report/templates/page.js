"use strict";
// Shortens long tables, and follows links into folded sections. It never writes the report's text as markup.

const SHOWN_ROWS = 20;
const LINE_HEIGHT = 20;

function shorten(box) {
  const rows = [...box.querySelector("tbody").rows];
  if (rows.length <= SHOWN_ROWS) return;
  const filter = Object.assign(document.createElement("input"), { type: "search", placeholder: "Filter", ariaLabel: "Filter" });
  const more = document.createElement("button");
  let limit = SHOWN_ROWS;
  const update = () => {
    const wanted = filter.value.toLowerCase();
    let matches = 0;
    for (const row of rows) {
      row.hidden = (wanted && !row.textContent.toLowerCase().includes(wanted)) || ++matches > limit;
    }
    more.hidden = matches <= limit;
    more.textContent = `Show all ${matches.toLocaleString("en")}`;
  };
  filter.addEventListener("input", update);
  more.addEventListener("click", () => { limit = Infinity; update(); });
  box.before(filter);
  box.after(more);
  update();
}

// An anchor is an element's id, or `file-3:120` for a line of a file.
function reveal(anchor) {
  const [id, line] = anchor.slice(1).split(":");
  const target = document.getElementById(id);
  if (!target?.matches("details")) return;
  target.open = true;
  const code = line && target.querySelector("pre.source code");
  if (!code) return target.scrollIntoView();
  document.querySelector(".pointer")?.remove();
  const pointer = Object.assign(document.createElement("div"), { className: "pointer" });
  pointer.style.top = `${(line - 1) * LINE_HEIGHT}px`;
  code.append(pointer);
  pointer.scrollIntoView({ block: "center", inline: "start" });
}

document.querySelectorAll(".table").forEach(shorten);
// A reproducer's calls are at its end, after the helpers that they use.
for (const listing of document.querySelectorAll(".finding > details[open] > pre")) listing.scrollTop = listing.scrollHeight;
addEventListener("hashchange", () => reveal(location.hash));
addEventListener("click", (event) => {
  // Following the same link twice changes no hash.
  if (event.target.closest("a")?.hash === location.hash) reveal(location.hash);
});
reveal(location.hash);
