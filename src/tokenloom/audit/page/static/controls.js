// Adds sorting, filtering, folding and copying to a page that is whole without them.
"use strict";

function element(tag, properties) {
  return Object.assign(document.createElement(tag), properties);
}

// Shows the first `data-fold` of a list's items, or those whose name matches a filter.
function fold(box, list) {
  const limit = Number(box.dataset.fold);
  const total = list.children.length;
  if (total <= limit) return () => {};
  const label = `Filter ${box.dataset.what}`;
  const filter = element("input", { type: "search", placeholder: "Filter", ariaLabel: label });
  const more = element("button", { type: "button", className: "button" });
  const status = element("small", { role: "status" });
  let open = false;

  function refresh() {
    const wanted = filter.value.trim().toLowerCase();
    let matches = 0;
    for (const item of list.children) {
      const match = item.firstElementChild.textContent.toLowerCase().includes(wanted);
      matches += match;
      item.hidden = !match || (!open && matches > limit);
    }
    more.hidden = matches <= limit;
    more.textContent = open ? "Show fewer" : `Show all ${matches}`;
    more.ariaExpanded = open;
    status.textContent = `${open ? matches : Math.min(matches, limit)} of ${total}`;
  }

  filter.addEventListener("input", refresh);
  more.addEventListener("click", () => {
    open = !open;
    refresh();
  });
  const controls = element("div", { className: "row controls" });
  controls.append(filter, more, status);
  box.before(controls);
  refresh();
  return refresh;
}

function sortByHeads(table, refresh) {
  const body = table.tBodies[0];
  if (body.rows.length < 2) return;
  const heads = [...table.tHead.rows[table.tHead.rows.length - 1].cells];
  const names = new Intl.Collator(undefined, { numeric: true });
  heads.forEach((head, column) => {
    if ("unsorted" in head.dataset) return;
    const button = element("button", { type: "button" });
    button.append(...head.childNodes);
    head.append(button);
    // A button is left blank where a head is repeated on later sheets.
    addEventListener("beforeprint", () => button.before(...button.childNodes));
    addEventListener("afterprint", () => button.append(...[...head.childNodes].slice(0, -1)));
    button.addEventListener("click", () => {
      const rising = head.ariaSort ? head.ariaSort === "descending" : column === 0;
      const sign = rising ? 1 : -1;
      const rows = [...body.rows].sort((one, other) => {
        const [a, b] = [one.cells[column], other.cells[column]];
        if (column === 0) return sign * names.compare(a.textContent, b.textContent);
        const [x, y] = [a.dataset.value, b.dataset.value];
        // A cell without a figure goes last, either way.
        return x && y ? sign * (x - y) : !x - !y;
      });
      // All at once: Firefox checks look.css's :has() again for each row that moves.
      body.replaceChildren();
      body.append(...rows);
      for (const other of heads) other.ariaSort = null;
      head.ariaSort = rising ? "ascending" : "descending";
      refresh();
    });
  });
}

function offerCopy(command) {
  const code = command.querySelector("code");
  const button = element("button", { type: "button", className: "button", ariaLive: "polite" });
  button.textContent = "Copy";
  button.addEventListener("click", async () => {
    try {
      await navigator.clipboard.writeText(code.textContent);
      button.textContent = "Copied";
    } catch {
      // A page served over plain HTTP has no clipboard.
      getSelection().selectAllChildren(code);
      button.textContent = "Selected";
    }
  });
  button.addEventListener("blur", () => (button.textContent = "Copy"));
  command.append(button);
}

// Paper cannot be unfolded. look.css shows the hidden rows.
let openedToPrint = [];
addEventListener("beforeprint", () => {
  openedToPrint.push(...document.querySelectorAll("details:not([open])"));
  for (const details of openedToPrint) details.open = true;
});
addEventListener("afterprint", () => {
  for (const details of openedToPrint) details.open = false;
  openedToPrint = [];
});

for (const box of document.querySelectorAll("[data-fold]")) {
  const table = box.querySelector(":scope > table");
  const refresh = fold(box, table ? table.tBodies[0] : box);
  if (table) sortByHeads(table, refresh);
  box.classList.add("folded");
}
document.querySelectorAll(".command").forEach(offerCopy);
